"""Cuts free text into steps, at the items of its main list. Each line ends up in one step."""

import re
from collections.abc import Iterator
from itertools import pairwise
from textwrap import dedent

from stepeval_local.inputs.steps.blocks import BOLD, Block, ends_sentence, read_blocks
from stepeval_local.inputs.steps.framing import Steps, listed
from stepeval_local.inputs.steps.headings import Role, names_the_procedure, role_of
from stepeval_local.inputs.steps.inline import unfolded
from stepeval_local.inputs.steps.markers import STEP, without_markers

# A plain item holds no second marker, as "1. Step 1: Mix" does, and introduces nothing.
_BARE_ITEM = re.compile(
    rf"(?m)^([0-9]+)\. (?!(?i:{STEP})[ \xa0]*+#?[0-9])([A-Za-z][^\n<|`~]*+)(?<![\s:])$"
)
Items = list[Block]

_LONGEST_LEAD_IN = 4  # The most blocks between a group's heading and its list.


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


def main_list(blocks: list[Block]) -> Items:
    outer: list[Items] = []
    for items in _lists(blocks):
        is_inner = outer and items[0].place < outer[-1][-1].place
        if not (is_inner or items[0].role == Role.PROHIBITION or _only_groups(items, blocks)):
            outer.append(items)
    main = max(outer, key=_rank, default=[])
    if not main or _is_detail(main, blocks):
        return []
    # Two equal bullet lists, as under "Morning" and "Evening", mean that neither is the main one.
    has_rival = [_rank(items) for items in outer].count(_rank(main)) > 1
    return [] if has_rival and not main[0].marker.is_ordered else main


def _lists(blocks: list[Block]) -> list[Items]:
    found: list[Items] = []
    # This is keyed by kind as well as style, because one item may be bold among plain ones.
    latest: dict[object, Items] = {}
    for item in (block for block in blocks if block.marker):
        items = latest.get(item.marker.style) or latest.get(item.marker.kind)
        if not items or not _continues_list(items[-1], item):
            items = latest[item.marker.style] = latest[item.marker.kind] = []
            found.append(items)
        items.append(item)
    return [items for items in found if len(items) > 1 or _may_stand_alone(items[0])]


def _continues_list(last: Block, item: Block) -> bool:
    if not item.marker.is_ordered:
        return item.place <= last.place + 2 and not item.label
    if item.marker.number != 1 or last.marker.number == 0:
        return True
    # Markdown lets every item be "1.".
    return last.marker.number == 1 and last.marker.style == item.marker.style and not item.label


def _may_stand_alone(item: Block) -> bool:
    return item.marker.kind in ("bullet", "number", "step") and item.marker.number in (None, 1, 2)


def _only_groups(items: Items, blocks: list[Block]) -> bool:
    """Whether the items only head the real steps, as "3. Procedure" or "Day 2" does."""
    groups = 0
    for start, end in pairwise([*(item.place for item in items), len(blocks)]):
        item, body = blocks[start], blocks[start + 1 : min(end, start + 1 + _LONGEST_LEAD_IN)]
        held = next((block.marker for block in body if block.marker.is_ordered), None)
        if not held or item.marker.kind == "step":
            continue
        is_outline = held.family.endswith(f"{item.marker.number}.")
        if names_the_procedure(item.text) or (is_outline and item.level <= BOLD):
            return True
        groups += is_outline or item.marker.kind in ("series", "letter")
    return 2 * groups > len(items)


def _rank(items: Items) -> tuple[int, ...]:
    role = _role(items)
    return role >= Role.NONE, _are_sections(items), role, items[0].marker.is_ordered


def _is_detail(items: Items, blocks: list[Block]) -> bool:
    """Whether the best-ranked list covers only one part of a longer text."""
    first, role = items[0], _role(items)
    if _are_sections(items) or names_the_procedure(first.label):
        return False
    outside = blocks[: first.place] + blocks[items[-1].place + 1 :]
    other_sections = {each.place for each in outside if _is_plain_heading(each)}
    other_content = [each for each in outside if each.role >= Role.NONE and not each.is_label]

    if first.marker.is_ordered and role >= Role.NONE:
        is_in_one_of_many_sections = len(other_sections) > 2 and first.section in other_sections
        unnumbered = sum(not each.marker.is_ordered for each in other_content)
        numbered = len(items) + len(other_content) - unnumbered
        return is_in_one_of_many_sections and unnumbered > numbered

    if len(other_sections) > 1:
        return True
    # Bare phrases under a later label may be supplies, or what "These break the pump:" warns of.
    are_phrases = first.label and first.place > 1 and not ends_sentence(first.text)
    may_not_be_steps = role < Role.NONE or (role == Role.NONE and are_phrases)
    if may_not_be_steps:
        return bool(other_content)
    return len(other_content) > len(items)


def _is_plain_heading(block: Block) -> bool:
    return block.level <= BOLD and role_of(block.text) == Role.NONE


def _role(items: Items) -> Role:
    """Return the list's role. It may start under "Safety first" and go on under other headings."""
    return items[0].role if _are_sections(items) else max(item.role for item in items)


def _are_sections(items: Items) -> bool:
    return len(items) > 1 and (items[0].marker.kind == "step" or items[0].level <= BOLD)
