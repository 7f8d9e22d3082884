"""Reads a file's rows. The content decides the format, since names often mislead."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.units import MIB
from stepeval_local.inputs.fields import Fields
from stepeval_local.inputs.inspect_log import eval_log_rows, is_eval_log
from stepeval_local.inputs.json_rows import json_rows
from stepeval_local.inputs.layouts import has_layout, unpacked
from stepeval_local.inputs.rows import (
    KNOWN_LAYOUT,
    Likeness,
    Row,
    Unreadable,
    lines_in,
    require_few_lines,
    require_unpackable,
)
from stepeval_local.inputs.table_rows import delimited_rows, parquet_rows, spreadsheet_rows

_TOO_LARGE = "it does not fit in the memory that this process may use. Split it"
# A table may begin with a title such as "[Draft] plans", or a column named "[id]".
_JSON_START = re.compile(r"""(\s*+(#|//).*+)*+\s*+(\{\s*+(["'}]|$)|\[\s*+([\[\]{"]|$))""")
_JSON_LINE = re.compile(r'(?m)^\s?\{"[^"]')
_ZIP, _OLD_EXCEL, _PARQUET, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b"


def read_bytes(path: Source) -> bytes:
    try:
        return standard_input().read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except MemoryError:
        raise InputError(f"Cannot read {path}: {_TOO_LARGE}.") from None


def standard_input() -> BinaryIO:
    # Avoid sys.stdin: a thread that waits on it would still hold its lock when Python exits.
    return open(sys.stdin.fileno(), "rb", closefd=False)


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise InputError(f"Cannot read {name}: {error}.") from error
    except MemoryError:
        raise InputError(f"Cannot read {name}: {_TOO_LARGE}.") from None


def likeness_for(chosen: Fields) -> Likeness:
    """Return the function that scores rows. A known layout scores above matching field names."""
    return lambda fields: KNOWN_LAYOUT if has_layout(fields) else chosen.likeness(fields)


def rows_of(content: bytes, chosen: Fields) -> list[Row]:
    rows = unpacked(read_rows(content, likeness_for(chosen)))
    if not rows:
        raise Unreadable("it has no rows")
    if all(row.problem for row in rows):
        raise Unreadable(f"no row is readable. At {rows[0].place}: {rows[0].problem}".rstrip("."))
    return rows


def read_rows(content: bytes, likeness: Likeness) -> list[Row]:
    if content.startswith(_GZIP):
        content = _gunzipped(content)
    if content.startswith(_ZIP):
        return _zipped_rows(content, likeness)
    if content.startswith(_OLD_EXCEL):
        return spreadsheet_rows(content, likeness)
    if content.startswith(_PARQUET):
        return parquet_rows(content)
    if content.isspace():
        return []
    require_few_lines(lines_in(content))
    text = _without_fence(decode(content))
    if _JSON_START.match(text):
        return json_rows(text, likeness)
    if not _JSON_LINE.search(text, 0, 100_000):
        return delimited_rows(text, likeness)
    # Either JSON Lines whose first line is bad, or a table with JSON in a cell.
    with suppress(Unreadable):
        if (rows := delimited_rows(text, likeness)) and likeness(rows[0].fields) > 1:
            return rows
    return json_rows(text, likeness)


def _zipped_rows(content: bytes, likeness: Likeness) -> list[Row]:
    try:
        archive = ZipFile(io.BytesIO(content))
    except (BadZipFile, NotImplementedError, ValueError) as error:
        raise Unreadable(f"it is not a readable spreadsheet or Inspect log ({error})") from error
    with archive:
        sizes = [member.file_size for member in archive.infolist()]
        if is_eval_log(archive):  # Only one of its samples is unpacked at a time.
            require_unpackable(len(content), max(sizes))
            return eval_log_rows(archive)
    require_unpackable(len(content), sum(sizes))
    return spreadsheet_rows(content, likeness)


def _gunzipped(content: bytes) -> bytes:
    """Unpack gzip data. A first pass only checks the limits, so a refusal uses little memory."""
    size = lines = 0
    for piece in _unpacked_pieces(content):
        size, lines = size + len(piece), lines + lines_in(piece)
        require_unpackable(len(content), size)
        require_few_lines(lines)
    unpacked = io.BytesIO()
    unpacked.writelines(_unpacked_pieces(content))
    return unpacked.getvalue()


def _unpacked_pieces(content: bytes) -> Iterator[bytes]:
    try:
        with gzip.open(io.BytesIO(content)) as packed:
            while piece := packed.read(MIB):
                yield piece
    except (OSError, EOFError, zlib.error) as error:
        raise Unreadable(f"it is a damaged or unfinished gzip file ({error})") from error


def _without_fence(text: str) -> str:
    """Remove the code fence around a file that was pasted from a chat."""
    if not text.startswith("```"):
        return text
    return "\n" + text.partition("\n")[2].rstrip().removesuffix("```")


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable(
            f'line {line} is not UTF-8 text. Save the file as UTF-8 (in Excel, "CSV UTF-8")'
        ) from error
