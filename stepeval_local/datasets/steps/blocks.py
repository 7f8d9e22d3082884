"""A text as headings, items and paragraphs, each with the code and nested lines that follow it.

A CommonMark parser would misread models, which indent lists at will and write on after a fence.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from stepeval_local.datasets.steps.headings import Role, names_the_procedure, role_of
from stepeval_local.datasets.steps.markers import Marker, marker_of

BOLD = 7  # The level of a line in bold, below Markdown's six.
_HEADING = re.compile(r"(#{1,6})\s|(?:[^\w\x00-\x7f\u2022]{1,4} ?)?(\*\*|__)(?:(?!\2).)++\2:?$")
_RULE = re.compile(r"([-*_=])(?: ?\1){2,}+")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_FENCE = re.compile(r"^(?:(?:[0-9]++\.|[-*]) ++)?(```++|~~~++)([a-zA-Z]?)[^`]*+$|```$")


@dataclass(slots=True, eq=False)
class Block:
    index: int
    row: int
    text: str  # Its first line.
    ending: str  # Its last line.
    indent: int
    follows_blank: bool
    marker: Marker
    level: int  # If it is a heading.
    is_label: bool  # It only announces what follows, as a heading or a colon does.
    label: "Block | None" = None  # The block before it, if that is one.
    role: Role = Role.NONE  # What the headings above it say.

    @property
    def ends_sentence(self) -> bool:
        return self.ending.rstrip("*_)\"'").endswith(tuple(".!?:\u3002\uff01\uff1a"))


def read_blocks(rows: list[str]) -> list[Block]:
    blocks: list[Block] = []
    fences, end_of_code = _fences(rows), -1
    for row, raw in enumerate(rows):
        if row > end_of_code and raw.strip():
            line, end_of_code = _line(rows, row, len(blocks)), fences.get(row, -1)
            if not blocks or not _absorbs(blocks[-1], line, is_code=row in fences):
                blocks.append(line)
    headings: dict[int, Role] = {}  # Those in force, by level. A label holds for one list.
    for block, following in pairwise(blocks):
        block.is_label |= _is_bare_heading(block, following)
        following.label = block if block.is_label else None
        if block.level or (block.is_label and not _TABLE_RULE.fullmatch(block.ending)):
            level = block.level or BOLD + 1
            headings = {above: role for above, role in headings.items() if above < level}
            headings[level] = role_of(block.text)
        elif not block.marker and not block.is_label:
            headings = {level: role for level, role in headings.items() if level < BOLD}
        roles = [Role.NONE, *filter(None, headings.values())]
        following.role = Role.PROHIBITION if Role.PROHIBITION in roles else roles[-1]
    return blocks


def _line(rows: list[str], row: int, index: int) -> Block:
    raw, text = rows[row], rows[row].strip()
    indent, marker = len(raw[: raw.index(text[0])].expandtabs(4)), marker_of(text)
    heading = _HEADING.match(text) if indent < 4 else None
    level = (len(heading[1] or "") or BOLD) if heading else 0
    announces = text.rstrip("*_").endswith((":", "\uff1a")) and not marker
    is_label = level > 0 or announces or names_the_procedure(text)
    follows_blank = row == 0 or not rows[row - 1].strip()
    return Block(index, row, text, text, indent, follows_blank, marker, level, is_label)


def _fences(rows: list[str]) -> dict[int, int]:
    """The last row of each fence, by its first. One that is never closed is ordinary text."""
    fences, opened, opening = {}, 0, ""
    for row, raw in enumerate(rows):
        if (fence := _FENCE.search(raw.strip())) and (fence[1] or "```").startswith(opening):
            if opening and not fence[2]:
                fences[opened], opening = row, ""
            elif fence[1]:
                opened, opening = row, fence[1]
    return fences


def _absorbs(last: Block, line: Block, is_code: bool) -> bool:
    """Make a line part of the block before it, if it belongs there."""
    is_second_line = last.row == line.row - 1
    is_in_table = last.marker.kind == "row" or (
        last.is_label and _TABLE_RULE.fullmatch(last.ending)
    )
    if is_in_table and "|" in line.text and not line.follows_blank and not is_code:
        line.marker, line.level, line.is_label = Marker("row", None, line.text), 0, False
        return False
    if is_second_line and "|" in last.text and _TABLE_RULE.fullmatch(line.text):
        last.marker, last.is_label, last.ending = Marker(), True, line.text
    elif _RULE.fullmatch(line.text):
        if is_second_line and last.follows_blank and not (last.ends_sentence or last.marker):
            last.level, last.is_label = last.level or (1 if line.text[0] == "=" else 2), True
    elif (is_code and not line.marker) or _is_nested(line, last) or _is_wrapped(line, last):
        last.is_label, last.ending = False, line.text
    else:
        return False
    return True


def _is_nested(line: Block, last: Block) -> bool:
    if line.indent < last.indent + 2:
        return False
    has_more_lines = last.ending != last.text
    if line.marker and (last.is_label or last.marker.kind in ("", "series")):
        is_in_code_or_table = line.indent >= 4 or "|" in last.ending
        return has_more_lines and is_in_code_or_table and not last.is_label
    # An item that counts on is no sub-item: the one before it has lost its indent.
    counts_on = last.marker.kind == line.marker.kind and last.marker.number == 1
    return has_more_lines or not (counts_on and line.marker.number == 2)


def _is_wrapped(line: Block, last: Block) -> bool:
    """Only long lines of sentences are wrapped ones. Short or bare ones are a step each."""
    if line.marker or line.level or line.follows_blank or last.level or last.ends_sentence:
        return False
    goes_on = line.text[0].islower() or (len(last.ending) >= 65 and line.ends_sentence)
    return goes_on and len(last.ending) >= 40 and not last.text[0].islower()


def _is_bare_heading(block: Block, following: Block) -> bool:
    """Whether it is a few words over a list, such as "Ingredients" or "Day 2"."""
    is_bare = block.ending == block.text and not block.ends_sentence and len(block.text) < 60
    if not is_bare or not following.marker or block.text[0].islower():
        return False
    if block.marker:
        return block.marker.kind == "series" != following.marker.kind
    is_apart = following.marker.kind == "bullet" and block.follows_blank
    return is_apart or following.marker.number == 1
