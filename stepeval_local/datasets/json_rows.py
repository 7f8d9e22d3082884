"""Rows from JSON and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stepeval_local._util.terminal import one_line
from stepeval_local.datasets.rows import Likeness, Row, Unreadable, rivals

MAX_DEPTH = 64
_TOO_DEEP = f"The row is nested more than {MAX_DEPTH} levels deep."
_SPACE = re.compile(r"[\s\ufeff]*")


def json_rows(text: str, likeness: Likeness) -> list[Row]:
    lines = text.split("\n")  # Not splitlines(): a JSON string may hold U+2028.
    filled = [(number, line) for number, line in enumerate(lines, 1) if holds_data(line)]
    if len(filled) > 1 and _are_json_lines([line for _, line in filled[:20]]):
        return [line_row(number, line) for number, line in filled]
    try:
        documents = list(_documents(text))
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise Unreadable(f"it is not valid JSON ({where}: {error.msg})") from error
    except RecursionError as error:
        raise Unreadable(f"it is nested more than {MAX_DEPTH} levels deep") from error
    except ValueError as error:
        raise Unreadable(str(error)) from error
    return records_in(documents[0] if len(documents) == 1 else documents, likeness)


def holds_data(line: str) -> bool:
    """A blank line, a comment or a code fence is no row, and must not count as an error."""
    start = line.lstrip()
    return bool(start) and not start.startswith(("#", "//", "```"))


def line_row(number: int, line: str) -> Row:
    place = f"line {number}"
    try:
        # Files that were joined with `cat` have a byte-order mark in the middle.
        return _row(place, json.loads(line.removeprefix("\ufeff").rstrip().removesuffix(",")))
    except RecursionError:
        return Row(place, problem=_TOO_DEEP)
    except ValueError as error:
        reason = (
            f"column {error.colno}: {error.msg}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        return Row(place, problem=f"The line is not valid JSON ({reason}).")


def records_in(document: Any, likeness: Likeness) -> list[Row]:
    if isinstance(document, list):
        return [_row(f"record {number}", item) for number, item in enumerate(document, 1)]
    if not isinstance(document, dict):
        raise Unreadable("it holds neither an object nor a list")
    readings = {name: rows for name, rows in _readings(document) if rows}
    scores = {name: max(likeness(r.fields) for r in rows[:20]) for name, rows in readings.items()}
    best = rivals(scores)
    if len(lists := [name for name in best if isinstance(document.get(name), list)]) > 1:
        listed = one_line(", ".join(lists), 200)
        raise Unreadable(f"it has several lists of cases ({listed}). Give each a file")
    return readings[best[0]]


def _readings(document: dict[str, Any]) -> Iterator[tuple[str, list[Row]]]:
    """Each way in which an object can hold cases. On a tie, the first wins."""
    values = list(document.values())
    for name, value in document.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield name, [_row(f"record {number}", item) for number, item in enumerate(value, 1)]
    if all(isinstance(value, dict) for value in values):
        yield "(by id)", [_row(f"record {key}", value, key) for key, value in document.items()]
    yield "(one case)", [_row("record 1", document)]
    if all(isinstance(value, dict | list) for value in values):  # As pandas writes by default.
        columns = [value if isinstance(value, dict) else dict(enumerate(value)) for value in values]
        if all(column.keys() == columns[0].keys() for column in columns[1:]) and columns:
            cells = (
                {name: c[at] for name, c in zip(document, columns, strict=True)}
                for at in columns[0]
            )
            yield "(by column)", [_row(f"record {n}", row) for n, row in enumerate(cells, 1)]


def _are_json_lines(lines: list[str]) -> bool:
    """The first line may be a bad row, as long as it is not the start of a longer document."""
    is_row = [not line_row(0, line).problem for line in lines]
    first = lines[0].strip()
    return is_row[0] or (any(is_row) and not first.startswith("[") and first[-1] not in "[{,")


def _documents(text: str) -> Iterator[Any]:
    """One document, or several in a row as `jq` prints them."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    position = 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        document, position = decoder.raw_decode(text, position)
        yield document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Unreadable(
            f"one object has the key {key!r} twice, so one of its values would be lost"
        )
    return fields


def _row(place: str, value: Any, key: str | None = None) -> Row:
    if not isinstance(value, dict):
        return Row(place, problem="The row is not a JSON object.")
    level = [value]
    for _ in range(MAX_DEPTH):
        inside = (
            item for each in level for item in (each.values() if type(each) is dict else each)
        )
        if not (level := [item for item in inside if type(item) in (dict, list)]):
            return Row(place, value, key=key)
    return Row(place, problem=_TOO_DEEP)
