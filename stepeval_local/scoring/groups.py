"""Records in groups, by fields of their metadata or ones that a user added."""

import json
import re
from collections.abc import Sequence

from stepeval_local._util import dotted
from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import one_line
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Run, Study

NO_VALUE = "(none)"
Key = tuple[str, ...]


def field_values(results: Sequence[Result], field: str) -> list[str | None]:
    rows = [{**r.metadata, **r.annotations} if r.annotations else r.metadata for r in results]
    names = dict.fromkeys(name for row in rows for name in row)
    path = field if field in names else field.removeprefix("metadata.")
    if dotted.head(path) not in names:
        path = next((name for name in names if name.casefold() == path.casefold()), path)
    values = [dotted.pick(row, path) for row in rows]
    if all(value is None for value in values):
        values = [dotted.pick(row, field) for row in rows]
    if field in ("id", "goal") and field not in names:
        values = [getattr(result, field) for result in results]
    if all(value is None for value in values):
        listed = one_line(", ".join(["id", "goal", *names]), 600)
        raise InputError(f"No record has the field {field}. The fields are: {listed}.")
    return [as_text(value) for value in values]


def split(study: Study, fields: Sequence[str]) -> dict[Key, Run]:
    """Each run's parts. A key has the run's name, if there are several, and then the values."""
    columns = [[value or NO_VALUE for value in field_values(study.results, f)] for f in fields]
    values, parts = zip(*columns, strict=True), dict[Key, Run]()
    for run in study.runs:
        prefix = (run.name,) if study.runs[1:] else ()
        if not fields:
            parts[prefix] = run
            continue
        members: dict[Key, list[Result]] = {}
        for result in run.results:
            members.setdefault(prefix + next(values), []).append(result)
        for key in sorted(members, key=lambda key: [*map(naturally, key)]):
            parts[key] = run.part(" / ".join(key), members[key])
    return parts


def naturally(name: str) -> list[str]:
    """Sorts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def as_text(value: object) -> str | None:
    if value is None or value == "":
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
