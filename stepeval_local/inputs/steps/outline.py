"""Splits free text into steps. It only chooses where to cut, so every line is in one step."""

import re
from collections.abc import Iterator
from itertools import pairwise
from textwrap import dedent

from stepeval_local.inputs.steps.blocks import BOLD, Block, read_blocks
from stepeval_local.inputs.steps.framing import Steps, listed
from stepeval_local.inputs.steps.headings import Role, role_of
from stepeval_local.inputs.steps.inline import unfolded
from stepeval_local.inputs.steps.lists import Items, main_list
from stepeval_local.inputs.steps.markers import without_markers

# An item with no digit near its start cannot have a second marker, as "1. Step 1: Mix" has.
_BARE_ITEM = re.compile(r"(?m)^([0-9]+)\. ([A-Za-z][^0-9\n<]{8}[^\n<|`~]*+)(?<!\s)$")


def outline(text: str) -> Steps:
    bare, lines = dict(_BARE_ITEM.findall(text)), text.count("\n") + 1
    if len(bare) == lines > 1 and [*bare] == [*map(str, range(1, lines + 1))]:
        return Steps([*bare.values()])  # A fast path for a plain numbered list.
    rows = unfolded(dedent(text)).split("\n")
    blocks = read_blocks(rows)
    if not (items := main_list(blocks)):
        return Steps(_slices(rows, [*_passages(blocks)]), is_listed=False)
    # A prompt that ends in "1." gets a reply whose first step has no number.
    if items[0].marker.number == 2 and items[0].place > 0 and not items[0].label:
        items = [blocks[0], *items]
    cuts = [0, *(_opening(item, previous, blocks).row for previous, item in pairwise(items))]
    cuts += _passages(blocks[_end_of_list(items, blocks) :], items[-1])
    if items[0].marker.kind == "row":
        dashes = rows.pop(items[0].row - 1)  # They only mark a table's rows as a list.
        cuts = [0, *(cut - 1 for cut in cuts[1:])]
        return Steps(_slices(rows, cuts), listed("markup", dashes.strip()))
    for item, rest in zip(items, without_markers([item.text for item in items]), strict=True):
        rows[item.row] = rows[item.row].replace(item.text, rest)
    return Steps(_slices(rows, cuts))


def _slices(rows: list[str], cuts: list[int]) -> list[str]:
    """Cut the rows into steps. Indent a step's later lines if one looks like a numbered step."""
    steps = ("\n".join(rows[start:end]).strip() for start, end in pairwise([*cuts, len(rows)]))
    return [
        re.sub(r"\n(?!\n)", "\n   ", step) if re.search(r"\n[0-9]+\.\s", step) else step
        for step in steps
    ]


def _opening(item: Block, previous: Block, blocks: list[Block]) -> Block:
    """Return the block where an item's step begins: a heading or label above it, or the item."""
    if item.section and item.section > previous.place and blocks[item.section].level < BOLD:
        item = blocks[item.section]
    while item.label and item.place > previous.place + 1:
        item = blocks[item.place - 1]
    return item


def _end_of_list(items: Items, blocks: list[Block]) -> int:
    """Return where the list ends. Its last item may have as many paragraphs as an earlier one."""
    bodies = (blocks[item.place + 1 : following.place] for item, following in pairwise(items))
    allowed = max((sum(map(_is_loose, body)) for body in bodies), default=0)
    last = items[-1]
    for block in blocks[last.place + 1 :]:
        allowed -= _is_loose(block)
        is_aside = block.is_label and role_of(block.text) < Role.NONE
        if allowed < 0 or is_aside or block.level <= min(last.level, BOLD):
            return block.place
        if _are_alike(block, last):
            return _opening(block, last, blocks).place
    return len(blocks)


def _is_loose(block: Block) -> bool:
    return not (block.marker or block.label or block.text[0].islower())


def _passages(blocks: list[Block], main: Block | None = None) -> Iterator[int]:
    """Yield the cuts in text outside the main list, keeping each heading with the text under it."""
    headings = [block for block in blocks if block.level <= BOLD]
    has_sections = main or len(headings) > 1
    whole_sections = {each.place for each in headings if has_sections and not role_of(each.text)}
    if blocks:
        yield blocks[0].row
    for before, block in pairwise(blocks):
        # A later list may matter as much as the main one: a sauce's steps after the dough's.
        carries_on = main and _are_alike(block, main) and block.role >= max(main.role, Role.NONE)
        if carries_on:
            whole_sections -= {block.section}
        if block.label or block.role == Role.PROHIBITION:
            continue
        is_free = block.section not in whole_sections and _stands_apart(block, before)
        if block.level < BOLD or carries_on or is_free:
            yield block.row


def _stands_apart(block: Block, before: Block) -> bool:
    if block.marker.kind not in ("", "series"):
        return block.level == BOLD
    # Tips and supplies stay whole, up to the remarks after their list.
    return block.role >= Role.NONE or (bool(before.marker) and not block.is_label)


def _are_alike(block: Block, item: Block) -> bool:
    is_same_kind = (block.marker.kind, block.level) == (item.marker.kind, item.level)
    return is_same_kind and item.marker.is_ordered
