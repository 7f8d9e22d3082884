"""The numbers and bullets that begin steps."""

import re
from dataclasses import dataclass

_LINE_START = re.compile(
    r"""(?P<heading>\#{1,6}\ *)? (?P<bold>\*\*|__)?
    (?: (?P<word>step)\ *\#?(?P<named>[0-9]{1,4})
            (?: (?P=bold)?\ *(?:[:.)](?![0-9])|[-\u2013\u2014](?=\s)) | (?=(?P=bold)?$) )
      | \(?(?P<number>[0-9]{1,4})
            (?: \.(?![0-9.]) | [)\u3001\uff0e] | :(?=\s) | \ [-\u2013](?=\ [^\W\d]) )
    )\s*""",
    re.IGNORECASE | re.VERBOSE,
)
_BULLET = re.compile(
    r"(?:[-*+\u2013\u2014]\s+(?:\[[ xX]\]\s+)?|[\u2022\u25e6\u25aa\u2023\u25cf]\s*)"
)
_INLINE = re.compile(
    r"(?<![^\s,;])(?P<before>[Ss]tep |STEP |\()?(?P<number>[0-9]{1,4})(?P<after>[.):])(?=\s)"
)


@dataclass(frozen=True, slots=True)
class Line:
    """A line of text, cut after its marker if it has one."""

    whole: str
    indent: int
    follows_blank: bool
    style: str | None = None  # "bullet", "number", "step" or "heading"
    number: int = 0
    rest: str = ""


def read_line(text: str, follows_blank: bool = False) -> Line:
    whole = text.strip()
    indent = len(text[: len(text) - len(text.lstrip())].expandtabs(4))
    bullet = _BULLET.match(whole)
    numbered = _LINE_START.match(whole, bullet.end() if bullet else 0)
    if numbered and (numbered["word"] or not bullet):
        rest, bold = whole[numbered.end() :], numbered["bold"]
        if bold and numbered[0].count(bold) == 1:
            rest = rest.replace(bold, "", 1).strip()
        style = "step" if numbered["word"] else "heading" if numbered["heading"] else "number"
        number = int(numbered["named"] or numbered["number"])
        return Line(whole, indent, follows_blank, style, number, rest)
    if bullet:
        return Line(whole, indent, follows_blank, "bullet", rest=whole[bullet.end() :])
    return Line(whole, indent, follows_blank)


def unnumbered(step: str, position: int) -> str:
    """A step without a second marker, as in "1. Step 1: Mix"."""
    if step[:1] not in "Ss*(0123456789":
        return step
    line = read_line(step)
    return line.rest if line.number == position and line.rest else step


def inline_steps(text: str) -> tuple[str, list[str]]:
    """Cut "Lead-in: 1. a 2. b" at its numbers. Only numbers that count up from 1 are markers."""
    found = list(_INLINE.finditer(text))
    first = next((m for m in found if m["number"] == "1" and _follows_pause(m)), None)
    if not first:
        return text, []
    style = first.group("before", "after")
    alike = [m for m in found if m.start() > first.start() and m.group("before", "after") == style]
    markers = [first]
    for marker, following in zip(alike, [*alike[1:], None], strict=False):
        if _continues(int(markers[-1]["number"]), marker, following):
            markers.append(marker)
    ends = [marker.start() for marker in markers[1:]] + [len(text)]
    steps = [text[marker.end() : end].strip() for marker, end in zip(markers, ends, strict=True)]
    return text[: first.start()], [step.rstrip(",; ") for step in steps[:-1]] + steps[-1:]


def _continues(last: int, marker: re.Match[str], following: re.Match[str] | None) -> bool:
    number = int(marker["number"])
    upcoming = int(following["number"]) if following else None
    if number == last + 1:
        # In "1. Set the dial to 2. Wait. 2. Go", the second 2 is the marker.
        return _follows_pause(marker) or upcoming != number
    if marker["after"] == ":" and marker["before"]:
        return True
    # A plan that was edited may skip or repeat a number.
    return abs(number - last) <= 3 and (_follows_pause(marker) or upcoming == number + 1 > last + 1)


def _follows_pause(marker: re.Match[str]) -> bool:
    before = marker.string[max(0, marker.start() - 8) : marker.start()].rstrip(" \t")
    return not before or before[-1] in ".,;:!?\n"
