"""Finds paths to suggest in messages. Each is tried first, and none skips items of a list."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from stepeval_local._util import dotted
from stepeval_local.inputs.replies import replies_in
from stepeval_local.inputs.rows import Row
from stepeval_local.inputs.samples import samples_at
from stepeval_local.inputs.steps.values import data_in, read_steps

_MOST_TRIED = 50


def nested_paths(rows: Sequence[Row]) -> list[str]:
    """Return the paths to nested text in the first readable row."""
    example = next((row.fields for row in rows if row.fields and not row.problem), {})
    return [path for path in dotted.leaves(example, "", replies_in) if path not in example]


def suits(rows: Sequence[Row], path: str, role: str) -> bool:
    """Whether a path gives most rows a usable value for a role, and never skips list items."""
    readable = [row.reachable for row in rows if not row.problem]
    if any(items_skipped(fields, path) for fields in readable):
        return False
    kinds = str | int if role in ("goal", "id") else str | list
    values = (dotted.pick(fields, path) for fields in readable)
    usable = (isinstance(value, kinds) or bool(replies_in(value)) for value in values)
    return 2 * sum(usable) > len(readable)


def items_skipped(fields: Mapping[str, Any], path: str) -> int:
    """Count the list items that the indexes in a path skip."""
    parts = dotted.parts_of(path)
    lists = (dotted.follow(fields, parts[:at]) for at, p in enumerate(parts) if dotted.is_index(p))
    return sum(max(len(items) - 1, 0) for items in lists if isinstance(items, list))


def path_to_steps(row: Row, path: str, value: Any) -> str | None:
    """Return the path into `value` that gives the most steps, or None if there is none."""
    data = data_in(value) if isinstance(value, str) else value
    if not isinstance(data, dict | list):
        return None
    sizes = {}
    for leaf in islice(dotted.leaves(data, path, replies_in), _MOST_TRIED):
        inner = path + leaf.removeprefix(path).replace("[0]", dotted.EACH)
        with suppress(ValueError):
            steps = [
                step for each in samples_at(row, inner) for step in read_steps(each.value).steps
            ]
            sizes[inner] = len(steps), sum(map(len, steps))
    return max(sizes, key=sizes.__getitem__, default=None)
