"""A file's rows before anyone knows which field is the goal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

# How much a set of fields looks like a case. It finds a table's header, and a JSON file's records.
Likeness = Callable[[Mapping[str, Any]], int]


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # For messages: "line 7", "row 7" or "record 7".
    fields: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None
    key: str | None = None  # Its key, in a JSON object of records.


class Unreadable(Exception):
    """A problem with the whole file."""
