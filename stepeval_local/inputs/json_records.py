"""Finds the rows in a JSON value, at any depth."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from stepeval_local._util.terminal import log, one_line
from stepeval_local.inputs.rows import (
    KNOWN_LAYOUT,
    MAX_DEPTH,
    WHOLE_CASE,
    Likeness,
    Row,
    Unreadable,
    limited,
    rivals,
)

TOO_DEEP = f"The row is nested more than {MAX_DEPTH} levels deep."
_PROBED_ROWS = 20


@dataclass(frozen=True)
class _Reading:
    """One possible way to read an object as rows."""

    path: str
    rows: Callable[[], Iterator[Row]]
    is_collection: bool = False  # A list or map of rows. Choosing another would lose its rows.


def records_in(document: Any, likeness: Likeness) -> list[Row]:
    if isinstance(document, list):
        return ungrouped(limited(_listed(document)), likeness)
    if not isinstance(document, dict):
        raise Unreadable("it holds neither an object nor a list")
    return _collected(_best_rows(document, likeness))


def ungrouped(rows: list[Row], likeness: Likeness) -> list[Row]:
    """Return the rows, or the rows inside them if each is a group, such as a model's results."""
    return _collected(_ungrouped(rows, likeness))


def json_row(place: str, value: Any, key: str | None = None) -> Row:
    if not isinstance(value, dict):
        return Row(place, problem="The row is not a JSON object.")
    level = [value]
    for _ in range(MAX_DEPTH):
        inside = (
            item for each in level for item in (each.values() if type(each) is dict else each)
        )
        if not (level := [item for item in inside if type(item) in (dict, list)]):
            return Row(place, value, key=key)
    return Row(place, problem=TOO_DEEP)


def _collected(rows: Iterable[Row]) -> list[Row]:
    collected = limited(rows)
    for path in dict.fromkeys(path for row in collected for path in row.unread_lists):
        log.warning("The items in %s are not read, as they are not whole cases.", one_line(path))
    return collected


def _score(rows: Iterable[Row], likeness: Likeness) -> int:
    """Return the best likeness among the first rows, or -1 if there are none."""
    return max((likeness(row.fields) for row in islice(rows, _PROBED_ROWS)), default=-1)


def _best_rows(document: dict[str, Any], likeness: Likeness) -> Iterator[Row]:
    readings = {reading.path: reading for reading in _readings(document, likeness)}
    scores = {path: _score(reading.rows(), likeness) for path, reading in readings.items()}
    best = rivals(scores)
    collections = [path for path in best if readings[path].is_collection]
    if collections and scores[best[0]] < 1:
        # No field name is recognised. Take the largest, so that the error lists its fields.
        return max((readings[path] for path in collections), key=_size).rows()
    if len(collections) > 1 and best[0] in collections:
        listed = one_line(", ".join(collections), 200)
        raise Unreadable(f"it has several lists of cases ({listed}). Put each in its own file")
    if best[0] in collections and scores[best[0]] < WHOLE_CASE:
        # The object may be a single JSON Lines row, with fields that the items of its lists lack.
        line = list(_ungrouped([json_row("record 1", document)], likeness))
        if _score(line, likeness) > scores[best[0]] or _is_generation(document, likeness):
            return iter(line)
    taken = readings[best[0]]
    unread = _incomplete_lists(readings.values(), scores, best) if taken.is_collection else ()
    return (replace(row, unread_lists=unread) for row in taken.rows()) if unread else taken.rows()


def _incomplete_lists(
    readings: Iterable[_Reading], scores: Mapping[str, int], taken: Sequence[str]
) -> tuple[str, ...]:
    """Return the paths of unread lists of incomplete cases, such as examples or failed requests."""
    if scores[taken[0]] >= KNOWN_LAYOUT:
        return ()
    lists = (each.path for each in readings if each.is_collection and each.path not in taken)
    return tuple(path for path in lists if scores[path] >= WHOLE_CASE - 1)


def _is_generation(fields: Mapping[str, Any], likeness: Likeness) -> bool:
    """Whether the fields include a candidate, together with an id or a goal."""
    own = likeness(fields)
    return own > 1 and likeness({**fields, "candidate": ""}) == own


def _size(reading: _Reading) -> int:
    return sum(1 for _ in islice(reading.rows(), 1000))


def _readings(document: dict[str, Any], likeness: Likeness) -> Iterator[_Reading]:
    """Yield each way to read an object as rows. If two score the same, the earlier one is used."""
    yield from _lists_in(document, "", likeness)
    objects = sum(isinstance(value, dict) for value in document.values())
    if objects == len(document):
        yield _Reading("(by id)", partial(_by_id, document))
    yield _Reading("(one case)", lambda: iter([json_row("record 1", document)]))
    if _are_columns(document):
        yield _Reading("(by column)", partial(_by_column, document))
    if 1 < objects < len(document):
        yield _Reading("(by id)", partial(_by_id, document))
    yield from _deeper(document, "", likeness, depth=1)


