"""Dotted paths into a row: `plan.steps`, `answers[0].text`, `steps[].description`."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

Decode = Callable[[str], Any]
Parts = tuple[str, ...]
EACH = "[]"


def pick(fields: Any, path: str, decode: Decode | None = None) -> Any:
    """Return the value at `path`, or None. `decode` parses text that the path continues into."""
    if isinstance(fields, dict) and path in fields:
        return fields[path]
    return follow(fields, parts_of(path), decode)


def head(path: str) -> str:
    return next(iter(parts_of(path)), "")


@lru_cache(maxsize=256)
def parts_of(path: str) -> Parts:
    return tuple(re.findall(r"\[\]|[^.\[\]]+", path))


def is_index(part: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+", part))


def follow(value: Any, parts: Parts, decode: Decode | None = None) -> Any:
    if not parts:
        return value
    part, rest = parts[0], parts[1:]
    if decode and isinstance(value, str):
        value = decode(value)
    if isinstance(value, Mapping):
        name, rest = first_name(value, parts)
        return follow(value.get(name), rest, decode)
    if not isinstance(value, list):
        return None
    if is_index(part):
        is_there = -len(value) <= int(part) < len(value)
        return follow(value[int(part)], rest, decode) if is_there else None
    return [follow(item, rest if part == EACH else parts, decode) for item in value]


def first_name(fields: Mapping[str, Any], parts: Parts) -> tuple[str, Parts]:
    """Split a path into its first field's name, which may contain dots, and the rest."""
    for length in range(len(parts), 1, -1):
        if (name := ".".join(parts[:length])) in fields:
            return name, parts[length:]
    return parts[0], parts[1:]


def leaves(value: Any, path: str, is_whole: Callable[[Any], object]) -> Iterator[str]:
    """Yield the path to each text, list of texts, or value that `is_whole` accepts.

    A path through a list of several items uses `[]`, so that it reads all of them.
    """
    if path and is_whole(value):
        yield path
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            yield from leaves(inner, f"{path}.{name}" if path else str(name), is_whole)
    elif isinstance(value, list) and value and not isinstance(value[0], str):
        yield from leaves(value[0], path + ("[0]" if len(value) == 1 else EACH), is_whole)
    elif value and isinstance(value, str | list):
        yield path
