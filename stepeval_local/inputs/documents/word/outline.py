"""Writes a paragraph as a line of Markdown: a heading, an indented list item or plain text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stepeval_local.inputs.documents.word.markup import Element, number_in, value_of
from stepeval_local.inputs.documents.word.numbering import Item, Numbering
from stepeval_local.inputs.documents.word.styles import inherited_child

_BODY_TEXT = 9  # The outline level of a paragraph that is not a heading.
_DEEPEST = 12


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
