"""The steps in free text, such as a model's reply."""

import re
from collections import Counter
from itertools import pairwise

from stepeval_local.datasets.markers import Line, inline_steps, read_line, unnumbered

_LEAD_IN = re.compile(
    r"(?i)(sure|certainly|of course|okay|absolutely)[,!.]"
    r"|(here|below)(['\u2019]s| is| are)\b.*[:.!]$"
    r"|\W*(steps|plan|procedure|instructions|directions)\W*:\W*$|\[plan\]$"
)
_SIGN_OFF = re.compile(
    r"(?i)(let me know|(i )?hope (this|that|it) helps|good luck|feel free to ask|\[plan end\]$)"
)
_FENCE = re.compile(r"```\w*")
_RULE = re.compile(r"[-*_=]{3,}")
_CODE_INDENT = 99
_INTERJECTION = re.compile(r"(?i)(sure|certainly|of course|okay|absolutely)[,!.] *")
_HEADING = re.compile(r"#{1,6} .*|\*\*[^*]*\*\*:?|.*:")


def outline_steps(text: str) -> tuple[list[str], bool]:
    """The steps, and whether any text around them was left out."""
    lines = _lines(text)
    starts = _numbered_starts(lines)
    numbers = [lines[index].number for index in starts]
    if len(starts) < 2 or any(after != before + 1 for before, after in pairwise(numbers)):
        lead_in, steps = inline_steps(text)
        has_own_layout = not starts and (len(lines) > 2 or len(_bullet_starts(lines)) > 1)
        if (
            len(steps) > max(1, len(starts))
            and not has_own_layout
            and not _is_nested(lines, starts)
        ):
            renumbered = "\n".join(f"Step {number}: {step}" for number, step in enumerate(steps, 1))
            lines = _lines(f"{lead_in}\n{renumbered}")
            starts = [index for index, line in enumerate(lines) if line.style == "step"]
    if starts := starts or _bullet_starts(lines):
        return _marked_steps(lines, starts)
    return _plain_steps(lines)


def _lines(text: str) -> list[Line]:
    if text.startswith("\u2022") and "\n" not in text:
        text = text.replace(" \u2022", "\n\u2022")
    lines: list[Line] = []
    follows_blank = in_fence = is_code = has_markers = False
    for raw in text.split("\n"):
        whole = raw.strip()
        if _FENCE.fullmatch(whole):
            # A fence that opens inside a step holds its code. One that opens first holds the plan.
            in_fence = not in_fence
            is_code = in_fence and has_markers
        elif whole and is_code:
            lines.append(Line(whole, _CODE_INDENT, False))
        elif whole and not _RULE.fullmatch(whole):
            lines.append(read_line(raw, follows_blank))
            has_markers |= bool(lines[-1].style)
            follows_blank = False
            continue
        follows_blank = True
    return lines


def _numbered_starts(lines: list[Line]) -> list[int]:
    """The lines that begin steps: the outermost numbered ones, in the style of the first."""
    numbered = [(i, line) for i, line in enumerate(lines) if line.style not in (None, "bullet")]
    seen = Counter(line.number for _, line in numbered)
    # A wrapped line can start with "350. Cool", which is near no other number.
    numbered = [
        (index, line)
        for index, line in numbered
        if line.number <= len(numbered) + 10 or seen[line.number - 1] or seen[line.number + 1]
    ]
    if not numbered:
        return []
    first_index, first = numbered[0]
    above = lines[:first_index]
    if any(line.style == "bullet" and line.indent + 2 <= first.indent for line in above):
        return []
    starts = [first_index]
    for (before, previous), (index, line) in pairwise(numbered):
        # A nested list begins again at 1. One that counts on has only lost its first indent.
        counts_on = before == starts[-1] and line.number == previous.number + 1
        if line.style == first.style and (counts_on or line.indent < first.indent + 2):
            starts.append(index)
    return starts if len(starts) > 1 or first.number <= 2 or not above else []


