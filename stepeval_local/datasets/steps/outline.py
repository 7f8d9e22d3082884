"""Free text as steps. It only chooses where to cut, so each line ends up in one step."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from stepeval_local.datasets.steps.headings import Role, role_of
from stepeval_local.datasets.steps.lines import BOLD, Line, read_lines
from stepeval_local.datasets.steps.lists import Listing, main_list
from stepeval_local.datasets.steps.markers import one_step_a_line, unnumbered

Lines = Sequence[Line]

NEW_LINE = "\n   "  # Indented, so that no line of a step can pass for the next step.
_BARE_ITEM = re.compile(r"([0-9]+)\. ([^\W\d][^<|`~]*[^\s<|`~])")


def outline(text: str) -> tuple[list[str], bool]:
    """The steps, and whether a numbered or bulleted list gave them."""
    if steps := _bare_list(text):
        return steps, True
    lines = read_lines(text)
    main = main_list(lines)
    if _may_run_together(lines, main):
        broken, count = one_step_a_line(text)
        if count > max(1, len(main.numbers) if main else 0):
            main = main_list(lines := read_lines(broken))
    if main:
        return _around(main, lines), True
    if len(lines) == 1 and lines[0].kind == "prose":
        # Prose has no space before a semicolon, so such a one separates steps.
        return [step.strip() for step in lines[0].text.split(" ;") if step.strip()], False
    if all(line.kind == "code" for line in lines):
        return [line.text.strip() for line in lines], False
    return [*map(_joined, _passages(lines))], False


def _bare_list(text: str) -> list[str] | None:
    """Most of a dataset's cells are "1. a", "2. b" and no more, and the parser is slow."""
    steps = []
    for position, line in enumerate(text.split("\n"), 1):
        item = _BARE_ITEM.fullmatch(line)
        if not item or item[1] != str(position):
            return None
        steps.append(unnumbered(item[2], position))
    return steps if len(steps) > 1 else None


def _may_run_together(lines: Lines, main: Listing | None) -> bool:
    if any(line.kind != "prose" or line.is_nested for line in lines):
        return False
    if not main or not main.numbers:
        return len(lines) <= 2 and not any(line.marker for line in lines)
    return len(main.numbers) == 1 or main.numbers != [*range(1, len(main.numbers) + 1)]


def _around(main: Listing, lines: Lines) -> list[str]:
    """What precedes the list opens step 1, and what follows it becomes further steps."""
    cuts = [0, *(_own_heading(lines, *pair) for pair in pairwise(main.starts))]
    cuts.append(_end_of_list(main, lines))
    steps = []
    if main.numbers[:1] == [2] and main.starts[0] and not lines[main.starts[0] - 1].is_label:
        # A prompt that ends in "1." gets a reply whose first step has no number.
        steps.append(_joined(lines[: main.starts[0]]))
        cuts[0] = main.starts[0]
    for (begin, end), start in zip(pairwise(cuts), main.starts, strict=True):
        item = lines[start]
        assert item.marker
        own = _joined([replace(item, text=item.marker.rest), *lines[start + 1 : end]])
        parts = [*map(_joined, _passages(lines[begin:start])), unnumbered(own, len(steps) + 1)]
        steps.append(NEW_LINE.join(filter(None, parts)))
    return [*steps, *map(_joined, _passages(lines[cuts[-1] :]))]


def _own_heading(lines: Lines, previous: int, start: int) -> int:
    """Where an item's step begins: at a heading above it, if that is not the last item's."""
    before, begin = lines[previous], start
    first_free = previous + (1 if before.marker and before.marker.rest else 2)
    while (
        begin > first_free
        and lines[begin - 1].is_label
        and lines[begin - 1].indent <= before.indent
    ):
        begin -= 1
    sections = (at for at in range(first_free, begin) if _outranks(lines[at], before))
    return max(sections, default=begin)


def _outranks(line: Line, item: Line) -> bool:
    """Whether a line is a heading that ends an item."""
    return line.is_label and 0 < line.level <= min(item.level or BOLD, BOLD - 1)


def _end_of_list(main: Listing, lines: Lines) -> int:
    """The last item may have as many loose paragraphs as an earlier one."""
    last = lines[main.starts[-1]]

    def is_loose(index: int) -> bool:
        line, before = lines[index], lines[index - 1]
        if line.kind == "table" and before.kind == "table":
            return False
        if line.marker or line.kind == "code" or line.indent > last.indent or line.is_wrapped:
            return False
        is_new = line.follows_blank or (line.text[:1].isupper() and before.ends_sentence)
        return is_new and not before.is_label and not before.text.endswith(":")

    spans = (range(start + 1, end) for start, end in pairwise(main.starts))
    allowed = max((sum(map(is_loose, span)) for span in spans), default=0)
    allowed = max(allowed, not (last.marker and last.marker.rest))
    for index in range(main.starts[-1] + 1, len(lines)):
        line = lines[index]
        is_heading = line.is_label and (line.level or role_of(line.text) < Role.NONE)
        if 0 < last.level < BOLD:
            is_aside = (
                is_heading and line.level in (0, BOLD) and line.level and role_of(line.text) < 0
            )
            ends = _outranks(line, last) or is_aside
        else:
            allowed -= is_loose(index)
            ends = allowed < 0 or (is_heading and line.indent <= last.indent)
            ends = ends or (not main.heads_sections and _begins_again(line, last))
        if ends or line.follows_rule:
            return index
    return len(lines)


def _begins_again(line: Line, item: Line) -> bool:
    is_first = line.marker and line.marker.number == 1 and line.follows_blank
    return bool(is_first) and line.indent <= item.indent and not line.is_nested


def _passages(lines: Lines) -> list[list[Line]]:
    """Text outside the main list, in pieces that keep each heading with what it heads."""
    passages: list[list[Line]] = []
    heading: Line | None = None  # One that still holds the lines after it together.
    for before, line in pairwise([None, *lines]):
        assert line
        if not before or _begins_passage(line, before, heading):
            passages.append([])
            heading = None
        if line.is_label and not (heading and heading.level):
            role = role_of(line.text)
            holds = role < Role.NONE or (line.level and role == Role.NONE)
            heading = line if holds or heading else None
        passages[-1].append(line)
    return passages


def _begins_passage(line: Line, before: Line, heading: Line | None) -> bool:
    is_attached = line.marker or line.kind != "prose" or line.is_nested or line.is_wrapped
    if before.is_label or (is_attached and not line.level):
        return False
    if not heading or line.follows_rule or 0 < line.level < BOLD:
        return True
    if 0 < heading.level < BOLD:
        return False
    follows_list = bool(before.marker or before.is_nested) and before.kind != "code"
    if heading.level:
        return bool(line.level) or (line.follows_blank and follows_list and not line.is_label)
    return line.is_label or line.follows_blank or follows_list


def _joined(lines: Lines) -> str:
    """One line, but for headings, tables and longer code, whose line breaks mean something."""
    parts: list[str] = []
    stood_apart = False
    for index, line in enumerate(lines):
        beside = [*lines[max(0, index - 1) : index], *lines[index + 1 : index + 2]]
        is_block = line.kind != "prose" and any(each.kind == line.kind for each in beside)
        stands_apart = is_block or (line.is_label and line.level > 0)
        parts += [NEW_LINE if stands_apart or stood_apart else " ", line.text]
        stood_apart = stands_apart
    return "".join(parts).strip()
