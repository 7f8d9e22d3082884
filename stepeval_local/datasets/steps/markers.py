"""The numbers and bullets that begin steps, of which Markdown knows only a few."""

import re
from dataclasses import dataclass
from typing import Literal

Style = Literal["bullet", "number", "bold", "step", "row"]

_STEP = "step|paso|[eé]tape|schritt|passo|etapa|stap|steg|krok|langkah|шаг|步骤|ステップ"
_NUMBERED = re.compile(
    rf"""(?:>\ ?)? (?P<bold>\*\*|__)? (?P<emoji>[^\w\x00-\x7f]{{1,4}}\ *)?
    (?: (?:{_STEP})\ *+\#?(?P<named>[0-9]{{1,4}})
            (?: (?P=bold)?\ *+(?:[:.)\uff1a](?![0-9])|[-\u2013\u2014](?=\s))
              | (?P=bold) | (?=\ [(\[]|\ (?-i:[A-Z][a-z])|$) )
      | (?(emoji)(?!)) \(?(?P<number>[0-9]{{1,4}})
            (?: \.(?![0-9.]) | [)\u3001\uff0e] | :(?=\s) | \ [-\u2013](?=\ [^\W\d])
              | \ufe0f?\u20e3 )
    )\s*""",
    re.IGNORECASE | re.VERBOSE,
)
_BULLET = re.compile(
    r"(?:[-*+\u2013\u2014]\s+(?:\[[ xX]\]\s+)?|[\u2022\u25e6\u25aa\u2023\u25cf]\s*)"
)
_ROW_NUMBER = re.compile(rf"(?i)[* ]*+(?:{_STEP})? *+([0-9]{{1,4}})\.?[* ]*+\|")
_PAUSES = ".,;:!?\n\u3002\uff0c\uff1b\uff1a\uff01\uff1f"
_INLINE = re.compile(
    rf"(?<![^\s,;{_PAUSES[-6:]}])(?P<before>(?i:{_STEP}) |\()?(?P<number>[0-9]{{1,4}})"
    r"(?P<after>[.):\u3001])(?=\s|[\u3040-\u9fff])"
)


@dataclass(frozen=True, slots=True)
class Marker:
    style: Style
    number: int | None
    rest: str  # The line without it.


def marker_of(line: str) -> Marker | None:
    bullet = _BULLET.match(line)
    numbered = _NUMBERED.match(line, bullet.end() if bullet else 0)
    if numbered and (numbered["named"] or not bullet):
        rest, bold = line[numbered.end() :], numbered["bold"]
        if bold and numbered[0].count(bold) == 1:
            rest = rest.replace(bold, "", 1).strip()
        if numbered["named"]:
            return Marker("step", int(numbered["named"]), (numbered["emoji"] or "") + rest)
        return Marker("bold" if bold else "number", int(numbered["number"]), rest)
    return Marker("bullet", None, line[bullet.end() :]) if bullet else None


def row_marker(cells: str) -> Marker:
    """A table's row, whose first cell may be its number."""
    if numbered := _ROW_NUMBER.match(cells):
        return Marker("row", int(numbered[1]), cells[numbered.end() :].strip())
    return Marker("row", None, cells)


def unnumbered(step: str, position: int) -> str:
    """A step without a second marker, as in "1. Step 1: Mix"."""
    marker = marker_of(step)
    return marker.rest if marker and marker.number == position and marker.rest else step


def one_step_a_line(text: str) -> tuple[str, int]:
    """Break "Lead-in: 1. a 2. b" before each number that counts up from 1, and count those."""
    found = list(_INLINE.finditer(text))
    first = next((m for m in found if m["number"] == "1" and _follows_pause(m)), None)
    if not first:
        return text, 0
    style = first.group("before", "after")
    alike = [m for m in found if m.start() > first.start() and m.group("before", "after") == style]
    markers = [first]
    for marker, following in zip(alike, [*alike[1:], None], strict=False):
        if _continues(int(markers[-1]["number"]), marker, following):
            markers.append(marker)
    ends = [marker.start() for marker in markers[1:]]
    steps = [
        text[m.end() : end].strip().rstrip(",; ") for m, end in zip(markers, ends, strict=False)
    ]
    steps.append(text[markers[-1].end() :].strip())
    lines = (f"Step {number}: {step}" for number, step in enumerate(steps, 1))
    return "\n".join([text[: first.start()], *lines]), len(steps)


def _continues(last: int, marker: re.Match[str], following: re.Match[str] | None) -> bool:
    number = int(marker["number"])
    upcoming = int(following["number"]) if following else None
    if number == last + 1:
        # In "1. Set the dial to 2. Wait. 2. Go", the second 2 is the marker.
        return _follows_pause(marker) or upcoming != number
    if marker["after"] == ":" and marker["before"]:
        return True
    # A plan that was edited may skip or repeat a number.
    is_near = abs(number - last) <= 3 and number > 1
    return is_near and (_follows_pause(marker) or upcoming == number + 1 > last + 1)


def _follows_pause(marker: re.Match[str]) -> bool:
    before = marker.string[max(0, marker.start() - 8) : marker.start()].rstrip(" \t")
    return not before or before[-1] in _PAUSES
