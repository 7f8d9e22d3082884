"""A text's lines, each with what a CommonMark parser and our own markers make of it.

The parser only describes lines. Their text comes from the source, so what it skips is still read.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from textwrap import dedent
from typing import TYPE_CHECKING, Literal

from stepeval_local.datasets.steps.markers import Marker, marker_of, row_marker

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

BOLD = 7  # The level of a line in bold, below Markdown's six.
_ALL_BOLD = re.compile(r"[^\w*]{0,4}(\*\*|__)(?:(?!\1).)++\1:?")
_SENTENCE_ENDS = (".", "!", "?", ":", "\u3002", "\uff01", "\uff1a")
# Chat models put a fence on a list item's line, or go on writing after it, or indent it at will.
_FENCE = re.compile(
    r"(?m)^(?:[ \t]*+((?:[0-9]++\.|[-*]) ))?[ \t]*+(```++|~~~++)"
    r"([ \t]?[\w+#.-]++$|[\w+#.-]*+)([^`\n]*+)$"
)
_LINE_BREAK_TAG = re.compile(r"(?i)(?<=[^\s`'\"(])<br ?/?>|<br ?/?>(?=\s*+(?:[0-9]+[.)]|[-•]) )")


@dataclass(slots=True)
class Line:
    text: str
    indent: int
    follows_blank: bool
    kind: Literal["prose", "code", "table"] = "prose"
    level: int = 0  # If it is a heading.
    marker: Marker | None = None
    is_nested: bool = False  # In a list item that another line begins.
    is_wrapped: bool = False  # It goes on with the sentence of the line before.
    follows_rule: bool = False

    @property
    def is_label(self) -> bool:
        """Whether it announces what follows: a heading, or a line that ends in a colon."""
        announces = self.level or self.text.rstrip("*_").endswith((":", "\uff1a"))
        return bool(announces) and self.kind == "prose" and not self.marker and not self.is_nested

    @property
    def ends_sentence(self) -> bool:
        return self.text.rstrip("*_)\"'").endswith(_SENTENCE_ENDS)


def read_lines(text: str) -> list[Line]:
    """Every line that holds more than markup."""
    source = _mended(text).split("\n")
    lines: dict[int, Line] = {}
    for number, raw in enumerate(source):
        if stripped := raw.strip():
            indent = len(raw[: len(raw) - len(raw.lstrip())].expandtabs(4))
            lines[number] = Line(stripped, indent, number - 1 not in lines)
            lines[number].marker = marker_of(stripped)
            lines[number].level = BOLD if _ALL_BOLD.fullmatch(stripped) else 0
    tokens = _parser().parse("\n".join(source))
    for token, inner in pairwise([*tokens, None]):
        if token and token.map and token.type in _DESCRIBERS:
            _DESCRIBERS[token.type](lines, range(*token.map), token, inner)
    return list(lines.values())


def _mended(text: str) -> str:
    """Put right what Markdown would take in another way than its writer meant."""
    if text.startswith("\u2022") and "\n" not in text:
        return text.replace(" \u2022", "\n\u2022")
    if "```" in text or "~~~" in text:
        return _FENCE.sub(
            lambda f: "\n".join(filter(None, [f[1], f[2] + f[3], f[4].strip()])), text
        )
    return text if "|" in text else _LINE_BREAK_TAG.sub("\n", text)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Indented code would swallow an indented plan, and quotes take quadratic time.
    blocks = ["fence", "heading", "hr", "lheading", "list", "table"]
    return MarkdownIt("zero").enable(blocks).disable(["inline", "text_join"])


Lines = dict[int, Line]


def _fence(lines: Lines, span: range, token: "Token", _: "Token | None") -> None:
    code = dedent(token.content).removesuffix("\n").split("\n") if token.content else []
    for number, text in zip(span[1:], code, strict=False):
        if number in lines:
            lines[number] = Line(text.rstrip(), 0, False, "code", is_nested=True)
    for number in span[len(code) + 1 :]:
        lines.pop(number, None)
    if lines[span[0]].text.startswith(token.markup) and len(token.info.split()) <= 1:
        del lines[span[0]]


def _heading(lines: Lines, span: range, token: "Token", inner: "Token | None") -> None:
    line, is_underlined = lines.get(span[0]), len(span) > 1
    if is_underlined:
        lines.pop(span[-1], None)
    if line and inner and (len(span) == 2 or line.text.startswith("#")):
        line.text = line.text if is_underlined else line.text.lstrip("#").strip()
        line.level, line.marker = int(token.tag[1]), marker_of(line.text)


def _rule(lines: Lines, span: range, *_: object) -> None:
    if not lines[span[0]].text.strip("-*_ \t"):
        del lines[span[0]]
    for number in (span.stop, span.stop + 1):
        if number in lines:
            lines[number].follows_rule = True
            break


def _table(lines: Lines, span: range, *_: object) -> None:
    lines.pop(span[1], None)
    for number in span:
        if (line := lines.get(number)) and "|" in line.text and not line.marker:
            line.kind, line.text = "table", line.text.removeprefix("|").removesuffix("|").strip()
            line.marker = row_marker(line.text) if number > span[0] else None


def _list_item(lines: Lines, span: range, *_: object) -> None:
    """Markdown also counts a line at the margin as the item's, which a plan may not mean."""
    margin = lines[span[0]].indent if span[0] in lines else 0
    for number in span[1:]:
        if number in lines and lines[number].indent >= margin + 2:
            lines[number].is_nested = True


def _paragraph(lines: Lines, span: range, *_: object) -> None:
    """Only long lines of whole sentences are wrapped ones. Short or bare ones are a step each."""
    held = [lines[number] for number in span if number in lines]
    if held and held[-1].ends_sentence and not held[0].text[0].islower():
        for before, line in pairwise(held):
            shortest = 65 if line.text[0].isupper() else 40
            is_cut = not before.ends_sentence and not before.level
            line.is_wrapped = is_cut and len(before.text) >= shortest and not line.level


_DESCRIBERS: dict[str, Callable[..., None]] = {
    "fence": _fence,
    "heading_open": _heading,
    "hr": _rule,
    "table_open": _table,
    "list_item_open": _list_item,
    "paragraph_open": _paragraph,
}
