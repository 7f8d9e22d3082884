"""Splits text into headings, items and paragraphs, each with its code and nested lines.

A CommonMark parser would misread models, which indent unevenly and add text after a code fence.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from stepeval_local.inputs.steps.headings import Role, names_the_procedure, role_of, role_under
from stepeval_local.inputs.steps.markers import Marker, marker_of

# Markdown's headings are levels 1 to 6. Then come a bold line, a label such as "Tips:", and text.
BOLD, LABEL, TEXT = 7, 8, 9
_HEADING = re.compile(r"(#{1,6})\s|(?:[^\w\x00-\x7f\u2022]{1,4} ?)?(\*\*|__)(?:(?!\2).)++\2:?$")
_BLANK_OR_RULE = re.compile(r"[-*_=|: \t]*")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_FENCE = re.compile(r"^(?:(?:[0-9]++\.|[-*]) ++)?(```++|~~~++)([a-zA-Z]?)[^`]*+$|```$")


class Block(NamedTuple):
    place: int  # Its index among the blocks.
    row: int  # The index of its first line.
    text: str  # Its first line.
    marker: Marker
    level: int
    is_label: bool  # It only introduces what follows.
    label: str  # The text of the label just above it, if there is one.
    section: int | None  # The place of the nearest heading above it.
    role: Role  # The role that the headings and labels above it give it.


def read_blocks(rows: list[str]) -> list[Block]:
    blocks: list[Block] = []
    headings: list[Block] = []  # The headings that apply here, outermost first.
    lines = [*(row.strip() for row in rows), ""]
    for place, (row, end) in enumerate(pairwise([*_first_rows(rows), len(rows)])):
        text, above, below = lines[row], lines[row - 1], lines[row + 1]
        marker, following = marker_of(text), marker_of(lines[end])
        level = _level(text, below, following)
        if _is_table_row(text, above, blocks):
            marker, level = Marker("row", None, text), TEXT
        is_heading = level < TEXT
        is_lead_in = marker.is_ordered and text.endswith(":") and not following
        is_table_header = bool(_TABLE_RULE.fullmatch(below))
        introduces = is_heading or is_lead_in or is_table_header
        is_label = introduces and _has_no_text(lines[row + 1 : end])
        label = blocks[-1].text if blocks and blocks[-1].is_label else ""

        is_separate_paragraph = not (label or marker or above)
        if is_heading:
            headings = [each for each in headings if each.level < level]
        elif is_separate_paragraph:
            headings = [each for each in headings if _applies_after_its_list(each)]
        section = max((each.place for each in headings if each.level <= BOLD), default=None)
        role = role_under([*(each.text for each in headings), label if marker else ""])
        blocks.append(Block(place, row, text, marker, level, is_label, label, section, role))
        if is_heading:
            headings.append(blocks[-1])
    return blocks


def ends_sentence(line: str) -> bool:
    return line.rstrip("*_)\"' ").endswith(tuple(".!?:\u3002\uff01\uff1a"))


def _is_table_row(text: str, above: str, earlier: list[Block]) -> bool:
    follows_header = bool(_TABLE_RULE.fullmatch(above))
    follows_row = bool(above) and earlier[-1].marker.kind == "row"
    return (follows_header or follows_row) and "|" in text


def _has_no_text(lines: list[str]) -> bool:
    return all(map(_BLANK_OR_RULE.fullmatch, lines))


def _first_rows(rows: list[str]) -> list[int]:
    """Return the first row of each block. Code, nested and wrapped lines join the one above."""
    firsts: list[int] = []
    code = _rows_of_code(rows)
    outer, outer_indent, last_indent = Marker(), 0, 0
    for row, line in enumerate(rows):
        text, indent = line.strip(), len(line.removesuffix(line.lstrip()).expandtabs(4))
        if not text or (firsts and _BLANK_OR_RULE.fullmatch(text)):
            continue
        marker = marker_of(text)
        # A list may be indented under its heading, and its first item may have lost its indent.
        may_nest = outer.kind not in ("", "series") and (outer.number, marker.number) != (1, 2)
        is_nested = indent >= outer_indent + 2 and (
            not marker or may_nest or last_indent > outer_indent
        )
        is_wrapped = firsts and not marker and _is_wrapped(text, rows[row - 1], rows[firsts[-1]])
        if not firsts or not (row in code or is_nested or is_wrapped):
            firsts.append(row)
            outer, outer_indent = marker, indent
        last_indent = indent
    return firsts


def _rows_of_code(rows: list[str]) -> set[int]:
    """Return the rows in code fences, except unclosed ones and a list item that opens a fence."""
    code: set[int] = set()
    first, opening = 0, ""
    for row, line in enumerate(map(str.strip, rows)):
        if (fence := _FENCE.search(line)) and (fence[1] or "```").startswith(opening):
            if opening and not fence[2]:
                code.update(range(first, row + 1))
                opening = ""
            elif fence[1]:
                first, opening = (row + 1 if marker_of(line) else row), fence[1]
    return code


def _is_wrapped(text: str, above: str, first: str) -> bool:
    """Whether a line continues the one above, which must be a long, unfinished sentence."""
    if len(above) < 40 or ends_sentence(above) or above.startswith("#") or first[0].islower():
        return False
    return text[0].islower() or (text[0].isalpha() and len(above) >= 65 and ends_sentence(text))


def _level(text: str, below: str, following: Marker) -> int:
    marker = marker_of(text)
    if heading := _HEADING.match(text):
        return len(heading[1]) if heading[1] else BOLD
    if text.rstrip("*_").endswith((":", "\uff1a")) and not marker:
        return LABEL
    if ends_sentence(text) or len(text) >= 60:
        return TEXT
    if below.startswith(("===", "---")) and "|" not in below and not marker:
        return 1 if below[0] == "=" else 2
    # A few words above a list, such as "Ingredients" or "Day 2", are its label.
    may_head = marker.kind in ("", "series", "letter") or following.kind == "outline"
    opens_list = following.kind not in ("", marker.kind) and following.number in (None, 1)
    return LABEL if (may_head and opens_list) or names_the_procedure(text) else TEXT


def _applies_after_its_list(heading: Block) -> bool:
    """Whether a heading covers the paragraphs after its list. A label or a bold "Tips" does not."""
    return heading.level < BOLD or (heading.level == BOLD and role_of(heading.text) != Role.ASIDE)
