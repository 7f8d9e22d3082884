"""A field's value as a list of steps, whether it is a list, JSON or free text."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from stepeval_local._util.errors import InputError
from stepeval_local.datasets.steps.embedded import Fenced, literal_in, lone_fence
from stepeval_local.datasets.steps.framing import unframed
from stepeval_local.datasets.steps.headings import Role, role_of
from stepeval_local.datasets.steps.markers import marker_of, unnumbered
from stepeval_local.datasets.steps.outline import NEW_LINE, outline
from stepeval_local.protocol.case import MAX_CHARACTERS, LeftOut

FILE_ENDING = re.compile(
    r"(?i)\.(?:md|markdown|txt|rst|docx?|odt|pdf|html?|jsonl?|ya?ml|pddl|plan)$"
)
_PROSE_LANGUAGES = ("", "text", "txt", "plaintext", "plain", "markdown", "md")
_MAY_BE_MARKED = re.compile(r"(?i)\s*(?:step|[^a-z\s])")  # A quick test that most lists fail.
_SECOND_ITEM = re.compile(r"2[.):]|\n[-*\u2022] |</think|<\|channel|^\s*[\[{`]")
_MAX_DEPTH = 8


class Steps(NamedTuple):
    steps: list[str]
    left_out: Sequence[LeftOut] = ()
    is_listed: bool = True  # Whether the writer marked them, or they are only lines and paragraphs.


def parse_steps(procedure: str | Sequence[str]) -> list[str]:
    """A reply, a document or a list as `judge` reads it."""
    try:
        return read_steps(procedure).steps
    except ValueError as error:
        raise InputError(f"The procedure {error}.") from error


def read_steps(value: Any, document: bool = False) -> Steps:
    """Raise ValueError, with the end of a sentence, for a value that holds no procedure.

    A model's reply may hold a reasoning trace. What looks like one in a `document` stays.
    """
    if isinstance(value, list | tuple):
        return _from_list(value)
    if value is None or value != value:  # pandas writes NaN for an empty cell.
        raise ValueError("is missing")
    if not isinstance(value, str):
        raise ValueError("is neither text nor a list. If its steps lie deeper, give a dotted path")
    if not value.strip():
        return Steps([])
    if len(value) > 10 * MAX_CHARACTERS:
        return Steps([value])  # It will be refused as too long, so splitting it would be waste.
    return _from_text(value.replace("\r\n", "\n").replace("\r", "\n"), document)


def _from_text(text: str, document: bool) -> Steps:
    _refuse_file_name(text)
    reply, left_out = (text, []) if text.startswith('["') else unframed(text, document)
    fenced = lone_fence(reply) if "```" in reply else None
    if fenced and any(map(marker_of, (fenced.before, fenced.after))):
        fenced = None
    literal = literal_in(reply)
    found = (fenced and _from_fence(fenced)) if literal is None else _from_literal(literal)
    if not found:
        steps, is_listed = outline(reply)
        found = Steps(steps, (), is_listed)
    return found._replace(left_out=(*left_out, *found.left_out))


def _from_fence(fenced: Fenced) -> Steps | None:
    """The plan in a code fence, or None if the fence holds one step's code."""
    is_alone = not fenced.before and not fenced.after
    try:
        literal = literal_in(fenced.content)
        found = None if literal is None else _from_literal(literal)
    except ValueError:
        if is_alone:
            raise
        return None
    if found:
        are_phrases = 2 * sum(" " in step for step in found.steps) >= len(found.steps)
        if not is_alone and not are_phrases:
            return None
    elif fenced.language in _PROSE_LANGUAGES:
        text, left_out = unframed(fenced.content) if fenced.language else (fenced.content, [])
        steps, is_listed = outline(text)
        if not is_listed and (
            fenced.after or (not is_alone and role_of(fenced.before) <= Role.NONE)
        ):
            return None
        found = Steps(steps, left_out, is_listed)
    return found and found._replace(steps=_between([fenced.before], found.steps, [fenced.after]))


