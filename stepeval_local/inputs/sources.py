"""Reads a file or standard input as rows, and turns reading failures into InputError."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local.inputs.fields import Fields
from stepeval_local.inputs.formats import read_rows
from stepeval_local.inputs.layouts import has_layout, unpacked
from stepeval_local.inputs.rows import KNOWN_LAYOUT, Likeness, Row, Unreadable

_TOO_LARGE = "it does not fit in the memory that this process may use. Split it"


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
