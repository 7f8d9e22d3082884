"""A file's rows before anyone knows which field is the goal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

# How much a set of fields looks like a case. It finds a table's header, and a JSON file's records.
Likeness = Callable[[Mapping[str, Any]], int]
WHOLE_CASE = 4  # Three roles, and a goal that is text.
KNOWN_LAYOUT = WHOLE_CASE + 2
_NOTHING: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # For messages: "line 7", "row 7" or "record 7".
    fields: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None
    key: str | None = None  # Its key, in a JSON object of records.
    # A row in another tool's layout has two more sets of fields, which no record keeps: what the
    # layout says is the reply or the prompt, and the row as that tool wrote it.
    found: Mapping[str, Any] = field(default_factory=lambda: _NOTHING)
    written: Mapping[str, Any] = field(default_factory=lambda: _NOTHING)
    unread_lists: tuple[str, ...] = ()  # Those beside its own, whose items are not whole cases.

    @property
    def named(self) -> Mapping[str, Any]:
        """The fields that may be recognised by their names."""
        return {**self.fields, **self.found} if self.found else self.fields

    @property
    def reachable(self) -> Mapping[str, Any]:
        """The fields at which a path may begin."""
        return {**self.written, **self.fields, **self.found} if self.written else self.fields


def rivals(likeness: Mapping[str, int]) -> list[str]:
    """The parts of a file that look most like cases, or like whole ones. The best is first."""
    enough = min(max(likeness.values(), default=0), WHOLE_CASE)
    names = (name for name, score in likeness.items() if score >= enough)
    return sorted(names, key=lambda name: -likeness[name])


class Unreadable(Exception):
    """A problem with the whole file."""
