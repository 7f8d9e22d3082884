"""Free text as steps. It only chooses where to cut, so each line ends up in one step."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from textwrap import dedent

from stepeval_local.datasets.steps.blocks import BOLD, Block, read_blocks
from stepeval_local.datasets.steps.framing import Steps, listed
from stepeval_local.datasets.steps.headings import Role, role_of
from stepeval_local.datasets.steps.inline import unfolded
from stepeval_local.datasets.steps.lists import Items, action_lists
from stepeval_local.datasets.steps.markers import are_signs, unnumbered


def outline(text: str) -> Steps:
    rows = unfolded(dedent(text)).split("\n")
    lists = action_lists(blocks := read_blocks(rows))
    cuts = sorted(set(_cuts(lists, blocks) if lists else _passages(blocks, is_whole=True)))
    rules = []
    for items in lists:
        if items[0].marker.kind == "row":  # The dashes only mark the rows as a list.
            rules.append(rows[rule := items[0].row - 1].strip())
            rows[rule - 1 : rule + 1] = ["", rows[rule - 1]]
        else:
            _take_markers_off(items, cuts, rows)
    steps = [_as_step(rows[start:end]) for start, end in pairwise([*cuts, len(rows)])]
    return Steps(steps, listed("markup", *rules), bool(lists))


def _as_step(rows: list[str]) -> str:
    """A step is indented if one of its lines could pass for the next step in the prompt."""
    step = "\n".join(rows).strip()
    return re.sub(r"\n(?!\n)", "\n   ", step) if re.search(r"\n[0-9]+\.\s", step) else step


def _cuts(lists: list[Items], blocks: list[Block]) -> Iterator[int]:
    """The rows at which steps begin. What precedes the main list opens step 1."""
    yield 0
    if (first := lists[0][0]).marker.number == 2 and first.index and not blocks[0].is_label:
        yield first.row  # A prompt that ends in "1." gets a reply whose first step has no number.
    for items, following in zip_longest(lists, lists[1:]):
        yield from (_opening(*pair, blocks).row for pair in pairwise(items))
        stop = _opening(items[-1], following[0], blocks).index if following else len(blocks)
        yield from _passages(blocks[_end_of_list(items, blocks, stop) : stop], is_whole=False)
        yield from (block.row for block in blocks[stop : stop + 1])


def _opening(previous: Block, item: Block, blocks: list[Block]) -> Block:
    """Where an item's step begins: at the heading above it, if that is not the last item's."""
    level = min(previous.level or BOLD, BOLD - 1)
    between = blocks[previous.index + 1 : item.index]
    begin = max((block.index for block in between if 0 < block.level <= level), default=item.index)
    while begin > previous.index + 1 and blocks[begin - 1].is_label:
        begin -= 1
    return blocks[begin]


def _end_of_list(items: Items, blocks: list[Block], stop: int) -> int:
    """The last item may have as many loose paragraphs as an earlier one."""

    def is_loose(block: Block) -> bool:
        before = blocks[block.index - 1]
        is_announced = before.is_label or before.ending.endswith(":")
        if is_announced or (before.marker and not before.marker.rest):
            return False
        if block.marker:
            return block.follows_blank and block.marker.number == 1
        return block.follows_blank or (block.text[0].isupper() and before.ends_sentence)

    bodies = (blocks[item.index + 1 : following.index] for item, following in pairwise(items))
    allowed = max((sum(map(is_loose, body)) for body in bodies), default=0)
    for block in blocks[items[-1].index + 1 : stop]:
        allowed -= is_loose(block)
        is_aside = block.is_label and is_loose(block) and role_of(block.text) < Role.NONE
        if allowed < 0 or is_aside or 0 < block.level <= (items[0].level or BOLD):
            return block.index
    return stop


def _passages(blocks: list[Block], is_whole: bool) -> Iterator[int]:
    """Cuts in text outside the lists of actions, which keep each heading with what it heads."""
    has_sections = not is_whole or sum(block.level > 0 for block in blocks) > 1
    heading: Block | None = None  # One that holds the blocks after it together.
    role = Role.NONE
    for before, block in zip([None, *blocks], blocks, strict=False):
        if not before or _begins_passage(block, before, heading, role):
            yield block.row
            heading = None
        if (block.is_label or block.level) and not (heading and (heading.level or role)):
            role = role_of(block.text)
            is_section = has_sections and block.level > 0 and role == Role.NONE
            heading = block if is_section or role < Role.NONE else None


def _begins_passage(block: Block, before: Block, heading: Block | None, role: Role) -> bool:
    if heading and 0 < block.level <= heading.level and not before.is_label:
        return True
    if before.is_label or (heading and heading.level and role == Role.PROHIBITION):
        return False
    if 0 < block.level < BOLD or not heading:
        return block.level > 0 or block.marker.kind in ("", "series")
    follows_list = bool(before.marker) and not block.marker
    if heading.level:
        return role == Role.ASIDE and follows_list and block.follows_blank and not block.is_label
    return follows_list or block.is_label or (block.follows_blank and not block.marker)


def _take_markers_off(items: Items, cuts: list[int], rows: list[str]) -> None:
    """A bullet comes off, and so does a number that equals its step's position."""
    is_all_ones = all(item.marker.number == 1 for item in items)  # Markdown shows 1, 2, 3.
    for count, item in enumerate([] if are_signs([item.text for item in items]) else items, 1):
        position = bisect(cuts, item.row)
        if (count if is_all_ones else item.marker.number) in (None, position):
            rows[item.row] = rows[item.row].replace(
                item.text, unnumbered(item.marker.rest, position)
            )
