"""Reads rows from JSON and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from stepeval_local._util.terminal import one_line
from stepeval_local.inputs.inspect_log import is_json_log, json_log_rows
from stepeval_local.inputs.json_records import TOO_DEEP, json_row, records_in, ungrouped
from stepeval_local.inputs.rows import (
    MAX_DEPTH,
    MAX_JSON_CONTAINERS,
    MAX_ROWS,
    Likeness,
    Row,
    Unreadable,
    limited,
    require_at_most,
)

_SPACE = re.compile(r"[\s\ufeff]*")
# A blank line, a comment or a code fence is not a row, and must not count as an error.
# Only \n ends a line: a JSON string may hold U+2028.
_DATA_LINE = re.compile(r"(?m)^[^\S\n]*+(?!#|//|```).+")


def json_rows(text: str, likeness: Likeness) -> list[Row]:
    require_at_most(MAX_JSON_CONTAINERS, _containers_in(text), "JSON objects and lists")
    first_lines = [line for _, line in islice(_data_lines(text), 20)]
    if len(first_lines) > 1 and _are_json_lines(first_lines):
        if text.count("\n") >= MAX_ROWS:  # Counting the rows is much faster than parsing them.
            limited(1 for _ in _DATA_LINE.finditer(text))
        return ungrouped([line_row(*each) for each in _data_lines(text)], likeness)
    try:
        documents = limited(_documents(text))
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise Unreadable(f"it is not valid JSON ({where}: {error.msg})") from error
    except RecursionError as error:
        raise Unreadable(f"it is nested more than {MAX_DEPTH} levels deep") from error
    except ValueError as error:
        raise Unreadable(str(error)) from error
    return document_rows(documents[0] if len(documents) == 1 else documents, likeness)


def document_rows(document: Any, likeness: Likeness) -> list[Row]:
    return json_log_rows(document) if is_json_log(document) else records_in(document, likeness)


def holds_data(line: str) -> bool:
    return bool(_DATA_LINE.match(line))


def line_row(number: int, line: str) -> Row:
    place, containers = f"line {number}", _containers_in(line)
    try:
        require_at_most(MAX_JSON_CONTAINERS, containers, "JSON objects and lists")
        # Files that were joined with `cat` have a byte-order mark in the middle.
        value = _DECODER.decode(line.removeprefix("\ufeff").rstrip().removesuffix(","))
    except RecursionError:
        return Row(place, problem=TOO_DEEP)
    except Unreadable as error:
        return Row(place, problem=f"The line cannot be read: {error}.")
    except ValueError as error:
        reason = (
            f"column {error.colno}: {error.msg}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        return Row(place, problem=f"The line is not valid JSON ({reason}).")
    is_shallow = isinstance(value, dict) and containers < MAX_DEPTH
    return Row(place, value) if is_shallow else json_row(place, value)


def _containers_in(text: str) -> int:
    """Return an upper bound on the number of objects and lists. Strings may hold brackets too."""
    return text.count("{") + text.count("[")


def _data_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that holds data, with its number, without making a list of all lines."""
    number, position = 1, 0
    for found in _DATA_LINE.finditer(text):
        number += text.count("\n", position, found.start())
        position = found.end()
        yield number, found[0]


def _are_json_lines(lines: list[str]) -> bool:
    """Whether these are JSON Lines. The first may be a bad row, unless it opens a longer value."""
    if not line_row(0, lines[0]).problem:
        return True
    first = lines[0].strip()
    has_row = any(not line_row(0, line).problem for line in lines)
    return has_row and not first.startswith("[") and first[-1] not in "[{,"


def _documents(text: str) -> Iterator[Any]:
    """Yield each JSON value in the text. Tools such as `jq` print several, one after another."""
    position = 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        document, position = _DECODER.raw_decode(text, position)
        yield document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Unreadable(
            f"one object has the key '{one_line(key)}' twice, so one of its values would be lost"
        )
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
