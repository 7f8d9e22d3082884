"""Defines a row, before its fields are given roles, and the limits on an input's size.

Each limit is checked before the memory is spent.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from types import MappingProxyType
from typing import Any, TypeVar

from stepeval_local._util.units import GIB, MIB, size_text

# Scores how much some fields look like a case. It is used to find a table's header and JSON's rows.
Likeness = Callable[[Mapping[str, Any]], int]
WHOLE_CASE = 4  # The likeness of a row with three roles and a goal that is text.
KNOWN_LAYOUT = WHOLE_CASE + 2
_NOTHING: Mapping[str, Any] = MappingProxyType({})
MAX_ROWS = 1_000_000
MAX_COLUMNS = 16_384  # As in Excel.
MAX_LINES = 20_000_000
MAX_JSON_CONTAINERS = 20_000_000
MAX_DEPTH = 64
MAX_STREAMED_LINE_BYTES = 64 * MIB
MAX_UNPACKED_BYTES = GIB
# Real data compresses to about a tenth, so a file that expands far more than that is refused.
MAX_EXPANSION = 100
ALWAYS_UNPACKED_BYTES = 256 * MIB

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # For messages: "line 7", "row 7" or "record 7".
    fields: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None
    key: str | None = None  # The row's key, if the file is a JSON object of rows.
    # A row from another tool has two more sets of fields, which are not saved in the record.
    # `found` has the reply or prompt that was extracted, and `written` has the original row.
    found: Mapping[str, Any] = field(default_factory=lambda: _NOTHING)
    written: Mapping[str, Any] = field(default_factory=lambda: _NOTHING)
    unread_lists: tuple[str, ...] = ()  # Paths of nearby lists skipped as incomplete cases.

    @property
    def named(self) -> Mapping[str, Any]:
        """The fields that may be recognised by their names."""
        return {**self.fields, **self.found} if self.found else self.fields

    @property
    def reachable(self) -> Mapping[str, Any]:
        """The fields at which a path may begin."""
        return {**self.written, **self.fields, **self.found} if self.written else self.fields


def rivals(likeness: Mapping[str, int]) -> list[str]:
    """Return the parts of a file that score highest or hold whole cases, with the best first."""
    enough = min(max(likeness.values(), default=0), WHOLE_CASE)
    names = (name for name, score in likeness.items() if score >= enough)
    return sorted(names, key=lambda name: -likeness[name])


class Unreadable(Exception):
    """A problem with the whole file. Its message is the end of "Cannot read FILE: ..."."""


def require_at_most(limit: int, count: int, things: str) -> None:
    if count > limit:
        raise Unreadable(f"it has more than {limit:,} {things}, which is the limit. Split the file")


def require_few_rows(count: int) -> None:
    require_at_most(MAX_ROWS, count, "rows")


def limited(rows: Iterable[Item], headers: int = 0) -> list[Item]:
    """Return the rows as a list. Raise Unreadable as soon as there are too many."""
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
            "file of its size. Split the file"
        )
