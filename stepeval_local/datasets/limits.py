"""How much a file of rows may hold. Each limit is checked before the memory is spent."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from stepeval_local._util.units import GIB, MIB, size_text
from stepeval_local.datasets.rows import Unreadable

MAX_ROWS = 1_000_000
MAX_COLUMNS = 16_384  # As in Excel.
MAX_LINES = 20_000_000
MAX_JSON_CONTAINERS = 20_000_000
MAX_DEPTH = 64
MAX_STREAMED_LINE_BYTES = 64 * MIB
MAX_UNPACKED_BYTES = GIB
# Real data shrinks to a tenth or so. A file that shrank far more may unpack to only so much.
MAX_EXPANSION = 100
ALWAYS_UNPACKED_BYTES = 256 * MIB

Item = TypeVar("Item")


def require_at_most(limit: int, count: int, things: str) -> None:
    if count > limit:
        raise Unreadable(f"it has more than {limit:,} {things}, which is the limit. Split it")


def require_few_rows(count: int) -> None:
    require_at_most(MAX_ROWS, count, "rows")


def limited(rows: Iterable[Item], headers: int = 0) -> list[Item]:
    """All of `rows`, which are read no further than the limit."""
    taken = list(islice(rows, MAX_ROWS + headers + 1))
    require_few_rows(len(taken) - headers)
    return taken


def require_few_lines(count: int) -> None:
    require_at_most(MAX_LINES, count, "lines")


def lines_in(content: bytes) -> int:
    return max(content.count(b"\n"), content.count(b"\r"))


def require_unpackable(packed: int, unpacked: int) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed))
    if unpacked > limit:
        raise Unreadable(
            f"it unpacks to more than {size_text(limit)}, which is the limit for a compressed "
            "file of its size. Split it"
        )
