"""Reads a field's value as steps, whether it is a list, JSON or free text."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from textwrap import dedent
from typing import Any

from stepeval_local._util.errors import InputError
from stepeval_local.inputs.steps.framing import Steps, listed, unframed
from stepeval_local.inputs.steps.headings import Role, names_the_procedure, role_of
from stepeval_local.inputs.steps.markers import marker_of, without_markers
from stepeval_local.inputs.steps.outline import outline
from stepeval_local.protocol.case import MAX_CHARACTERS

FILE_ENDING = re.compile(
    r"(?i)\.(?:md|markdown|txt|rst|docx?|odt|pdf|html?|jsonl?|ya?ml|pddl|plan)$"
)
_MARKDOWN = ("markdown", "md")
_PROSE = ("", "text", "txt", "plaintext", "plain", *_MARKDOWN)
_MAY_BE_MARKED = re.compile(r"(?i)\s*(?:step|[^a-z\s])")  # A quick test that most lists fail.
_SECOND_ITEM = re.compile(r"2[.):]|\n[-*\u2022] |[<\[◁]/|<\||^\s*[\[{`]")
_NEXT_COMMAND = re.compile(r"(?<![\\|&,])\n(?=[^\s)}\]])")
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_PYTHON_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_QUOTED.pattern})\s*+,?\s*+)*+[\])]")
_LITERAL_START = re.compile(r"""\[\s*["'\u201c\u2018{]|\{\s*["']""")
_LONE_FENCE = re.compile(
    r"(?P<before>[^\n`]*+)\s*+```(?P<language>[\w+#-]*+)[ \t]*+\n"
    r"(?P<content>(?s:.*?))(?:```\s*+(?P<after>[^\n`]*+))?"
)


def parse_steps(procedure: str | Sequence[str]) -> list[str]:
    """Split a reply, a document or a list into steps, as `judge` does."""
    try:
        return read_reply(procedure).steps
    except ValueError as error:
        raise InputError(f"The procedure {error}.") from error


def read_reply(value: Any) -> Steps:
    """Read a generator's reply as steps.

    Broken JSON and blank steps are judged, because an error record would not count against it.
    """
    try:
        found = read_steps(value)
    except BrokenLiteral:
        text, left_out = unframed(value.replace("\r\n", "\n"))
        found = outline(text).framed_by(left_out)._replace(is_broken_json=True)
    return found if any(map(str.strip, found.steps)) else found._replace(steps=[])


def read_steps(value: Any, document: bool = False) -> Steps:
    """Read a value as steps. A reasoning trace is removed, unless the value is a `document`.

    Raise ValueError if it holds no procedure. The message is the end of a sentence.
    """
    if isinstance(value, list | tuple):
        return _from_list(value, document)
    if value is None or value != value:  # pandas writes NaN for an empty cell.
        raise ValueError("is missing")
    if not isinstance(value, str):
        raise ValueError("is neither text nor a list. If it contains the steps, give their path")
    if len(value) > 5 * MAX_CHARACTERS:
        return Steps([value])  # It will be refused as too long, so do not spend time on it.
    _refuse_file_name(value)
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    text, left_out = (text, []) if text.startswith(('["', '{"')) else unframed(text, document)
    try:
        found = Steps([text]) if len(text) > MAX_CHARACTERS else _from_text(text, document)
    except RecursionError:
        raise ValueError("is JSON that is nested too deeply") from None
    return found.framed_by(left_out)


def _from_text(text: str, document: bool) -> Steps:
    if (literal := literal_in(text, str)) is not None:  # As a float, version 1.10 would be 1.1.
        return _from_literal(literal, document)
    if (fence := lone_fence(text)) and (found := _from_fence(**fence)):
        markup = listed("markup", f"```{fence['language']}", "```")
        return _between([fence["before"].strip()], found, [fence["after"]]).framed_by(markup)
    return outline(text)


def _from_fence(before: str, language: str, content: str, after: str) -> Steps | None:
    """Return the plan in a code fence, or None if the fence holds only one step's code."""
    is_alone, role = not before and not after, role_of(before)
    if role < Role.NONE or marker_of(before) or marker_of(after):
        return None
    try:
        literal = literal_in(content, str)
        found = None if literal is None else _from_literal(literal, document=True)
    except ValueError:
        if is_alone:
            raise
        return None
    if not found and language in _PROSE:
        text, left_out = unframed(content, True) if language in _MARKDOWN else (content, [])
        found = outline(text).framed_by(left_out)
    if not found:
        commands = (each.strip() for each in _NEXT_COMMAND.split(dedent(content)))
        found = Steps([*filter(None, commands)], (), False)
    # Unless the line above announces a plan, single words or code are only part of one step.
    are_phrases = found.is_listed and any(" " in step for step in found.steps)
    return found if is_alone or are_phrases or (role == Role.PROCEDURE and not after) else None


def _from_literal(literal: list[Any] | dict[str, Any], document: bool) -> Steps:
    """Read parsed JSON as steps. Its keys stay in the text, except one that only means "steps"."""
    if isinstance(literal, list):
        return _from_list([_item_text(item, n) for n, item in enumerate(literal, 1)], document)
    parts = [_labelled(*pair) for pair in literal.items()]
    names = [name for name, value in literal.items() if isinstance(value, list | dict)]
    ranks = {name: (role_of(name), isinstance(literal[name], list)) for name in names}
    best = max([(Role.NONE, False), *ranks.values()])
    names = [name for name in names if ranks[name] == best]
    if not names and not any("\n" in part for part in parts):
        return Steps(without_markers(parts))
    if len(names) != 1:
        path = f"FIELD.{[*names, *literal][0]}"
        raise ValueError(f"is JSON without one list of steps. Name them with a path such as {path}")
    name, place = names[0], list(literal).index(names[0])
    key = listed("markup", name) if name == "plan" or names_the_procedure(name) else []
    before, after = [*parts[:place], "" if key else f"{name}:"], parts[place + 1 :]
    return _between(before, _from_literal(literal[name], document), after).framed_by(key)


def _item_text(item: Any, position: int) -> Any:
    """Write an object such as {"step": 1, "action": "Mix"} as text, without its step number."""
    if not isinstance(item, dict):
        return item
    parts = [_labelled(*pair) for pair in item.items()]
    return "; ".join(part for part in parts if part.lower() != f"step: {position}")


def _labelled(name: str, value: Any) -> str:
    return f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"


def _between(before: list[str], found: Steps, after: list[str]) -> Steps:
    """Add `before` to the start of the first step, and `after` as further steps."""
    first = "\n".join(filter(None, [*before, *found.steps[:1]]))
    steps = [first, *found.steps[1:]] if first or found.steps else []
    return found._replace(steps=[*steps, *filter(None, after)])


def _from_list(items: Sequence[Any], document: bool) -> Steps:
    if len(items) == 1 and isinstance(items[0], list):
        return _from_list(items[0], document)
    if len(items) == 1 and isinstance(items[0], str):
        _refuse_file_name(items[0])
    plans = [plan for item in items if (plan := _whole_plan(item, len(items) == 1, document))]
    if plans and len(items) == 1:
        return plans[0]
    if 2 * len(plans) > len(items):
        raise ValueError(
            f"holds {len(plans)} whole plans, not steps. Name one with a path such as FIELD[0], "
            "or put each in its own row"
        )
    steps = [_text_of(item, position) for position, item in enumerate(items, 1)]
    if not any(map(_MAY_BE_MARKED.match, steps)):
        return Steps(steps)
    return Steps([bare or step for bare, step in zip(without_markers(steps), steps, strict=True)])


def _whole_plan(item: Any, is_alone: bool, document: bool) -> Steps | None:
    """Return an item's steps if it is a whole plan. Harnesses put even one reply in a list."""
    if isinstance(item, list):
        return Steps(item)
    if not isinstance(item, str) or not (is_alone or _SECOND_ITEM.search(item)):
        return None
    if (own := marker_of(item)).number not in (None, 1):
        return None
    try:
        plan = read_steps(item, document)
    except ValueError:
        return None
    if any(each.kind == "trace" for each in plan.left_out) or (is_alone and not plan.steps):
        return plan
    # In a list of several items, one with a heading and sub-steps is probably a step, not a plan.
    is_bare = own or plan.left_out or (re.search(r"\n[ #*(]*+2[.):]", item) and "\n\n" in item)
    return plan if plan.is_listed and len(plan.steps) > 1 and (is_alone or is_bare) else None


def _text_of(item: Any, number: int) -> str:
    if isinstance(item, dict):
        path = f"FIELD[].{next(iter(item), 'text')}"
        raise ValueError(f"is a list of objects. Name their text with a path such as {path}")
    if not isinstance(item, str | int | float) or item != item:
        raise ValueError(f"has no text for step {number}")
    return str(item)


def _refuse_file_name(text: str) -> None:
    if len(text) > 500 or "\n" in (name := text.strip()):
        return
    first, *more = name.split() or [""]
    is_path = FILE_ENDING.search(name) and (not more or "/" in first or "\\" in first)
    if is_path or (first.startswith(("http://", "https://")) and not more):
        raise ValueError("is the name of a file, not a procedure. Replace it with the file's text")


class BrokenLiteral(ValueError):
    """The text starts like a list or an object, but cannot be parsed as one."""


def lone_fence(text: str) -> dict[str, str] | None:
    """Return the parts of a text that is one code fence, with at most a line before and after."""
    found = _LONE_FENCE.fullmatch(text) if "```" in text else None
    if found and ("```" not in found["content"] or found["language"] in ("markdown", "md")):
        return found.groupdict("")
    return None


def literal_in(
    text: str, decimal: Callable[[str], Any] = float
) -> list[Any] | dict[str, Any] | None:
    text = text.strip()
    if not text.startswith(("[", "{", "(")):
        return None
    with suppress(ValueError, RecursionError):
        literal: list[Any] | dict[str, Any] = json.loads(
            text, object_pairs_hook=_every_pair, parse_float=decimal
        )
        return literal
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, SyntaxError):
        if _PYTHON_LIST.fullmatch(text):
            # Parse each item alone: numpy prints no commas, so Python would join them into one.
            return [ast.literal_eval(item) for item in _QUOTED.findall(text)]
    if _LITERAL_START.match(text):
        raise BrokenLiteral("starts like JSON or Python, but is not a whole list of quoted steps")
    return None


def data_in(reply: str) -> Any:
    """Return the list or object in a reply, so that a dotted path can continue into it, or None."""
    text = unframed(reply.replace("\r\n", "\n"))[0]
    fenced = lone_fence(text)
    with suppress(ValueError):
        return literal_in(fenced["content"] if fenced else text)
    return None


def _every_pair(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a repeated key would lose a value")
    return fields
