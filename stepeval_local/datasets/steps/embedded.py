"""JSON and Python literals inside text, as models reply and as spreadsheets hold lists."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from stepeval_local.datasets.steps.framing import unframed

_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_PYTHON_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_QUOTED.pattern})\s*+,?\s*+)*+[\])]")
_LITERAL_START = re.compile(r"""\[\s*["'\u201c\u2018{]|\{\s*["']""")
_LANGUAGE = re.compile(r"([\w+#-]*)[ \t]*\n")


class Fenced(NamedTuple):
    before: str
    language: str
    content: str
    after: str


def lone_fence(text: str) -> Fenced | None:
    """A code fence that is the whole text, but for a line before it and a line after."""
    before, *inside = text.split("```")
    language = _LANGUAGE.match(inside[0]) if inside else None
    if not language:
        return None
    if len(inside) > 2 and language[1] in ("markdown", "md"):  # It holds fences of its own.
        inside = ["```".join(inside[:-1]), inside[-1]]
    before, after = before.strip(), "".join(inside[1:]).strip()
    if len(inside) > 2 or "\n" in before or "\n" in after:
        return None
    return Fenced(before, language[1].lower(), inside[0][language.end() :].rstrip(), after)


def literal_in(text: str) -> list[Any] | dict[str, Any] | None:
    """Raise ValueError for text that only begins as a list or an object does."""
    text = text.strip()
    if not text.startswith(("[", "{", "(")):
        return None
    with suppress(ValueError, RecursionError):
        literal: list[Any] | dict[str, Any] = json.loads(text, object_pairs_hook=_every_pair)
        return literal
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, SyntaxError):
        if _PYTHON_LIST.fullmatch(text):
            # Item by item: numpy prints no commas, and Python would join its items into one.
            return [ast.literal_eval(item) for item in _QUOTED.findall(text)]
    if _LITERAL_START.match(text):
        raise ValueError("starts like JSON or Python, but is not a whole list of quoted steps")
    return None


def data_in(reply: str) -> Any:
    """The list or object that a reply holds, for a dotted path to go on into. Otherwise None."""
    text = unframed(reply.replace("\r\n", "\n"))[0]
    fenced = lone_fence(text)
    with suppress(ValueError):
        return literal_in(fenced.content if fenced else text)
    return None


def _every_pair(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a repeated key would lose a value")
    return fields