def _is_nested(lines: list[Line], starts: list[int]) -> bool:
    return any(line.style == "number" and line.indent for line in lines[(starts or [0])[0] + 1 :])


def _bullet_starts(lines: list[Line]) -> list[int]:
    bullets = [index for index, line in enumerate(lines) if line.style == "bullet"]
    if not bullets:
        return []
    # In "Mix\n- flour\n- sugar\nBake", the plain lines are the steps.
    plain = [line for line in lines if not (line.style or line.indent or _is_framing(line))]
    first = lines[bullets[0]]
    close = [line for line in plain if not line.follows_blank]
    if len(close) > 1 and not (
        first.follows_blank or lines[0].style or _LEAD_IN.match(lines[0].whole)
    ):
        return []
    return [index for index in bullets if lines[index].indent < first.indent + 2]


def _marked_steps(lines: list[Line], starts: list[int]) -> tuple[list[str], bool]:
    margin = lines[starts[0]].indent
    bodies = [lines[start + 1 : end] for start, end in pairwise([*starts, len(lines)])]
    kept = [_without_heading(body, margin) for body in bodies[:-1]]
    kept.append(_without_sign_off(lines[starts[-1]], bodies[-1], kept))
    steps = [
        " ".join([lines[start].rest, *(line.whole for line in body)]).strip()
        for start, body in zip(starts, kept, strict=True)
    ]
    lead_in = lines[: starts[0]]
    # A prompt that ends in "1." gets a reply whose first step has no number.
    if len(lead_in) == 1 and lines[starts[0]].number == 2 and not _is_framing(lead_in[0]):
        steps.insert(0, lead_in.pop().whole)
    steps = [unnumbered(step, position) for position, step in enumerate(steps, 1)]
    return steps, bool(lead_in) or kept != bodies


def _without_heading(body: list[Line], margin: int) -> list[Line]:
    """A heading just above the next step names a phase of the plan."""
    last = body[-1] if body else None
    if last and not last.style and last.indent <= margin and _HEADING.fullmatch(last.whole):
        return body[:-1]
    return body


def _without_sign_off(start: Line, body: list[Line], earlier: list[list[Line]]) -> list[Line]:
    """The last step may have as many loose paragraphs as an earlier one. The rest is a sign-off."""

    def is_loose(line: Line) -> bool:
        return not line.style and line.indent <= start.indent

    has_prose = not start.rest or any(is_loose(line) for lines in earlier for line in lines)
    allowed = max((sum(is_loose(x) and x.follows_blank for x in b) for b in earlier), default=0)
    for index, (previous, line) in enumerate(pairwise([start, *body])):
        if not is_loose(line):
            continue
        allowed -= line.follows_blank
        # A line that is wrapped begins in lower case or in the middle of a sentence.
        is_new = line.whole[0].isupper() and previous.whole.endswith((".", "!"))
        if _SIGN_OFF.match(line.whole) or allowed < 0 or (is_new and not has_prose):
            return body[:index]
    return body


def _plain_steps(lines: list[Line]) -> tuple[list[str], bool]:
    if len(lines) == 1:
        # Prose has no space before a semicolon, so such a one separates steps.
        return [step.strip() for step in lines[0].whole.split(" ;") if step.strip()], False
    kept = list(lines)
    if kept and (greeting := _INTERJECTION.match(kept[0].whole)):
        kept[:1] = [read_line(rest)] if (rest := kept[0].whole[greeting.end() :]) else []
    if len(kept) > 1 and _is_framing(kept[0]) and kept[1].style != "bullet":
        del kept[0]
    if len(kept) > 1 and _SIGN_OFF.match(kept[-1].whole):
        del kept[-1]
    steps: list[list[str]] = []
    for line in kept:
        if steps and line.style == "bullet":
            steps[-1].append(line.whole)
        else:
            steps.append([line.whole])
    return [" ".join(step) for step in steps], kept != lines


def _is_framing(line: Line) -> bool:
    text = line.whole
    return bool(_LEAD_IN.match(text) or _SIGN_OFF.match(text) or _HEADING.fullmatch(text))
