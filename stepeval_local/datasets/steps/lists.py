"""The lists in a text, and which of them hold its actions."""

from collections import defaultdict
from itertools import pairwise

from stepeval_local.datasets.steps.blocks import BOLD, Block
from stepeval_local.datasets.steps.headings import Role, names_the_procedure, role_of

Items = list[Block]

_MOST_SKIPPED = 10  # A wrapped line can start with "350. Cool", which is near no other number.
_LONGEST_LEAD_IN = 4  # Blocks between a group's heading and its list.


def action_lists(blocks: list[Block]) -> list[Items]:
    """The main list, and the lists that carry it on under numbers of their own."""
    outer: list[Items] = []
    for items in _lists(blocks):
        if items[0].role == Role.PROHIBITION or (outer and items[0].index < outer[-1][-1].index):
            continue
        if _only_groups(items, blocks):
            for item in items:
                item.level, item.is_label = item.level or BOLD, item.ending == item.text
        else:
            outer.append(items)
    main = max(outer, key=lambda items: _rank(items, blocks), default=None)
    if not main:
        return []
    lists = [main, *(items for items in outer if _carries_on(main[0], items[0], blocks))]
    return [] if _is_detail(lists, blocks) else lists


def _lists(blocks: list[Block]) -> list[Items]:
    found: list[Items] = []
    latest: dict[object, Items] = {}
    awaiting: dict[object, list[Items]] = defaultdict(list)  # By style and next number.
    last_break = -1  # The last block that bullets cannot go on past.
    for block in blocks:
        if marker := block.marker:
            style = (marker.kind, marker.family, 0 if marker.kind == "step" else block.level % BOLD)
            if awaiting[style, marker.number]:
                latest[style] = awaiting[style, marker.number].pop()
            elif style not in latest or not _goes_on(latest[style][-1], block, last_break, blocks):
                found.append([])
                latest[style] = found[-1]
            latest[style].append(block)
            if marker.number is not None:
                awaiting[style, marker.number + 1].append(latest[style])
        if block.is_label or marker.is_ordered or (block.follows_blank and not marker):
            last_break = block.index
    return [items for items in found if len(items) > 1 or _may_stand_alone(items[0])]


def _goes_on(last: Block, item: Block, last_break: int, blocks: list[Block]) -> bool:
    """Whether an item with no number, or not the next one, belongs to the list before it."""
    if (number := item.marker.number) is None:
        return item.marker.is_ordered or last_break <= last.index
    if number <= 1:  # Markdown lets every item be "1.".
        return number == last.marker.number and not _label(item, blocks)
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


def _rank(items: Items, blocks: list[Block]) -> tuple[bool, ...]:
    first, role = items[0], _role(items)
    return (
        _are_sections(items) and (first.marker.kind == "step" or role >= Role.NONE),
        role >= Role.NONE,
        role == Role.PROCEDURE and first.marker.is_ordered,
        role == Role.PROCEDURE and len(items) > 1,
        first.marker.is_ordered,
        # In any language, supplies stand under a heading and are not sentences.
        not _label(first, blocks) or _is_in_numbered_part(first, blocks) or _has_sentences(items),
    )


def _is_detail(lists: list[Items], blocks: list[Block]) -> bool:
    """Whether the likeliest list only details one part of a longer text."""
    main, label = lists[0], _label(lists[0][0], blocks)
    if _are_sections(main) or names_the_procedure(label):
        return False
    size, role = sum(map(len, lists)), _role(main)
    outside = blocks[: main[0].index] + blocks[lists[-1][-1].index + 1 :]
    others = sum(not block.is_label and block.role >= Role.NONE for block in outside)
    if role == Role.ASIDE:  # Tips with little else beside them are the procedure.
        return others >= (size if _has_sentences(main) else 1)
    sections = sum(block.level > 0 and not role_of(block.text) for block in outside)
    if main[0].marker.is_ordered:
        is_numbered = main[0].marker.kind == "number" and role == Role.NONE
        return is_numbered and sections > 2 and others >= size
    # An unknown label may say "These break the pump:", and its bullets must not pass for steps.
    is_unknown = role == Role.NONE and label.endswith(":") and not label.startswith(("To ", "Here"))
    return sections > 1 or others > (0 if is_unknown else size)


def _carries_on(main: Block, later: Block, blocks: list[Block]) -> bool:
    """Whether a later list is the main list's equal, as the sauce's steps are the dough's."""
    is_alike = (later.marker.kind, later.level) == (main.marker.kind, main.level)
    if later.index <= main.index or not is_alike or later.role < Role.NONE:
        return False
    if not _label(later, blocks):  # After a colon, it holds an item's own sub-steps.
        return later.role >= main.role and not blocks[later.index - 1].ending.endswith(":")
    is_headed_alike = later.role >= main.role and bool(_label(main, blocks))
    return main.marker.is_ordered and (is_headed_alike or _is_in_numbered_part(later, blocks))


def _role(items: Items) -> Role:
    """A list may begin under "Safety first" and count on under other headings."""
    return max(item.role for item in (items[:1] if _are_sections(items) else items))


def _are_sections(items: Items) -> bool:
    kind, level = items[0].marker.kind, items[0].level
    return len(items) > 1 and (kind == "step" or (kind in ("number", "series") and level > 0))


def _label(item: Block, blocks: list[Block]) -> str:
    return blocks[item.index - 1].text if item.index and blocks[item.index - 1].is_label else ""


def _has_sentences(items: Items) -> bool:
    return 2 * sum(item.ends_sentence for item in items) >= len(items)


def _is_in_numbered_part(item: Block, blocks: list[Block]) -> bool:
    is_under_number = _label(item, blocks) and blocks[item.index - 1].marker.is_ordered
    return bool(is_under_number) or item.marker.kind in ("outline", "series")
