"""Reads rows from tables: CSV, TSV, spreadsheets and Parquet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from statistics import mode
from textwrap import dedent
from typing import NamedTuple

from stepeval_local.inputs.rows import (
    MAX_COLUMNS,
    Likeness,
    Row,
    Unreadable,
    limited,
    require_at_most,
    require_few_rows,
    rivals,
)

_HEADER_SEARCH_ROWS = 30
Cells = tuple[str, list[str]]  # A row's place, such as "line 7", and its cells.


class CsvHeader(NamedTuple):
    delimiter: str
    names: list[str]


def delimited_rows(text: str, likeness: Likeness) -> list[Row]:
    cells = _cells(text, find_csv_header(text, likeness).delimiter, True)
    return _under_header(limited(cells, headers=1), likeness)


def find_csv_header(text: str, likeness: Likeness) -> CsvHeader:
    """Try each delimiter, and take the one that gives the likeliest header."""
    csv.field_size_limit(2**31 - 1)
    opening = text.lstrip("\r\n")[:1_000_000]

    def attempt(delimiter: str) -> tuple[tuple[int, int], CsvHeader]:
        head: list[Cells] = []
        with suppress(Unreadable):
            head.extend(islice(_cells(opening, delimiter, False), _HEADER_SEARCH_ROWS))
        fit, index = _find_header(head, likeness)
        return fit, CsvHeader(delimiter, head[index][1] if head else [])

    return max(map(attempt, ",\t;|"), key=itemgetter(0))[1]


def spreadsheet_rows(content: bytes, likeness: Likeness) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: _sheet_cells(
                book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
            )
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise Unreadable(f"it is not a readable spreadsheet ({error})") from error
    scores = {name: _find_header(cells, likeness)[0][0] for name, cells in sheets.items() if cells}
    if len(best := rivals(scores)) > 1 and scores[best[0]]:
        raise Unreadable(
            f"it has several sheets of cases ({', '.join(best)}). Put each in its own file"
        )
    return _under_header(sheets[best[0]], likeness) if best else []


def parquet_rows(content: bytes) -> list[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise Unreadable("Parquet needs the `parquet` extra, or `pip install pyarrow`") from error
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        require_few_rows(file.metadata.num_rows)
        records = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise Unreadable(f"it is not a readable Parquet file ({error})") from error
    return [Row(f"row {number}", record) for number, record in enumerate(records, 1)]


def _cells(text: str, delimiter: str, strict: bool) -> Iterator[Cells]:
    # StringIO is avoided because it takes four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for cells in reader:
            if any(cells) and any(stripped := [*map(trimmed, cells)]):
                yield f"line {start}", stripped
            start = reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(
            f"the quotes in the row at line {start} do not match ({error}). A cell that starts "
            'with a quote must end with one, and a quote inside it is written twice ("")'
        ) from error


def _sheet_cells(grid: Iterable[Sequence[object]]) -> list[Cells]:
    rows = ((f"row {number}", [*map(_as_typed, row)]) for number, row in enumerate(grid, 1))
    return limited(((place, cells) for place, cells in rows if any(cells)), headers=1)


def _as_typed(value: object) -> str:
    """Return a cell as text. A spreadsheet stores 7 as 7.0, which becomes "7" again."""
    whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if whole else trimmed(str(value).replace("\r\n", "\n"))


def trimmed(cell: str) -> str:
    """Strip a cell. Dedent it first, or its later lines would look nested under the first."""
    return (dedent(cell) if cell[:1].isspace() else cell).strip()


def _find_header(rows: Sequence[Cells], likeness: Likeness) -> tuple[tuple[int, int], int]:
    """Return the score and the index of the first row that looks most like a header."""
    fits = [
        (likeness(dict.fromkeys(cells, "")), min(sum(map(bool, cells)), 3))
        for _, cells in rows[:_HEADER_SEARCH_ROWS]
    ]
    return (max(fits), fits.index(max(fits))) if fits else ((0, 0), 0)


def _under_header(rows: Sequence[Cells], likeness: Likeness) -> list[Row]:
    if not rows:
        return []
    start = _find_header(rows, likeness)[1]
    header = rows[start][1]
    require_at_most(MAX_COLUMNS, len(header), "columns")
    names = []
    for column, name in enumerate(header, 1):
        if name in names and likeness({name: ""}):
            raise Unreadable(f"two columns are named {name}. Rename one")
        names.append(name if name and name not in names else f"{name or 'column'} {column}")
    unnamed = {name for name, title in zip(names, header, strict=True) if not title}

    # Some programs end every row, but not the header, with a separator.
    width = max(len(names), mode(len(cells) for _, cells in rows[start + 1 :] or rows))

    def row(place: str, cells: list[str]) -> Row:
        if len(cells) > width or any(cells[len(names) :]):
            problem = (
                f"The row has {len(cells)} cells, but the header has {len(names)}. "
                "Check it for a missing quote."
            )
            return Row(place, problem=problem)
        pairs = zip(names, cells, strict=False)
        return Row(place, {name: cell for name, cell in pairs if cell or name not in unnamed})

    # Files that were joined repeat their header.
    return [row(place, cells) for place, cells in rows[start + 1 :] if cells != header]
