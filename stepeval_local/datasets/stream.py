"""JSON Lines from a pipe, each case as soon as its line has come."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain

from stepeval_local._util.terminal import log
from stepeval_local.datasets.cases import Entry
from stepeval_local.datasets.dataset import Dataset, entries_of, load_dataset
from stepeval_local.datasets.fields import Fields
from stepeval_local.datasets.json_rows import holds_data, line_row, records_in
from stepeval_local.datasets.rows import Unreadable
from stepeval_local.datasets.sources import standard_input
from stepeval_local.protocol.case import AnyCase, BadCase


def open_standard_input(chosen: Fields) -> Dataset | Iterator[AnyCase]:
    """JSON Lines as a stream, and any other format whole."""
    stdin, opening = standard_input(), b""
    while not opening.strip() and (line := stdin.readline()):
        opening += line
    if _begins_json_lines(opening.strip()):
        return (entry.case for entry in _entries(chain(BytesIO(opening), stdin), chosen))
    return load_dataset("-", chosen, content=opening + stdin.read())


def _begins_json_lines(first_line: bytes) -> bool:
    """Whether a line is a row of its own, and not the start of a table or a longer document."""
    line = first_line.removeprefix(b"\xef\xbb\xbf").strip()
    if line.startswith(b'{"format": '):  # Records are read whole, to learn what their run lacks.
        return False
    return line.startswith(b"{") and not line.endswith((b"{", b"[", b","))


def _entries(lines: Iterable[bytes], chosen: Fields) -> Iterator[Entry]:
    """Nothing can be known of the whole, so each line names its own fields or fails alone."""
    announced: set[Fields] = set()
    for number, line in enumerate(lines, 1):
        text = line.decode("utf-8-sig", errors="surrogateescape")
        if not holds_data(text):
            continue
        place, row = f"line {number}", line_row(number, text)
        if row.problem:
            yield Entry(BadCase(row.problem), place)
            continue
        try:
            entries, fields = entries_of(records_in(row.fields, chosen.likeness), chosen)
        except Unreadable as error:
            problem = f"The row cannot be read: {error}."
            yield Entry(BadCase(problem, id=row.fields.get("id"), metadata=row.fields), place)
            continue
        if fields not in announced:
            announced.add(fields)
            log.info("Fields: %s.", fields)
        yield from entries
