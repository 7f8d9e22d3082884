"""Describes where two texts first differ, for use in messages."""

from collections.abc import Sequence
from itertools import zip_longest

from stepeval_local._util.terminal import printable

_WIDTH = 80


def first_changed_line(old: str, new: str) -> int:
    """Return the number of the first line that differs, from 1. The texts must differ."""
    return _first_difference(old.split("\n"), new.split("\n")) + 1


def from_and_to(old: str, new: str) -> str:
    """Quote the first line that differs, in the form: from "old" to "new"."""
    index = first_changed_line(old, new) - 1
    was, now = ("".join(text.split("\n")[index : index + 1]) for text in (old, new))
    alike = _first_difference(was, now)
    start = 0 if alike < _WIDTH * 3 // 4 else alike - _WIDTH // 2
    return f"from {_quoted(was, start)} to {_quoted(now, start)}"


def _first_difference(old: Sequence[str], new: Sequence[str]) -> int:
    return next((at for at, (was, now) in enumerate(zip_longest(old, new)) if was != now), 0)


def _quoted(line: str, start: int) -> str:
    before = "..." if start else ""
    after = "..." if len(line) > start + _WIDTH else ""
    return f'"{before}{printable(line[start : start + _WIDTH])}{after}"' if line else "nothing"
