"""The lists in a text, and which of them is its main list."""

from collections import defaultdict
from itertools import pairwise

from stepeval_local.datasets.steps.blocks import BOLD, Block
from stepeval_local.datasets.steps.headings import Role, names_the_procedure, role_of

Items = list[Block]

_MOST_SKIPPED = 10  # A wrapped line can start with "350. Cool", which is near no other number.
_LONGEST_LEAD_IN = 4  # Blocks between a group's heading and its list.


def main_list(blocks: list[Block]) -> Items:
    outer: list[Items] = []
    for items in _lists(blocks):
        if items[0].role == Role.PROHIBITION or (outer and items[0].index < outer[-1][-1].index):
            continue
        if _only_groups(items, blocks):
            for item in items:
                item.level = item.level or BOLD
                if item.ending == item.text and item is not blocks[-1]:
                    item.is_label, blocks[item.index + 1].label = True, item
        else:
            outer.append(items)
    main = max(outer, key=_rank, default=[])
    if main and not main[0].marker.is_ordered and [*map(_rank, outer)].count(_rank(main)) > 1:
        return []  # Bullets under "Morning" are no likelier than those under "Evening".
    return [] if not main or _is_detail(main, blocks) else main


def _lists(blocks: list[Block]) -> list[Items]:
    found: list[Items] = []
    latest: dict[object, Items] = {}
    awaiting: dict[object, list[Items]] = defaultdict(list)  # By style and next number.
    for block in (block for block in blocks if block.marker):
        kind, number, _, family = block.marker
        style = (kind, family, 0 if kind == "step" else block.level % BOLD)
        twin = (kind, "" if family else "**", 0)  # One item may stand in bold among plain ones.
        if waiting := awaiting[style, number] or (not style[2] and awaiting[twin, number]):
            latest[style] = waiting.pop()
        elif style not in latest or not _goes_on(latest[style][-1], block):
            latest[style] = []
            found.append(latest[style])
        latest[style].append(block)
        if number is not None:
            awaiting[style, number + 1].append(latest[style])
    return [items for items in found if len(items) > 1 or _may_stand_alone(items[0])]


def _goes_on(last: Block, item: Block) -> bool:
    """Whether an item with no number, or not the next one, belongs to the list before it."""
    if (number := item.marker.number) is None:
        return item.marker.is_ordered or (item.index <= last.index + 2 and not item.label)
    if number <= 1:  # Markdown lets every item be "1.".
        return number == last.marker.number and not item.label
    return abs(number - (last.marker.number or 0)) <= _MOST_SKIPPED


def _may_stand_alone(item: Block) -> bool:
    if item.marker.kind == "bullet":
        return not item.marker.rest[:1].isdigit()  # As in "- 20 °C".
    return item.marker.kind in ("number", "step", "outline") and item.marker.number in (1, 2)


def _only_groups(items: Items, blocks: list[Block]) -> bool:
    """Whether the actions lie a level down: under "3. Procedure", in "Day 2", or at 3.1 and 3.2."""
    groups = 0
    for start, end in pairwise([*(item.index for item in items), len(blocks)]):
        item, body = blocks[start], blocks[start + 1 : min(end, start + 1 + _LONGEST_LEAD_IN)]
        held = [block.marker for block in body if block.marker.is_ordered]
        has_outline = any(each.family.endswith(f"{item.marker.number}.") for each in held)
        if held and item.marker.kind != "step":
            if names_the_procedure(item.text) or (has_outline and item.level):
                return True
            groups += has_outline or item.marker.kind in ("series", "letter")
    return 2 * groups > len(items)


def _rank(items: Items) -> tuple[bool, ...]:
    first, role = items[0], _role(items)
    return (
        _are_sections(items) and (first.marker.kind == "step" or role >= Role.NONE),
        role >= Role.NONE,
        role == Role.PROCEDURE and (first.marker.is_ordered or len(items) > 1),
        first.marker.is_ordered,
        # In any language, supplies stand under a heading and are not sentences.
        not first.label or first.label.marker.is_ordered or _are_sentences(items),
    )


def _is_detail(items: Items, blocks: list[Block]) -> bool:
    """Whether the likeliest list only details one part of a longer text."""
    first, role = items[0], _role(items)
    if _are_sections(items) or (first.label and names_the_procedure(first.label.text)):
        return False
    outside = blocks[: first.index] + blocks[items[-1].index + 1 :]
    rest = [block for block in outside if block.role >= Role.NONE and not block.level]
    sections = sum(block.level > 0 and not role_of(block.text) for block in outside)
    if first.marker.is_ordered and role >= Role.NONE:
        actions = len(items) + sum(block.marker.is_ordered for block in rest)
        prose = sum(not block.marker.is_ordered for block in rest)
        headings = [block.text for block in blocks[: first.index] if block.level]
        is_in_plain_section = bool(headings) and not role_of(headings[-1]) and sections > 2
        return first.marker.kind == "number" and is_in_plain_section and prose > actions
    # Bare phrases may be supplies, or what "These break the pump:" warns of.
    is_plain = role >= Role.NONE and (first.index <= 1 or not first.label or role > Role.NONE)
    are_actions = is_plain or _are_sentences(items) or first.text.startswith(("1", "| 1"))
    others = sum(not block.is_label for block in rest)
    return sections > 1 or others > (len(items) if are_actions else 0)


def _role(items: Items) -> Role:
    """A list may begin under "Safety first" and count on under other headings."""
    return max(item.role for item in (items[:1] if _are_sections(items) else items))


def _are_sections(items: Items) -> bool:
    kind, level = items[0].marker.kind, items[0].level
    return len(items) > 1 and (kind == "step" or (kind in ("number", "series") and level > 0))


def _are_sentences(items: Items) -> bool:
    return 2 * sum(item.ends_sentence for item in items) >= len(items)
