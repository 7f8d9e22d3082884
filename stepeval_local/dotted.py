"""Dotted paths into a row: `plan.steps`, `answers[0].text`, `steps[].description`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any


def pick(fields: Mapping[str, Any], path: str) -> Any:
    """The value at `path`, or None. A field whose own name has dots wins."""
    return fields[path] if path in fields else _follow(fields, _parts(path))


def head(path: str) -> str:
    return next(iter(_parts(path)), "")


@lru_cache(maxsize=256)
def _parts(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\[\]|[^.\[\]]+", path))


def _follow(value: Any, parts: tuple[str, ...]) -> Any:
    if not parts:
        return value
    part, rest = parts[0], parts[1:]
    if isinstance(value, Mapping):
        return _follow(value.get(part), rest)
    if not isinstance(value, list):
        return None
    if re.fullmatch(r"-?[0-9]+", part):
        return _follow(value[int(part)], rest) if -len(value) <= int(part) < len(value) else None
    return [_follow(item, rest if part == "[]" else parts) for item in value]
