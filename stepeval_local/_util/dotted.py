"""Dotted paths into a row: `plan.steps`, `answers[0].text`, `steps[].description`."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

Decode = Callable[[str], Any]


def pick(fields: Any, path: str, decode: Decode | None = None) -> Any:
    """The value at `path`, or None. Where the path goes on inside text, `decode` opens it."""
    return (
        fields[path]
        if isinstance(fields, Mapping) and path in fields
        else _follow(fields, _parts(path), decode)
    )


def head(path: str) -> str:
    return next(iter(_parts(path)), "")


@lru_cache(maxsize=256)
def _parts(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\[\]|[^.\[\]]+", path))


def _follow(value: Any, parts: tuple[str, ...], decode: Decode | None) -> Any:
    if not parts:
        return value
    part, rest = parts[0], parts[1:]
    if decode and isinstance(value, str):
        value = decode(value)
    if isinstance(value, Mapping):
        return _follow(value.get(part), rest, decode)
    if not isinstance(value, list):
        return None
    if re.fullmatch(r"-?[0-9]+", part):
        is_there = -len(value) <= int(part) < len(value)
        return _follow(value[int(part)], rest, decode) if is_there else None
    return [_follow(item, rest if part == "[]" else parts, decode) for item in value]


def leaves(value: Any, path: str = "") -> Iterator[str]:
    """The path to each text or list of texts in a value, through the first item of other lists."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from leaves(inner, f"{path}.{name}" if path else str(name))
    elif isinstance(value, list) and value and not isinstance(value[0], str):
        yield from leaves(value[0], f"{path}[0]")
    elif value and isinstance(value, str | list):
        yield path
