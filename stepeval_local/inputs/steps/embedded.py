"""Parses JSON and Python literals inside text, such as a model's reply or a spreadsheet's cell."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stepeval_local.inputs.steps.framing import unframed

_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_PYTHON_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_QUOTED.pattern})\s*+,?\s*+)*+[\])]")
_LITERAL_START = re.compile(r"""\[\s*["'\u201c\u2018{]|\{\s*["']""")
_LONE_FENCE = re.compile(
    r"(?P<before>[^\n`]*+)\s*+```(?P<language>[\w+#-]*+)[ \t]*+\n"
    r"(?P<content>(?s:.*?))(?:```\s*+(?P<after>[^\n`]*+))?"
)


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
