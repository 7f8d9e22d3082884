"""Free text as steps. It only chooses where to cut, so each line ends up in one step."""

import re
from collections.abc import Iterator
from itertools import pairwise
from textwrap import dedent

from stepeval_local.datasets.steps.blocks import BOLD, Block, read_blocks
from stepeval_local.datasets.steps.framing import Steps, listed
from stepeval_local.datasets.steps.headings import Role, role_of
from stepeval_local.datasets.steps.inline import unfolded
from stepeval_local.datasets.steps.lists import Items, main_list
from stepeval_local.datasets.steps.markers import are_signs, unnumbered

# With no digit near its start, an item holds no second marker, as "1. Step 1: Mix" does.
_BARE_ITEM = re.compile(r"(?m)^([0-9]+)\. ([A-Za-z][^0-9\n<]{8}[^\n<|`~]*+)(?<!\s)$")


def outline(text: str) -> Steps:
    bare, lines = dict(_BARE_ITEM.findall(text)), text.count("\n") + 1
    if len(bare) == lines > 1 and [*bare] == [*map(str, range(1, lines + 1))]:
        return Steps([*bare.values()])  # A shortcut for what most cells of a dataset hold.
    rows = unfolded(dedent(text)).split("\n")
    items = main_list(blocks := read_blocks(rows))
    if not items:
        return Steps(_slices(rows, [*_passages(blocks)]), (), False)
    # A prompt that ends in "1." gets a reply whose first step has no number.
    follows_first = items[0].marker.number == 2 and items[0].index > 0 and not items[0].label
    cuts = [0, items[0].row] if follows_first else [0]
    cuts += [_opening(*pair, blocks).row for pair in pairwise(items)]
    cuts += _passages(blocks[_end_of_list(items, blocks) :], items[0])
    if items[0].marker.kind != "row":
        _take_markers_off(items, rows, start=1 + follows_first)
        return Steps(_slices(rows, cuts))
    row = items[0].row  # The dashes above it only mark the rows as a list.
    dashes, rows[row - 1], rows[row] = rows[row - 1], rows[row], ""
    return Steps(_slices(rows, cuts), listed("markup", dashes.strip()))


def _slices(rows: list[str], cuts: list[int]) -> list[str]:
    """A step is indented if one of its lines could pass for the next step in the prompt."""
    steps = ("\n".join(rows[start:end]).strip() for start, end in pairwise([*cuts, len(rows)]))
    return [
        re.sub(r"\n(?!\n)", "\n   ", step) if re.search(r"\n[0-9]+\.\s", step) else step
        for step in steps
    ]


def _opening(previous: Block, item: Block, blocks: list[Block]) -> Block:
    """Where an item's step begins: at the heading above it, if that is not the last item's."""
    level = min(previous.level or BOLD, BOLD - 1)
    between = blocks[previous.index + 1 : item.index]
    opening = next((block for block in reversed(between) if 0 < block.level <= level), item)
    while opening.label and opening.label is not previous:
        opening = opening.label
    return opening


def _end_of_list(items: Items, blocks: list[Block]) -> int:
    """The last item may have as many loose paragraphs as an earlier one."""

    def is_loose(block: Block) -> bool:
        before = blocks[block.index - 1]
        if block.label or before.ending.endswith(":") or (before.marker and not before.marker.rest):
            return False
        if block.marker:
            is_alike = block.marker.kind == items[0].marker.kind
            return block.marker.number == 1 and (is_alike or block.follows_blank)
        return block.follows_blank or (block.text[0].isupper() and before.ends_sentence)

    bodies = (blocks[item.index + 1 : following.index] for item, following in pairwise(items))
    allowed = max((sum(map(is_loose, body)) for body in bodies), default=0)
    for block in blocks[items[-1].index + 1 :]:
        allowed -= is_loose(block)
        is_aside = block.is_label and is_loose(block) and role_of(block.text) < Role.NONE
        if allowed < 0 or is_aside or 0 < block.level <= (items[0].level or BOLD):
            return block.index
    return len(blocks)


def _passages(blocks: list[Block], main: Block | None = None) -> Iterator[int]:
    """Cuts in text outside the main list, which keep each heading with what it heads."""
    has_sections = bool(main) or sum(block.level > 0 for block in blocks) > 1
    heading: Block | None = None  # One that holds the blocks after it together.
    role = Role.NONE
    for before, block in zip([None, *blocks], blocks, strict=False):
        if not before or _carries_on(main, block) or _begins_passage(block, before, heading, role):
            yield block.row
            heading = None
        if (block.is_label or block.level) and not (heading and (heading.level or role)):
            role = role_of(block.text)
            is_section = has_sections and block.level > 0 and role == Role.NONE
            heading = block if is_section or role < Role.NONE else None


def _begins_passage(block: Block, before: Block, heading: Block | None, role: Role) -> bool:
    if block.label:
        return False
    if not heading:
        return block.level > 0 or block.marker.kind in ("", "series")
    holds_subsections = role == Role.PROHIBITION and heading.level > 0
    if 0 < block.level <= heading.level or (0 < block.level < BOLD and not holds_subsections):
        return True
    follows_list = bool(before.marker) and not block.marker
    if heading.level and (heading.level, role) != (BOLD, Role.ASIDE):
        return role == Role.ASIDE and follows_list and block.follows_blank and not block.is_label
    return follows_list or block.is_label or (block.follows_blank and not block.marker)


def _carries_on(main: Block | None, item: Block) -> bool:
    """Whether a later item is the main list's equal, as the sauce's steps are the dough's."""
    if not main or item.label or (item.marker.kind, item.level) != (main.marker.kind, main.level):
        return False
    least = Role.NONE if item.marker.kind == "outline" else max(main.role, Role.NONE)
    return item.marker.is_ordered and item.role >= least


def _take_markers_off(items: Items, rows: list[str], start: int) -> None:
    """A bullet comes off, and so does a number that equals its step's position."""
    is_all_ones = all(item.marker.number == 1 for item in items)  # Markdown shows 1, 2, 3.
    if are_signs([item.text for item in items]):
        return
    for position, item in enumerate(items, start):
        if is_all_ones or item.marker.number in (None, position):
            rest = unnumbered(item.marker.rest, position)
            rows[item.row] = rows[item.row].replace(item.text, rest)
