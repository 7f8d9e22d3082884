"""Changing a CSV file's text a cell at a time, so that all else stays as its author saved it."""

import csv
import io
import re
from collections.abc import Mapping

from stepeval_local.analysis.labels.sheet import column_name
from stepeval_local.inputs.table_rows import CsvHeader, trimmed


class CsvText:
    def __init__(self, text: str, header: CsvHeader) -> None:
        """`text` is empty for a new file."""
        self._delimiter, self._names = header.delimiter, list(header.names)
        self._line_end = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
        self._records: dict[str, str] = {}  # By their places, as the table reader names them.
        self._header_place = ""
        lines = io.StringIO(text, newline="").readlines()
        reader, start = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True), 0
        for cells in reader:
            place = f"line {start + 1}"
            self._records[place] = "".join(lines[start : reader.line_num]).rstrip("\r\n")
            if not self._header_place and [*map(trimmed, cells)] == self._names:
                self._header_place = place
            start = reader.line_num

    def set_cell(self, place: str, column: str, value: str) -> None:
        self._put(place, self._index_of(column), value)

    def append(self, values: Mapping[str, str]) -> None:
        indexes = [*map(self._index_of, values)]
        place = f"new {len(self._records)}"
        for index, value in zip(indexes, values.values(), strict=True):
            self._put(place, index, value)

    def __str__(self) -> str:
        return "".join(record + self._line_end for record in self._records.values())

    def _index_of(self, column: str) -> int:
        """Add the column if the file lacks it."""
        if (name := column_name(self._names, column)) not in self._names:
            self._put(self._header_place, len(self._names), name)
            self._names.append(name)
        return self._names.index(name)

    def _put(self, place: str, index: int, value: str) -> None:
        delimiter = re.escape(self._delimiter)
        one_cell = rf'{delimiter}((?: *"(?:[^"]|"")*+")?[^{delimiter}]*)'
        cells = re.findall(one_cell, self._delimiter + self._records.get(place, ""))
        cells += [""] * (index + 1 - len(cells))
        needs_quotes = re.search(rf'["\r\n{delimiter}]', value)
        cells[index] = '"{}"'.format(value.replace('"', '""')) if needs_quotes else value
        self._records[place] = self._delimiter.join(cells)
