"""Gives a paragraph its place in the outline: a heading, or an item with a label such as 3.1."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stepeval_local.inputs.documents.word.markup import (
    Element,
    W,
    child_of,
    is_on,
    number_in,
    value_of,
)
from stepeval_local.inputs.documents.word.styles import Styles, inherited_child
from stepeval_local.inputs.documents.word.symbols import shown_character

_LEVELS = range(9)
_LONGEST_LABEL = 200
_LARGEST_IN_LETTERS = 3999
_MEANINGFUL_BULLETS = "☐☑☒✓✔✗✘☠⚠"
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_BODY_TEXT = 9  # The outline level of a paragraph that is not a heading.
_DEEPEST = 12


class Item(NamedTuple):
    label: str
    level: int
    definition: Element  # The XML that defines its level, including the indent.


class ListDefinition(NamedTuple):
    own: Element
    shared: Element  # Lists that share this also share their counts.
    levels: dict[int, Element]
    restarts: dict[int, int]  # The start number by level. The level's first item removes it.


class Numbering:
    def __init__(self, root: Element | None, styles: Styles) -> None:
        self.lists = {} if root is None else _definitions(root, styles)
        self._counts: dict[Element, dict[int, int]] = {}

    def next_item(self, paragraph: Element, styles: Sequence[Element]) -> Item | None:
        """Count a paragraph in its list and return its item, or None if it is not in a list."""
        holders = [paragraph, *styles]
        list_id = value_of(inherited_child(holders, "pPr", "numPr", "numId"))
        if list_id not in self.lists:
            return None
        definition = self.lists[list_id]
        levels = definition.levels
        style_ids = {style.get(f"{W}styleId") for style in styles}
        of_style = (n for n, each in levels.items() if value_of(each, "pStyle") in style_ids)
        stated = value_of(inherited_child(holders, "pPr", "numPr", "ilvl"))
        level = number_in(stated, default=next(of_style, 0))
        if level not in levels:
            return None
        return Item(_label(levels, level, self._count(definition, level)), level, levels[level])

    def _count(self, definition: ListDefinition, level: int) -> dict[int, int]:
        counts = self._counts.setdefault(definition.shared, {})
        for other, each in definition.levels.items():
            start = number_in(value_of(each, "start"), default=1)
            if other < level:
                counts.setdefault(other, start)
            elif other == level:
                counts[level] = definition.restarts.pop(level, counts.get(level, start - 1) + 1)
            elif level < number_in(value_of(each, "lvlRestart"), default=other):
                counts.pop(other, None)
        return counts


def _definitions(root: Element, styles: Styles) -> dict[str, ListDefinition]:
    shared_by_id = {each.get(f"{W}abstractNumId"): each for each in root.findall(f"{W}abstractNum")}
    own_by_id = {each.get(f"{W}numId"): each for each in root.findall(f"{W}num")}
    definitions = {}
    for list_id, own in own_by_id.items():
        shared = shared_by_id.get(value_of(own, "abstractNumId"))
        if list_style := value_of(shared, "numStyleLink"):
            linked = own_by_id.get(value_of(styles.by_id.get(list_style), "pPr", "numPr", "numId"))
            shared = shared_by_id.get(value_of(linked, "abstractNumId"))
        if shared is None:
            continue
        levels = {_level_of(each): each for each in (*shared.iter(f"{W}lvl"), *own.iter(f"{W}lvl"))}
        restarts = {
            _level_of(each.getparent()): number_in(value_of(each))
            for each in own.iter(f"{W}startOverride")
        }
        levels = {level: levels[level] for level in _LEVELS if level in levels}
        definitions[list_id] = ListDefinition(own, shared, levels, restarts)
    return definitions


def _level_of(element: Element) -> int:
    return number_in(element.get(f"{W}ilvl"))


def _label(levels: dict[int, Element], level: int, counts: dict[int, int]) -> str:
    own = levels[level]
    pattern = value_of(own, "lvlText")
    if pattern and len(pattern) > _LONGEST_LABEL:
        raise ValueError(f"a list's label has more than {_LONGEST_LABEL} characters")
    if value_of(own, "numFmt") == "bullet":
        font = value_of(own, "rPr", "rFonts", attribute="ascii") or ""
        bullet = "".join(shown_character(ord(each), font) for each in pattern or "")
        is_meaningful = len(bullet) == 1 and bullet in _MEANINGFUL_BULLETS
        is_word = len(pattern or "") > 1
        return f"- {bullet}" if is_meaningful or is_word else "-"

    def number(placeholder: re.Match[str]) -> str:
        named = int(placeholder[1]) - 1
        form = "decimal" if is_on(child_of(own, "isLgl")) else value_of(levels.get(named), "numFmt")
        return _written(counts.get(named, 1), form or "decimal")

    return re.sub(r"%([1-9])", number, f"%{level + 1}." if pattern is None else pattern).strip()


def _written(number: int, form: str) -> str:
    if form in ("none", "bullet"):
        return ""
    if form == "decimalZero":
        return f"{number:02}"
    if not 0 < number <= _LARGEST_IN_LETTERS or not form.endswith(("Letter", "Roman")):
        return str(number)
    if form.endswith("Letter"):
        rounds, letter = divmod(number - 1, 26)
        text = chr(ord("a") + letter) * (rounds + 1)
    else:
        text = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text


class _OpenItem(NamedTuple):
    level: int
    margin: int


class Outline:
    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self._open: list[_OpenItem] = []  # The last item, and the items that it is nested in.
        self._is_interrupted = False

    def line(self, paragraph: Element, styles: Sequence[Element], text: str) -> str:
        item = self._numbering.next_item(paragraph, styles)
        label = f"{item.label} " if item and item.label else ""
        if not label and not text:
            return ""
        if rank := _heading_rank(paragraph, styles):
            self._open.clear()
            return f"{'#' * rank} {label}{' '.join(text.split())}"
        margin = _margin([paragraph, item.definition if item else None, *styles])
        if item and label:
            depth, text = self._open_item(item, margin), text.lstrip()
        else:
            depth = sum(0 < each.margin <= margin for each in self._open)
            self._is_interrupted = depth == 0
        indent = "    " * min(depth, _DEEPEST)
        return indent + label + text.replace("\n", f"\n{indent}{' ' * min(len(label), 4)}")

    def _open_item(self, item: Item, margin: int) -> int:
        """Start an item and return its depth. Styles such as List Bullet 2 nest only by margin."""
        if self._is_interrupted and item.level == 0:
            self._open.clear()
        self._is_interrupted = False
        opened = _OpenItem(item.level, margin)
        while self._open and self._open[-1] >= opened:
            self._open.pop()
        self._open.append(opened)
        return len(self._open) - 1


def _heading_rank(paragraph: Element, styles: Sequence[Element]) -> int | None:
    """Return the Markdown heading level, or None. Word's Title is 1, and its Heading 1 is 2."""
    name = (value_of(styles[0], "name") or "").lower() if styles else ""
    if name == "title":
        return 1
    stated = value_of(inherited_child([paragraph, *styles], "pPr", "outlineLvl"))
    # Word recognises heading styles by name, so other programs may not write their level.
    named = re.fullmatch("heading ([1-9])", name)
    level = number_in(stated, default=int(named[1]) - 1 if named else _BODY_TEXT)
    return min(level + 2, 6) if 0 <= level < _BODY_TEXT else None


def _margin(holders: Sequence[Element | None]) -> int:
    stated = (value_of(h, "pPr", "ind", attribute=a) for h in holders for a in ("left", "start"))
    return number_in(next(filter(None, stated), None))