def _deeper(
    parent: dict[str, Any], path: str, likeness: Likeness, depth: int
) -> Iterator[_Reading]:
    """Yield the collections in nested objects, except in objects that are cases themselves."""
    for name, inner in parent.items():
        if isinstance(inner, dict) and depth < MAX_DEPTH and likeness(inner) < WHOLE_CASE:
            yield from _lists_in(inner, f"{path}{name}.", likeness)
            if inner and all(isinstance(value, dict) for value in inner.values()):
                yield _Reading(f"{path}{name}", partial(_by_id, inner), is_collection=True)
            yield from _deeper(inner, f"{path}{name}.", likeness, depth + 1)


def _lists_in(parent: dict[str, Any], path: str, likeness: Likeness) -> Iterator[_Reading]:
    def rows(items: list[Any]) -> Iterator[Row]:
        return _ungrouped(_listed(items), likeness)

    for name, value in parent.items():
        if _holds_objects(value):
            yield _Reading(f"{path}{name}", partial(rows, value), is_collection=True)


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in _flattened(value))


def _flattened(items: list[Any]) -> Iterator[Any]:
    """Flatten one level of lists, because rows that were saved in batches are a list of lists."""
    for item in items:
        if isinstance(item, list) and item and isinstance(item[0], dict):
            yield from item
        else:
            yield item


def _listed(items: list[Any]) -> Iterator[Row]:
    return (json_row(f"record {n}", item) for n, item in enumerate(_flattened(items), 1))


def _by_id(document: dict[str, Any]) -> Iterator[Row]:
    return (json_row(f"record {key}", value, key) for key, value in document.items())


def _columns(document: dict[str, Any]) -> list[dict[Any, Any]]:
    return [each if isinstance(each, dict) else dict(enumerate(each)) for each in document.values()]


def _are_columns(document: dict[str, Any]) -> bool:
    """Whether the object is a table stored by column, as pandas writes one by default."""
    values = document.values()
    if not values or not all(isinstance(value, dict | list) for value in values):
        return False
    if len(set(map(len, values))) > 1:
        return False
    first, *others = _columns(document)
    return all(column.keys() == first.keys() for column in others)


def _by_column(document: dict[str, Any]) -> Iterator[Row]:
    columns = _columns(document)
    for number, index in enumerate(columns[0], 1):
        cells = {name: column[index] for name, column in zip(document, columns, strict=True)}
        yield json_row(f"record {number}", cells)


def _ungrouped(rows: Iterable[Row], likeness: Likeness) -> Iterator[Row]:
    rows = iter(rows)
    first = list(islice(rows, _PROBED_ROWS))
    are_groups = _are_groups(first, likeness)
    for row in chain(first, rows):
        if are_groups and not row.problem:
            yield from _members(row, likeness)
        else:
            yield row


def _are_groups(rows: Sequence[Row], likeness: Likeness) -> bool:
    """Whether each row is a group of rows. A row that looks like a case is never a group."""
    own = _score(rows, likeness)
    if own >= WHOLE_CASE - 1 or any(_is_generation(row.fields, likeness) for row in rows):
        return False
    groups = (row for row in rows if _is_nested(row, likeness))
    return any(_score(_members(row, likeness), likeness) > max(own, 1) for row in groups)


def _is_nested(row: Row, likeness: Likeness) -> bool:
    return any(isinstance(value, dict | list) for value in _inner(row, likeness).values())


def _inner(group: Row, likeness: Likeness) -> dict[str, Any]:
    """Return the fields that may hold rows. A field with a role, such as `steps`, never does."""
    return {name: value for name, value in group.fields.items() if not likeness({name: None})}


def _members(group: Row, likeness: Likeness) -> Iterator[Row]:
    """Yield a group's rows, each with the group's own fields, such as the generator's name."""
    inner = _inner(group, likeness)
    readings = [*_lists_in(inner, "", likeness), *_deeper(inner, "", likeness, depth=1)]
    scores = {reading.path: _score(reading.rows(), likeness) for reading in readings}
    best = rivals(scores)
    if not best or scores[best[0]] < 1:
        yield replace(group, problem="The group holds no rows.")
        return
    holders = {name for name, value in inner.items() if isinstance(value, dict | list)}
    shared = {name: value for name, value in group.fields.items() if name not in holders}
    unread = _incomplete_lists(readings, scores, best)
    for reading in readings:
        if reading.path not in best:
            continue
        for row in reading.rows():
            place = f"{group.place}, {reading.path} {row.place}"
            yield replace(row, place=place, fields={**shared, **row.fields}, unread_lists=unread)
