"""A labels file: any table whose rows each name a case and give it a label."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.terminal import one_line
from stepeval_local.datasets.formats import read_rows
from stepeval_local.datasets.rows import Row, Unreadable
from stepeval_local.datasets.sources import read_bytes, reading
from stepeval_local.protocol.case import case_key
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Run
from stepeval_local.scoring.formats import spreadsheet_cell
from stepeval_local.scoring.groups import as_text

_KEYS = ("row", "id", "run", "case")


def digest_of(result: Result) -> str:
    """It begins with a word, or a spreadsheet would take some digests for numbers."""
    return f"case-{hashlib.sha256(json.dumps(case_key(result)).encode()).hexdigest()[:16]}"


def column_name(fields: Mapping[str, Any], name: str) -> str:
    return next((each for each in fields if each.strip().casefold() == name.casefold()), name)


def cell(row: Row, name: str) -> str:
    value = row.fields.get(column_name(row.fields, name))
    if isinstance(value, float):  # From a data frame.
        value = int(value) if value.is_integer() else value if value == value else None
    return (as_text(value) or "").strip()


def read_sheet(path: Source, column: str = "label") -> list[Row]:
    def likeness(fields: Mapping[str, Any]) -> int:
        return sum(column_name(fields, name) in fields for name in (column, *_KEYS))

    with reading(path):
        rows = read_rows(read_bytes(path), likeness)
        if bad := next((row for row in rows if row.problem), None):
            raise Unreadable(f"at {bad.place}: {bad.problem}".rstrip("."))
        names = dict.fromkeys(name for row in rows for name in row.fields)
        has_label, has_row, has_id = (column_name(names, n) in names for n in (column, "row", "id"))
        if not (has_label and (has_row or has_id)):
            found = one_line(", ".join(names), 200) or "no rows"
            raise Unreadable(f"labels need the columns {column} and row or id, and it has {found}")
    return rows


def matches(
    path: Source, rows: Iterable[Row], runs: Sequence[Run]
) -> Iterator[tuple[Row, Run, Result]]:
    """Each row with its record. Rows of runs that were not given are passed over."""
    indexes = {
        spelling: index for index in map(_Index, runs) for spelling in _spellings(index.run.name)
    }
    for row in rows:
        name = cell(row, "run")
        try:
            if not name and runs[1:]:
                raise Unreadable("there are several runs, so it needs a column `run`")
            if index := indexes.get(name or runs[0].name):
                yield row, index.run, index.find(row)
        except Unreadable as error:
            raise InputError(f"Cannot use {row.place} of {path}: {error}.") from error


@dataclass(frozen=True)
class _Index:
    run: Run

    def find(self, row: Row) -> Result:
        number, name, digest = (cell(row, column) for column in ("row", "id", "case"))
        at_row = self._by_row.get(number)
        if digest.startswith(
            "case-"
        ):  # It finds a case that has moved, and survives a spreadsheet.
            found = (
                at_row if at_row and digest_of(at_row) == digest else self._by_digest.get(digest)
            )
            if not found:
                raise Unreadable(
                    f"its case has changed since it was drawn, or is not in {self.run.name}. "
                    "Delete that row, or give the results that it came from"
                )
            return found
        named = [at_row] if at_row else [] if number else self._by_id.get(name, [])
        if len(named) > 1:
            raise Unreadable(
                f"{len(named)} records have the id {one_line(name)}. Add a column `row`"
            )
        if not named or (name and not any(each is named[0] for each in self._by_id.get(name, []))):
            wanted = " and ".join(
                f"{key} {one_line(v)}" for key, v in (("row", number), ("id", name)) if v
            )
            raise Unreadable(f"no record of {self.run.name} has {wanted or 'an empty row and id'}")
        return named[0]

    @cached_property
    def _by_row(self) -> dict[str, Result]:
        return {str(row): result for row, result in self.run.by_row.items()}

    @cached_property
    def _by_digest(self) -> dict[str, Result]:
        return {digest_of(result): result for result in self.run.results}

    @cached_property
    def _by_id(self) -> dict[str, list[Result]]:
        found = defaultdict(list)
        for result in self.run.results:
            for spelling in _spellings(as_text(result.id) or ""):
                found[spelling].append(result)
        return found


def _spellings(text: str) -> set[str]:
    return {text, text.strip(), spreadsheet_cell(text)} - {""}
