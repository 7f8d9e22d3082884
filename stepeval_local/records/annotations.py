"""The fields that a user added to a record. One inside a field of ours has a path: `usage.cost`."""

from collections.abc import Mapping, Set
from typing import Any

from stepeval_local._util import dotted

# How many names lead to a field inside each of the record's parts.
_DEPTHS = {"error": 1, "usage": 1, "run": 1, "judge": 1, "critical_failures": 2}


def is_nested(path: str) -> bool:
    return "." in path and path.partition(".")[0] in _DEPTHS


def annotations_in(record: Mapping[str, Any], known: Mapping[str, Set[str]]) -> dict[str, Any]:
    """`known` has our own fields for each part, and under "" those of the record itself."""
    parts = [
        ("", "", record),
        *((name, f"{name}.", record[name]) for name in _DEPTHS if name in record),
    ]
    failures = enumerate(record.get("critical_failures") or [])
    parts += [("critical_failures", f"critical_failures.{n}.", each) for n, each in failures]
    return {
        prefix + name: part[name]
        for kind, prefix, part in parts
        if isinstance(part, dict) and not part.keys() <= known[kind]
        for name in part
        if name not in known[kind]
    }


def annotate(record: dict[str, Any], annotations: Mapping[str, Any]) -> None:
    for path, value in annotations.items():
        *parents, name = path.split(".", _DEPTHS[path.partition(".")[0]] if is_nested(path) else 0)
        if isinstance(part := dotted.pick(record, ".".join(parents)) if parents else record, dict):
            part[name] = value