def _from_literal(literal: list[Any] | dict[str, Any]) -> Steps:
    if isinstance(literal, list):
        return _from_list(literal)
    for _ in range(_MAX_DEPTH):
        if len(literal) == 1 and isinstance(inner := next(iter(literal.values())), dict):
            literal = inner
    lists = [name for name, value in literal.items() if isinstance(value, list)]
    if len(lists) > 1:
        lists = [name for name in lists if role_of(name) == Role.PROCEDURE]
    if len(lists) != 1 or role_of(lists[0]) < Role.NONE:
        path = f"FIELD.{next(iter(literal), 'steps')}"
        raise ValueError(f"is JSON without one list of steps. Name them with a path such as {path}")
    items = [_item_text(item, number) for number, item in enumerate(literal[lists[0]], 1)]
    parts = [_labelled(name, value) for name, value in literal.items()]
    place, found = list(literal).index(lists[0]), _from_list(items)
    return found._replace(steps=_between(parts[:place], found.steps, parts[place + 1 :]))


def _item_text(item: Any, number: int) -> Any:
    """An object such as {"step": 1, "action": "Mix"} as text, without its own number."""
    if not isinstance(item, dict):
        return item
    said = list(item.items())
    said = said[1:] if said[1:] and str(said[0][1]) == str(number) else said
    if len(said) == 1 and isinstance(said[0][1], str) and said[0][0].islower():
        return said[0][1]
    return "; ".join(_labelled(name, value) for name, value in said)


def _labelled(name: str, value: Any) -> str:
    return f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"


def _between(before: list[str], steps: list[str], after: list[str]) -> list[str]:
    """What precedes a list opens its first step, and what follows it becomes further steps."""
    first = NEW_LINE.join(filter(None, [*before, *steps[:1]]))
    return [*([first] if first or steps else []), *steps[1:], *filter(None, after)]


def _from_list(items: Sequence[Any]) -> Steps:
    if len(items) == 1 and isinstance(items[0], list):
        return _from_list(items[0])
    if len(items) == 1 and isinstance(items[0], str):
        _refuse_file_name(items[0])
    plans = [plan for item in items if (plan := _whole_plan(item, is_alone=len(items) == 1))]
    if plans and len(items) == 1:
        return plans[0]
    if 2 * len(plans) > len(items):
        raise ValueError(
            f"holds {len(plans)} whole plans, not steps. Name one with a path such as FIELD[0], "
            "or give each a row"
        )
    return Steps(_without_markers([_text_of(item, n) for n, item in enumerate(items, 1)]))


def _whole_plan(item: Any, is_alone: bool) -> Steps | None:
    """Evaluation harnesses keep a model's replies in a list, even if there is only one."""
    if isinstance(item, list):
        return Steps(item)
    if not isinstance(item, str) or not _SECOND_ITEM.search(item):
        return None
    own = marker_of(item)
    if own and own.number not in (None, 1):
        return None
    try:
        plan = read_steps(item)
    except ValueError:
        return None
    if any(each.kind == "trace" for each in plan.left_out):
        return plan
    # Among several, a step with a heading and its own sub-steps is likelier than a plan.
    is_bare = own or plan.left_out or (re.search(r"\n\W*2[.):]", item) and "\n\n" in item)
    return plan if plan.is_listed and len(plan.steps) > 1 and (is_alone or is_bare) else None


def _text_of(item: Any, number: int) -> str:
    if isinstance(item, dict):
        path = f"FIELD[].{next(iter(item), 'text')}"
        raise ValueError(f"is a list of objects. Name their text with a path such as {path}")
    if not isinstance(item, str | int | float) or item != item:
        raise ValueError(f"has no text for step {number}")
    return str(item)


def _without_markers(steps: list[str]) -> list[str]:
    """Each item stays one step. Only the list's own numbering or bullets come off."""
    if not any(map(_MAY_BE_MARKED.match, steps)):
        return steps
    markers = [marker_of(step.strip()) for step in steps]
    filled = (marker for marker, step in zip(markers, steps, strict=True) if step.strip())
    all_marked = all(marker and (marker.number or 0) <= len(steps) + 10 for marker in filled)
    return [
        unnumbered(marker.rest, number)
        if marker and marker.rest and (all_marked or marker.number == number)
        else step
        for number, (step, marker) in enumerate(zip(steps, markers, strict=True), 1)
    ]


def _refuse_file_name(text: str) -> None:
    if len(text) > 500 or "\n" in (name := text.strip()):
        return
    first, *more = name.split() or [""]
    is_path = FILE_ENDING.search(name) and (not more or "/" in first or "\\" in first)
    if is_path or (first.startswith(("http://", "https://")) and not more):
        raise ValueError("is the name of a file, not a procedure. Put the file's text in its place")
