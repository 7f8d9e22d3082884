"""Renders a checkpoint's chat template in a sandbox, exactly as `transformers` does."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

_PROBE = "a message to find again"
# Some templates print the date. With the real date, the prompt would change at midnight.
_FIXED_DATE = datetime(2026, 1, 1)
_ENGLISH_NAMES = {"%B": "January", "%b": "Jan", "%A": "Thursday", "%a": "Thu"}


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        """Raise ValueError if the template is invalid or does not include the user's message."""
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[_GenerationTag, "jinja2.ext.loopcontrols"],
        )
        environment.filters["tojson"] = _to_json
        helpers = {"raise_exception": _raise, "strftime_now": _fixed_date}
        try:
            self._template = environment.from_string(source, {**helpers, **special_tokens})
        except (TemplateError, RecursionError) as error:
            raise ValueError(f"its chat template does not parse ({error})") from error
        if _PROBE not in self.render(_PROBE):
            raise ValueError("its chat template leaves the user's message out")

    def render(self, message: str) -> str:
        """Render one user message and the start of the assistant's answer, with thinking off."""
        try:
            return self._template.render(
                messages=[{"role": "user", "content": message}],
                tools=None,
                documents=None,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        except Exception as error:  # A template is a program, and can raise anything.
            raise ValueError(f"its chat template failed ({error})") from error


class _GenerationTag(Extension):
    """`{% generation %}` marks the text that TRL trains on. It adds nothing to a prompt."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _fixed_date(pattern: str) -> str:
    """The names are spelled out here, since strftime would take them from the program's locale."""
    return _FIXED_DATE.strftime(
        re.sub("%.", lambda code: _ENGLISH_NAMES.get(code[0], code[0]), pattern)
    )


def _to_json(value: object, **layout: Any) -> str:
    return json.dumps(value, **{"ensure_ascii": False, **layout})


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
