"""A labels file, which is any table whose lines each name a case and give it a label."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.terminal import one_line, spreadsheet_cell
from stepeval_local.analysis.groups import as_text
from stepeval_local.inputs.formats import read_bytes, read_rows, reading
from stepeval_local.inputs.rows import Likeness, Row, Unreadable
from stepeval_local.protocol.case import case_key
from stepeval_local.records.result import Result
from stepeval_local.runs.run import RowKey, Run

_KEYS = ("row", "id", "run", "case")
_ROW_NUMBER = re.compile("[0-9]{1,10}")


@dataclass(frozen=True)
class Line:
    """A line of a labels file, with the row of a run that it is about."""

    cells: Row
    run: Run
    row: int | None  # It is None if the line fits no row, and `problem` then says why.
    problem: str | None = None
    changed_row: int | None = None  # The row that has replaced its case, if that was edited.

    @property
    def key(self) -> RowKey | None:
        return None if self.row is None else self.run.key_of(self.row)

    def cell(self, column: str) -> str:
        return cell(self.cells, column)


def digest_of(result: Result) -> str:
    """It begins with a word, or a spreadsheet would take some digests for numbers."""
    return f"case-{hashlib.sha256(json.dumps(case_key(result)).encode()).hexdigest()[:16]}"


def column_name(names: Iterable[str], wanted: str) -> str:
    return next((each for each in names if each.strip().casefold() == wanted.casefold()), wanted)


def cell(row: Row, column: str) -> str:
    value = row.fields.get(column_name(row.fields, column))
    if isinstance(value, float):  # From a data frame.
        value = int(value) if value.is_integer() else value if value == value else None
    return (as_text(value) or "").strip()


def likeness_to_labels(column: str) -> Likeness:
    def likeness(fields: Mapping[str, Any]) -> int:
        return sum(column_name(fields, name) in fields for name in (column, *_KEYS))

    return likeness


def read_sheet(path: Source, column: str) -> list[Row]:
    with reading(path):
        return checked_sheet(read_rows(read_bytes(path), likeness_to_labels(column)), column)


def checked_sheet(rows: list[Row], column: str) -> list[Row]:
    if bad := next((row for row in rows if row.problem), None):
        raise Unreadable(f"at {bad.place}: {bad.problem}".rstrip("."))
    names = dict.fromkeys(name for row in rows for name in row.fields)
    has_label, has_row, has_id = (column_name(names, n) in names for n in (column, "row", "id"))
    if not (has_label and (has_row or has_id)):
        found = one_line(", ".join(names), 200) or "no rows"
        raise Unreadable(f"labels need the columns {column} and row or id, and it has {found}")
    return rows


class Matcher:
    """Finds the row of a run that each line of a labels file is about."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._indexes = [*map(_RunIndex, runs)]

    def lines(self, path: Source, rows: Sequence[Row]) -> list[Line]:
        """Lines about runs that were not given are left out."""
        by_name = {name: each for each in self._indexes for name in _spellings(each.run.name)}
        owners = []
        for row in rows:
            if not cell(row, "run") and len(self._indexes) > 1:
                raise InputError(
                    f"Cannot use {row.place} of {path}: there are several runs, so it needs a "
                    "column `run`."
                )
            owners.append(by_name.get(cell(row, "run") or self._indexes[0].run.name))
        lines: dict[int, Line] = {}
        for index in self._indexes:
            own = {at: row for at, row in enumerate(rows) if owners[at] is index}
            lines.update(zip(own, index.lines([*own.values()]), strict=True))
        return [lines[at] for at in sorted(lines)]


class _Address(NamedTuple):
    """How a line names its case. Any part may be blank."""

    digest: str
    row: str
    id: str

    @staticmethod
    def of(cells: Row) -> "_Address":
        digest = cell(cells, "case")
        row = _without_zero_decimals(cell(cells, "row"))
        return _Address(digest if digest.startswith("case-") else "", row, cell(cells, "id"))


class _RunIndex:
    def __init__(self, run: Run) -> None:
        self.run = run

    def lines(self, rows: Sequence[Row]) -> list[Line]:
        addresses = [*map(_Address.of, rows)]
        found = self._rows_by_digest([*dict.fromkeys(each for each in addresses if each.digest)])
        return [
            Line(cells, self.run, found[address])
            if address in found
            else self._line(cells, address)
            for cells, address in zip(rows, addresses, strict=True)
        ]

    def _rows_by_digest(self, addresses: Sequence[_Address]) -> dict[_Address, int]:
        """A digest finds a case that has moved. Identical cases each keep a line of their own."""
        surest_first: list[Callable[[_Address], Iterable[int]]] = [
            lambda address: self._with_id(address, self._in_place(address)),
            lambda address: self._with_id(address, self._by_digest[address.digest]),
            self._in_place,
            lambda address: self._by_digest[address.digest],
        ]
        found: dict[_Address, int] = {}
        taken: set[int] = set()
        for rows_for in surest_first:
            for address in (each for each in addresses if each not in found):
                if free := [row for row in rows_for(address) if row not in taken]:
                    found[address] = _nearest(free, address)
                    taken.add(found[address])
        return found

    def _line(self, cells: Row, address: _Address) -> Line:
        """Match a line that has no digest, or whose digest led nowhere."""
        if address.digest:
            edited = self._with_id(address, self._at_row(address)) or self._having_id(address)
            problem = f"its case has changed since it was drawn, or is no longer in {self.run.name}"
            return Line(cells, self.run, None, problem, edited[0] if len(edited) == 1 else None)
        rows = (
            self._with_id(address, self._at_row(address))
            if address.row
            else self._having_id(address)
        )
        if len(rows) == 1:
            return Line(cells, self.run, rows[0])
        if rows:
            problem = f"{len(rows)} records have the id {one_line(address.id)}. Add a column `row`"
        else:
            parts = (("row", address.row), ("id", address.id))
            wanted = " and ".join(f"{name} {one_line(value)}" for name, value in parts if value)
            problem = f"no record of {self.run.name} has {wanted or 'an empty row and id'}"
        return Line(cells, self.run, None, problem)

    def _at_row(self, address: _Address) -> list[int]:
        is_number = _ROW_NUMBER.fullmatch(address.row)
        return [int(address.row)] if is_number and int(address.row) in self.run.rows else []

    def _in_place(self, address: _Address) -> list[int]:
        return [n for n in self._at_row(address) if digest_of(self.run.rows[n]) == address.digest]

    def _with_id(self, address: _Address, rows: list[int]) -> list[int]:
        return [row for row in rows if not address.id or row in self._having_id(address)]

    def _having_id(self, address: _Address) -> list[int]:
        return self._by_id[address.id] or self._by_id[_without_zero_decimals(address.id)]

    @cached_property
    def _by_digest(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, result in self.run.rows.items():
            rows[digest_of(result)].append(row)
        return rows

    @cached_property
    def _by_id(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, result in self.run.rows.items():
            for spelling in _spellings(as_text(result.id) or ""):
                rows[spelling].append(row)
        return rows


def _nearest(rows: Sequence[int], address: _Address) -> int:
    """Rows move by a few places when others are inserted, and a twin may be another generator's."""
    was = int(address.row) if _ROW_NUMBER.fullmatch(address.row) else 0
    return min(rows, key=lambda row: abs(row - was))


def _without_zero_decimals(text: str) -> str:
    """A data frame writes 1 as 1.0 if its column has a blank cell."""
    return re.sub(r"^([0-9]+)[.,]0+$", r"\1", text)


def _spellings(text: str) -> set[str]:
    return {text, text.strip(), spreadsheet_cell(text)} - {""}
