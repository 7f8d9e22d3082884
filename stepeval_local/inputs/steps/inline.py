"""Splits lists that are written on one line, as they often are in a spreadsheet's cell."""

import re
from itertools import pairwise

from stepeval_local.inputs.steps.markers import STEP, marker_of

_PAUSES = ".,;:!?\n\u3002\uff0c\uff1b\uff1a\uff01\uff1f"
_NUMBER = re.compile(
    rf"(?<![^\s,;{_PAUSES[-6:]}])(?P<before>(?i:{STEP}) |\()?(?P<number>[0-9]{{1,4}})"
    r"(?P<after>[.):\u3001])(?=\s|[\u3040-\u9fff])"
)
_BREAK_TAG = re.compile(r"(?i)(?<=[^\s`'\"(])<br ?/?>|<br ?/?>(?=\s*+(?:[0-9]+[.)]|[-•]) )")
# Prose has a space after a semicolon and none before it, so this one separates steps.
_SEPARATOR = re.compile(r" ;(?=[^\W\d])| (?=\u2022)")
_NESTING_OR_CODE = re.compile(r"\n[ \t]{2}|\n[-*] |```|~~~|\|")


def unfolded(text: str) -> str:
    """Put each item of a one-line list on a line of its own."""
    if _NESTING_OR_CODE.search(text):
        return text
    if "\n" not in text and "`" not in text:
        text = _BREAK_TAG.sub("\n", text)
        if "\n" not in text and not _NUMBER.match(text):
            text = _SEPARATOR.sub("\n", text)
    markers = [marker_of(line) for line in text.split("\n") if line.strip()]
    numbers = [marker.number for marker in markers if marker]
    counts_up = len(numbers) > 1 and numbers == [*range(1, len(numbers) + 1)]
    is_prose = not numbers and len(markers) > 2
    if counts_up or is_prose or len(cuts := _places_of_numbers(text)) <= max(1, len(numbers)):
        return text
    items = [text[start:end].rstrip().removesuffix(",") for start, end in pairwise([0, *cuts])]
    return "\n".join([*items, text[cuts[-1] :]])


def _places_of_numbers(text: str) -> list[int]:
    """Return the offsets of numbers that count up from 1, as in "To do: 1. a, 2. b"."""
    places: dict[int, int] = {}
    last, style = 0, None
    for found in _NUMBER.finditer(text):
        number, before = int(found["number"]), text[max(0, found.start() - 8) : found.start()]
        follows_pause = before.rstrip(" \t")[-1:] in _PAUSES
        if not style and number == 1 and follows_pause:
            style = found.group("before", "after")
        # A plan that was edited may skip a number. In "1. Set it to 2. Wait. 2. Go", the last wins.
        is_clear = follows_pause or found["after"] == ":"
        is_next = number == last + 1 or (is_clear and last <= number <= last + 3 and number > 1)
        if is_next and found.group("before", "after") == style:
            places[number], last = found.start(), number
    return [*places.values()]
