"""Recognises the bullets, numbers and labels that begin steps, including non-Markdown ones."""

import re
from typing import Literal, NamedTuple

STEP = "step|paso|[eé]tape|schritt|passo|etapa|stap|steg|krok|langkah|шаг|步骤|ステップ"
_NUMBER = re.compile(
    rf"""(?:>\ ?)? (?:(?P<heading>\#{{1,6}}\ ++)|(?P<bullet>[-*]\ ++))?
    (?P<bold>\*\*|__)? (?P<emoji>[^\w\x00-\x7f]{{1,4}}\ *+)?
    (?: (?:{STEP})\ *+\#?(?P<step>[0-9]{{1,4}})
            (?: (?P=bold)?\ *+(?:[:.)\uff1a](?![0-9])|[-\u2013\u2014](?=\s++[^0-9]))
              | (?P=bold) | (?=\ [-\u2013\u2014(\[]|\ (?-i:[A-Z][a-z])|$) )
      | (?(emoji)(?!)) (?(bullet)(?!)) \(?(?P<number>[0-9]{{1,4}})
            (?: \.(?![0-9.]) | [)\u3001] | \uff0e(?![0-9]) | :(?=\s++[^0-9]) | \ufe0f?\u20e3 )
    ) (?P=bold)? \s*""",
    re.IGNORECASE | re.VERBOSE,
)
# These begin a step and stay in its text. The number in "2 - Eggs" may be an amount.
_LABEL = re.compile(
    rf"""(?P<heading>\#{{1,6}}\ ++)? (?:\*\*|__)? (?:[^\w\x00-\x7f]{{1,4}}\ ++)?
    (?: (?i:(?:{STEP})\ )? (?P<outline>(?:[0-9]{{1,3}}\.){{1,5}}) (?P<last>[0-9]{{1,3}})
            (?=[.):*]*+\s++[^a-z])
      | (?P<number>[0-9]{{1,4}}) (?=\ [-\u2013\u2014]\ [^\W\d]|(?(heading)\ [^a-z]|(?!)))
      | \(?(?P<letter>[A-Za-z]|[IVX]{{2,5}}|[ivx]{{2,5}})[.)](?=\**\s)
      | (?P<series>[^\W\d_]{{2,12}})\ (?:(?P<nth>[0-9]{{1,3}})|(?P<alpha>[A-Z]|[IVX]{{2,5}}))
            (?=\**(?:$|[:\uff1a]|\.\ |\ [-\u2013\u2014(]))
    )""",
    re.VERBOSE,
)
_BULLET = re.compile(r"[-*+\u2013\u2014]\s+|[\u2022\u25e6\u25aa\u2023\u25cf]\s*")
_SIGNED_NUMBER = re.compile(r"[+\u2013\u2014]\s+[.,]?[0-9]")
_NEGATIVE_NUMBER = re.compile(r"\s*-\s+[.,]?[0-9]++(?![.)] )")


class Marker(NamedTuple):
    kind: Literal["", "bullet", "row", "number", "step", "outline", "letter", "series"] = ""
    number: int | None = None  # Among letters, only A and I have a number, which is 1.
    rest: str = ""  # The line without the marker, or the whole line if it is a label that stays.
    family: str = ""  # What the items of one list share: "Day" in "Day 2", or "##" in "## 2.".

    def __bool__(self) -> bool:
        return bool(self.kind)

    @property
    def style(self) -> tuple[str, str]:
        return self.kind, self.family

    @property
    def is_ordered(self) -> bool:
        return self.kind not in ("", "bullet", "row")


def marker_of(line: str) -> Marker:
    spaced = line.replace("\xa0", " ")
    if found := _NUMBER.match(spaced):
        bold = found["bold"] or ""
        is_still_open = found[0].count(bold) == 1
        rest = (bold if is_still_open else "") + (found["emoji"] or "") + line[found.end() :]
        if found["step"]:
            return Marker("step", int(found["step"]), rest)
        return Marker("number", int(found["number"]), rest, (found["heading"] or bold).strip())
    if found := _BULLET.match(line):
        return Marker("bullet", None, line if _SIGNED_NUMBER.match(line) else line[found.end() :])
    if not (found := _LABEL.match(spaced)):
        return Marker()
    if found["outline"]:
        return Marker("outline", int(found["last"]), line, found["outline"])
    if found["number"]:
        return Marker("number", int(found["number"]), line, (found["heading"] or "").strip())
    first = 1 if (found["letter"] or found["alpha"]) in ("A", "a", "I", "i") else None
    if found["letter"]:
        return Marker("letter", first, line, "upper" if found["letter"].isupper() else "lower")
    number = int(found["nth"]) if found["nth"] else first
    return Marker("series", number, line, found["series"].lower())


def unnumbered(text: str, position: int) -> str:
    """Remove the text's leading number if it equals `position`."""
    marker = marker_of(text)
    return marker.rest if marker.number == position and marker.rest else text


def without_markers(items: list[str]) -> list[str]:
    """Remove the items' bullets, and each number that equals its item's position."""
    markers = [marker_of(item.strip()) for item in items]
    # Markdown shows a list whose items are all "1." as 1, 2, 3.
    are_bullets = all(each and each.number in (None, 1) for each in markers)
    is_mixed = {"+", "-"} <= {item.lstrip()[:1] for item in items}
    if is_mixed or all(map(_NEGATIVE_NUMBER.match, items)):
        return items  # These are plus and minus signs, not bullets.
    return [
        unnumbered(marker.rest, position) if are_bullets or marker.number == position else item
        for position, (item, marker) in enumerate(zip(items, markers, strict=True), 1)
    ]
