"""Lists that run together on one line, as a spreadsheet's cell often holds them."""

import re
from itertools import pairwise, zip_longest

from stepeval_local.datasets.steps.markers import STEP, marker_of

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
    """The text with each item of such a list on a line of its own."""
    if _NESTING_OR_CODE.search(text):
        return text
    if "\n" not in text and "`" not in text:
        text = _BREAK_TAG.sub("\n", text)
        text = text if "\n" in text or _NUMBER.match(text) else _SEPARATOR.sub("\n", text)
    markers = [marker_of(line) for line in text.split("\n") if line.strip()]
    numbers = [marker.number for marker in markers if marker]
    counts_up = len(numbers) > 1 and numbers == [*range(1, len(numbers) + 1)]
    cuts = [] if counts_up or (not numbers and len(markers) > 2) else _places_of_numbers(text)
    if len(cuts) <= max(1, len(numbers)):
        return text
    lines = [text[start:end].rstrip().removesuffix(",") for start, end in pairwise([0, *cuts])]
    return "\n".join([*lines, text[cuts[-1] :]])


def _places_of_numbers(text: str) -> list[int]:
    """Where "Lead-in: 1. a, 2. b" has numbers that count up from 1."""
    found, places, style, last = list(_NUMBER.finditer(text)), [], None, 0
    for marker, following in zip_longest(found, found[1:]):
        number, upcoming = int(marker["number"]), following and int(following["number"])
        follows_pause = (
            text[max(0, marker.start() - 8) : marker.start()].rstrip(" \t")[-1:] in _PAUSES
        )
        if marker.group("before", "after") != style:
            is_item = not style and number == 1 and follows_pause
        elif number == last + 1:  # In "1. Set the dial to 2. Wait. 2. Go", the second 2 is one.
            is_item = follows_pause or upcoming != number
        else:  # A plan that was edited may skip or repeat a number.
            is_likely = (
                follows_pause or marker[0].endswith(":") or upcoming == number + 1 > last + 1
            )
            is_item = bool(is_likely) and number > 1 and abs(number - last) <= 3
        if is_item:
            places.append(marker.start())
            style, last = marker.group("before", "after"), number
    return places
