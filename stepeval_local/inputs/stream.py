"""Reads JSON Lines from a pipe, and yields each case as soon as its line arrives."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain
from typing import BinaryIO

from stepeval_local._util.terminal import log
from stepeval_local._util.units import MIB, size_text
from stepeval_local.inputs.cases import Entry
from stepeval_local.inputs.dataset import Dataset, entries_of, load_dataset
from stepeval_local.inputs.fields import Fields
from stepeval_local.inputs.formats import likeness_for, reading, standard_input
from stepeval_local.inputs.json_rows import document_rows, holds_data, line_row
from stepeval_local.inputs.layouts import unpacked
from stepeval_local.inputs.lm_eval import is_lm_eval_sample
from stepeval_local.inputs.rows import (
    MAX_STREAMED_LINE_BYTES,
    WHOLE_CASE,
    Row,
    Unreadable,
    require_few_lines,
)
from stepeval_local.protocol.case import AnyCase, BadCase


def open_standard_input(chosen: Fields) -> Dataset | Iterator[AnyCase]:
    """Return an iterator of cases for JSON Lines, or a whole Dataset for any other format."""
    stdin, blank_lines = standard_input(), 0
    with reading("stdin"):
        while (first := stdin.readline(MAX_STREAMED_LINE_BYTES + 1)).isspace():
            blank_lines += 1
            require_few_lines(blank_lines)
        opening = b"\n" * blank_lines + first
        if not _begins_stream(first):
            return load_dataset("-", chosen, content=opening + stdin.read())
    rows = _rows(chain(BytesIO(opening), _lines(stdin)))
    return (entry.case for entry in _entries(rows, chosen))


def _begins_stream(first_line: bytes) -> bool:
    """Whether a line is a row of its own, and not the start of a table or a longer document."""
    line = first_line.removeprefix(b"\xef\xbb\xbf").strip()
    if len(first_line) > MAX_STREAMED_LINE_BYTES:
        return False
    if not line.startswith(b"{") or line.endswith((b"{", b"[", b",")):
        return False
    # Read results files and lm-eval logs whole, to find missing records and repeated rows.
    is_record = line.startswith(b'{"format": ')
    return not is_record and not any(is_lm_eval_sample(row.fields) for row in _rows([line]))


def _lines(stdin: BinaryIO) -> Iterator[bytes]:
    """Yield each line. A line over the limit is cut there, and the rest of it is discarded."""
    while line := stdin.readline(MAX_STREAMED_LINE_BYTES + 1):
        yield line
        while line and not line.endswith(b"\n"):
            line = stdin.readline(MIB)


def _rows(lines: Iterable[bytes]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_STREAMED_LINE_BYTES:
            limit = size_text(MAX_STREAMED_LINE_BYTES)
            yield Row(f"line {number}", problem=f"The line is longer than the limit of {limit}.")
        elif not line.isspace() and holds_data(text := line.decode("utf-8-sig", "surrogateescape")):
            yield line_row(number, text)


def _entries(rows: Iterable[Row], chosen: Fields) -> Iterator[Entry]:
    """Yield each row's entries. Fields are found row by row, so a bad row affects no other."""
    announced: set[Fields] = set()
    likeness = likeness_for(chosen)
    for row in rows:
        inside = [row]
        try:
            if not row.problem:
                is_case = likeness(row.fields) >= WHOLE_CASE
                inside = unpacked([row] if is_case else document_rows(row.fields, likeness))
            entries, fields = entries_of(inside, chosen)
        except Unreadable as error:
            yield from (_failed(each, f"The row cannot be read: {error}.") for each in inside)
            continue
        if fields not in announced:
            announced.add(fields)
            log.info("Fields: %s.", fields)
        yield from entries


def _failed(row: Row, problem: str) -> Entry:
    row_id = row.named.get("id", row.named.get("custom_id"))
    return Entry(BadCase(row.problem or problem, id=row_id, metadata=row.fields), row.place)
