"""The lists in a text, and which of them is the procedure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from stepeval_local.datasets.steps.headings import Role, role_of
from stepeval_local.datasets.steps.lines import BOLD, Line

_MOST_SKIPPED = 10  # A wrapped line can start with "350. Cool", which is near no other number.


@dataclass(eq=False)
class Listing:
    first: Line
    role: Role  # Of its heading.
    has_heading: bool
    starts: list[int] = field(default_factory=list)  # The line of each item.
    numbers: list[int] = field(default_factory=list)

    @property
    def heads_sections(self) -> bool:
        """Whether its items are headings, as "Step 1" and "### 1." are, over what follows them."""
        return bool(self.numbers) and _style(self.first) not in (("number", 0), ("row", 0))


def main_list(lines: Sequence[Line]) -> Listing | None:
    lists = _outermost(_lists(lines))
    likely = [each for each in lists if each.role >= Role.NONE or _style(each.first)[0] == "step"]
    if best := max(likely, key=lambda each: _likeness(each, lines), default=None):
        is_sure = best.numbers or best.role == Role.PROCEDURE
        if is_sure or (len(likely) == 1 and not _is_detail(best, lines)):
            return best
    aside = max((each for each in lists if each.numbers), key=lambda e: e.role, default=None)
    return aside if aside and _is_whole_text(aside, lines) else None


def _lists(lines: Sequence[Line]) -> list[Listing]:
    found: list[Listing] = []
    latest: dict[object, Listing] = {}
    awaiting: dict[tuple[object, int], list[Listing]] = defaultdict(list)
    headings: dict[int, Role] = {}  # Those in force, by level.
    last_label = last_item = -1
    for index, line in enumerate(lines):
        if line.is_label:
            last_label = index
            if 0 < line.level < BOLD:
                headings = {level: role for level, role in headings.items() if level < line.level}
                headings[line.level] = role_of(line.text)
        if not line.marker:
            continue
        style, number = _style(line), line.marker.number
        owner = latest.get(style)
        if number is not None and not owner and found and found[-1].numbers[-1:] == [number - 1]:
            owner = found[-1]  # The writer changed the marker's style.
        # A nested list begins again. One that counts on has only lost its first indent.
        counts_on = owner and number and owner.numbers[-1:] == [number - 1]
        is_inner = line.is_nested or (owner and line.indent >= owner.first.indent + 2)
        follows_item, last_item = owner and owner.starts[-1] == last_item, index
        if is_inner and not (counts_on and follows_item) and not lines[index - 1].is_label:
            continue
        if number is not None and awaiting[style, number]:
            owner = awaiting[style, number].pop()
        elif not owner or not _goes_on(owner, lines, index, last_label):
            if number and number > 2 and index and not line.follows_blank:
                continue
            owner = Listing(line, *_heading_over(lines, index, headings))
            found.append(owner)
        latest[style] = owner
        owner.starts.append(index)
        if number is not None:
            owner.numbers.append(number)
            awaiting[style, number + 1].append(owner)
    return [each for each in found if each.starts[1:] or sum(each.numbers) <= 2]


def _style(line: Line) -> tuple[str, int]:
    assert line.marker
    style = line.marker.style
    if style == "row" and line.marker.number is None:
        return "plain row", 0
    return style, 0 if line.level == BOLD or style == "step" else line.level


def _goes_on(listing: Listing, lines: Sequence[Line], index: int, last_label: int) -> bool:
    """Whether an item with no number, or not the next one, belongs to the list before it."""
    line = lines[index]
    is_under_new_label = last_label > listing.starts[-1]
    if not line.marker or line.marker.number is None:
        return not is_under_new_label
    number, last = line.marker.number, listing.numbers[-1]
    if number <= 1 < last:
        return not is_under_new_label and not line.follows_blank and listing.starts[-1] == index - 1
    if number == last == 1:  # Markdown lets every item be "1.".
        return not (is_under_new_label and lines[index - 1].is_label)
    return abs(number - last) <= _MOST_SKIPPED


def _heading_over(
    lines: Sequence[Line], index: int, in_force: dict[int, Role]
) -> tuple[Role, bool]:
    """The nearest heading that says anything decides."""
    index -= index > 0 and lines[index - 1].kind == "table"
    roles = []
    while index and lines[index - 1].is_label:
        index -= 1
        roles.append(role_of(lines[index].text))
    nearest_first = [*roles, *reversed(in_force.values())]
    return next(filter(None, nearest_first), Role.NONE), bool(roles)


def _outermost(lists: list[Listing]) -> list[Listing]:
    """Those that lie between no other's items."""
    outer: list[Listing] = []
    for each in lists:
        if not outer or each.starts[0] > outer[-1].starts[-1]:
            outer.append(each)
    return outer


def _likeness(listing: Listing, lines: Sequence[Line]) -> tuple[object, ...]:
    """On a tie the first wins, so that "Method 2" stays whole."""
    return (
        listing.heads_sections and len(listing.starts) > 1,
        listing.role == Role.PROCEDURE and bool(listing.numbers),
        listing.role == Role.PROCEDURE and len(listing.starts) > 1,
        bool(listing.numbers) and listing.first.kind != "table",
        bool(listing.numbers),
        not _names_things(listing, lines),
    )


def _names_things(listing: Listing, lines: Sequence[Line]) -> bool:
    """In any language, supplies stand under a heading and are not sentences."""
    sentences = sum(lines[start].ends_sentence for start in listing.starts)
    return listing.has_heading and 2 * sentences < len(listing.starts)


def _is_detail(listing: Listing, lines: Sequence[Line]) -> bool:
    """Whether a list with no numbers only details one part of a longer text."""
    first, after = listing.starts[0], listing.starts[-1] + 1
    sections = sum(0 < line.level < BOLD and role_of(line.text) == Role.NONE for line in lines)
    paragraphs = sum(_is_plain(line) and not line.is_label for line in lines[:first])
    # In "Mix\n- flour\n- sugar\nBake", the plain lines are the steps.
    is_among_lines = (
        first > 0
        and not listing.first.follows_blank
        and any(_is_plain(line) and not line.follows_blank for line in lines[after : after + 1])
    )
    return sections > 1 or paragraphs > 2 or is_among_lines


def _is_plain(line: Line) -> bool:
    return line.kind == "prose" and not (line.marker or line.is_nested or line.is_wrapped)


def _is_whole_text(listing: Listing, lines: Sequence[Line]) -> bool:
    """Numbered "tips" or "troubleshooting" with little else beside them are the procedure."""
    first, after = listing.starts[0], listing.starts[-1] + 1
    if listing.role == Role.MISTAKES:
        return False
    if listing.role == Role.SUPPLIES and _names_things(listing, lines) and lines[after:]:
        return False
    paragraphs = sum(_is_plain(line) and not line.is_label for line in lines[:first])
    inside = sum(len(line.text) for line in lines[first:after])
    return not paragraphs or (paragraphs == 1 and inside > 4 * len(lines[0].text))
