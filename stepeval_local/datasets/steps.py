"""A field's value as a list of steps."""

import ast
import json
import re
import warnings
from typing import Any, NamedTuple

from stepeval_local.datasets.markers import read_line, unnumbered
from stepeval_local.datasets.outline import outline_steps
from stepeval_local.protocol.case import MAX_CHARACTERS

_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_PYTHON_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_QUOTED.pattern})\s*+,?\s*+)*+[\])]")
_LIST_START = re.compile(r"""\[\s*["'\u201c\u2018{]|\{\s*["']""")

_THINKING = re.compile(r"(?m)^[ \t]*+<think>")
_MAY_BE_MARKED = re.compile(r"(?i)\s*(?:step|[^a-z\s])")  # A quick test that most lists fail.


class Steps(NamedTuple):
    steps: list[str]
    left_text_out: bool = False


def read_steps(value: Any) -> Steps:
    """Raise ValueError, with the end of a sentence, for a value that holds no procedure."""
    if isinstance(value, list | tuple):
        return Steps(_items(value))
    if value is None or value != value:  # pandas writes NaN for an empty cell.
        raise ValueError("is missing")
    if not isinstance(value, str):
        raise ValueError("is neither text nor a list. If its steps lie deeper, give a dotted path")
    if not value.strip():
        raise ValueError("is empty")
    if len(value) > 10 * MAX_CHARACTERS:
        return Steps([value])  # It will be refused as too long, so splitting it would be waste.
    if (items := _list_in(value.strip())) is not None:
        return Steps(_items(items))
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    reply = _without_thinking(text)
    fenced = _only_fenced(reply)
    if (items := _list_in(fenced or reply.strip())) is not None:
        return Steps(_items(items), not fenced or not text.lstrip().startswith("```"))
    steps, left_text_out = outline_steps(reply)
    return Steps(steps, left_text_out or reply != text)


def _without_thinking(text: str) -> str:
    """The opening tag may have been in the prompt, and the closing one may never have come."""
    thought, closed, reply = text.partition("</think>")
    if closed and ("<think>" not in thought or _THINKING.search(thought)):
        text = reply
    return _THINKING.split(text, maxsplit=1)[0]


def _only_fenced(reply: str) -> str | None:
    """What a reply's one code fence holds, unless the fence is inside a plan's step."""
    before, *inside = reply.split("```")
    if len(inside) not in (1, 2):
        return None
    outside = "\n".join([before, *inside[1:]]).split("\n")
    if any(read_line(line).style for line in outside):
        return None
    return inside[0].partition("\n")[2].strip()


def _list_in(text: str) -> list[Any] | None:
    if text.startswith("["):
        try:
            return list(json.loads(text))
        except (ValueError, RecursionError):
            pass
    if _PYTHON_LIST.fullmatch(text):
        # Item by item: numpy prints no commas, and Python would join its items into one.
        with warnings.catch_warnings(action="ignore"):
            try:
                return [ast.literal_eval(item) for item in _QUOTED.findall(text)]
            except (ValueError, SyntaxError):
                pass
    if _LIST_START.match(text):
        raise ValueError("starts like JSON or Python, but is not a whole list of quoted steps")
    return None


def _items(items: list[Any] | tuple[Any, ...]) -> list[str]:
    """Each item stays one step. Only the list's own numbering or bullets come off."""
    for number, item in enumerate(items, 1):
        if isinstance(item, dict):
            path = f"FIELD[].{next(iter(item), 'text')}"
            raise ValueError(f"is a list of objects. Name their text with a path such as {path}")
        if not isinstance(item, str | int | float) or item != item:
            raise ValueError(f"has no text for step {number}")
    texts = [str(item) for item in items]
    if not any(_MAY_BE_MARKED.match(text) for text in texts):
        return texts
    lines = [read_line(text) for text in texts]
    all_marked = all(line.style and line.number <= len(lines) + 10 for line in lines if line.whole)
    return [
        unnumbered(line.rest, number)
        if line.rest and (all_marked or line.number == number)
        else text
        for number, (text, line) in enumerate(zip(texts, lines, strict=True), 1)
    ]
