"""Records in groups, by fields of their metadata or ones that a user added."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal

from stepeval_local._util import dotted
from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import one_line
from stepeval_local.records.result import Result
from stepeval_local.runs.run import Run
from stepeval_local.runs.study import Study

NO_VALUE = "(none)"
Key = tuple[str, ...]

_WHOLE_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
# Inside a name, only a number such as the 0.25 of temp=0.25 is surely a fraction.
_TEXT_AND_NUMBER = re.compile(r"([^0-9]*)((?<![v.])0\.[0-9]++(?!\.)|[0-9]*)")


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
    """Split each run into groups. A key has the run's name, if there are several, and values."""
    columns = [[value or NO_VALUE for value in field_values(study.results, f)] for f in fields]
    values, parts = zip(*columns, strict=True), dict[Key, Run]()
    for run in study.runs:
        prefix = (run.name,) if len(study.runs) > 1 else ()
        if not fields:
            parts[prefix] = run
            continue
        members: dict[Key, list[int]] = {}
        for row in run.rows:
            members.setdefault(next(values), []).append(row)
        for group in sorted(members, key=lambda group: [*map(naturally, group)]):
            parts[prefix + group] = run.part(" / ".join(prefix + group), group, members[group])
    return parts


def naturally(name: str) -> list[tuple[str, Decimal]]:
    """A key for sorting, by which 2 comes before 10, 0.25 before 0.5, and v1.9 before v1.10."""
    if _WHOLE_NUMBER.fullmatch(name):
        return [("", Decimal(name))]
    return [(text, Decimal(number or -1)) for text, number in _TEXT_AND_NUMBER.findall(name)]


def as_text(value: object) -> str | None:
    if value is None or value == "":
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
