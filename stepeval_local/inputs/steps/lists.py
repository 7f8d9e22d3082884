"""Finds the lists in a text, and chooses the main one."""

from itertools import pairwise

from stepeval_local.inputs.steps.blocks import BOLD, Block, ends_sentence
from stepeval_local.inputs.steps.headings import Role, names_the_procedure, role_of

Items = list[Block]

_LONGEST_LEAD_IN = 4  # The most blocks between a group's heading and its list.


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
