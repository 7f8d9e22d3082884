"""Helpers for reading names and values in Word's XML."""

import re
from typing import Any

Element = Any  # lxml has no type annotations.

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
# The elements that hold text which a tracked change removed.
REMOVED = (f"{W}del", f"{W}moveFrom")


def tags(*names: str) -> set[str]:
    return {W + name for name in names}


def name_of(element: Element) -> str:
    """Return the element's tag without its namespace."""
    return str(element.tag).rpartition("}")[2]


def child_of(parent: Element | None, *names: str) -> Element | None:
    """Follow a path of child names from `parent`. Return None if one is missing."""
    for name in names:
        if parent is None:
            break
        parent = next(parent.iterchildren(W + name), None)
    return parent


def value_of(parent: Element | None, *names: str, attribute: str = "val") -> str | None:
    element = child_of(parent, *names)
    return None if element is None else element.get(W + attribute)


def is_on(switch: Element | None) -> bool:
    return switch is not None and switch.get(f"{W}val") not in ("0", "false", "off")


def number_in(value: str | None, default: int = 0) -> int:
    """Parse the integer that a value starts with. In a Strict file, a unit follows a length."""
    digits = re.match(r"-?[0-9]{1,10}", value or "")
    return int(digits[0]) if digits else default
