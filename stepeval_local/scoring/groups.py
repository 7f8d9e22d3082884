"""The value that each record has in a field of its metadata, or one that a user added."""

import json
from collections.abc import Sequence

from stepeval_local._util import dotted
from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import one_line
from stepeval_local.records.result import Result

NO_VALUE = "(none)"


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
    return [_text(value) for value in values]


def group_names(results: Sequence[Result], fields: Sequence[str]) -> list[tuple[str, ...]]:
    columns = [[value or NO_VALUE for value in field_values(results, field)] for field in fields]
    return list(zip(*columns, strict=True)) if columns else [()] * len(results)


def _text(value: object) -> str | None:
    if value is None or value == "":
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
