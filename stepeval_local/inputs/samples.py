"""Finds the candidates that a path leads to in a row: one, or one for each of several samples."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from stepeval_local._util import dotted
from stepeval_local.inputs.replies import Reply, as_text, is_chat, is_choice, replies_in
from stepeval_local.inputs.rows import Row, require_few_rows
from stepeval_local.inputs.steps.values import data_in, read_reply, read_steps

# A list under one of these names holds samples, whatever they look like.
_SAMPLE_LISTS = ("completions", "responses", "generations", "samples", "replies", "rollouts")
_PLAN_NAMES = re.compile(
    "(generated_)?text|content|completion|response|output|generation|plan|steps"
)
_PROBED_ROWS = 20


def samples_at(row: Row, path: str, in_lists: bool = False) -> list[Reply]:
    """Return the samples at a path, at least one. With `in_lists`, any list there holds samples."""
    fields = row.reachable
    if not in_lists and _is_plain(value := fields.get(path)) and path.lower() not in _SAMPLE_LISTS:
        return [Reply(value)]  # A fast path for the most common case.
    name, rest = (path, ()) if path in fields else dotted.first_name(fields, dotted.parts_of(path))
    return _follow(fields.get(name), name, rest, in_lists)


def lists_hold_samples(rows: Sequence[Row], path: str) -> bool:
    """Whether most lists at a path hold whole plans, not steps.

    It is decided for the file, since a row of blank or one-line samples looks like a list of steps.
    """
    listing = (row for row in rows if not isinstance(row.fields.get(path), str))
    probed = islice(listing, _PROBED_ROWS)
    values = (reply.value for row in probed for reply in samples_at(row, path))
    lists = (value for value in values if isinstance(value, list) and len(value) > 1)
    votes = [_are_whole_plans([*filter(None, items)]) for items in lists if any(items)]
    return 2 * sum(votes) > len(votes)


def leads_to_plans(rows: Sequence[Row], path: str) -> bool:
    """Whether the path finds a plan in any row, which shows that the path itself is right."""
    return any(reply.value for row in rows for reply in samples_at(row, path))


def is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def _is_plain(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, str)


def _are_whole_plans(items: list[Any]) -> bool:
    if all(isinstance(item, list) for item in items):
        return True
    if not all(isinstance(item, str) for item in items):
        return False
    try:
        return len(read_steps(items).steps) > len(items)  # One plan, beside blank ones.
    except ValueError:  # A list of texts raises this only if they are whole plans.
        return True


def _is_cut_short(text: str) -> bool:
    """Whether a reply ends before its plan begins, or in the middle of JSON."""
    with suppress(ValueError):
        found = read_reply(text)
        return found.is_broken_json or not found.steps
    return False


def _follow(value: Any, name: str, rest: dotted.Parts, in_lists: bool) -> list[Reply]:
    """Follow the path `rest` from `value`, and return the replies. `name` is `value`'s key."""
    is_named = name.casefold() in _SAMPLE_LISTS
    if isinstance(value, str) and (rest or is_named):
        value = data_in(value) or value
    picks_one = bool(rest) and dotted.is_index(rest[0])
    holds_samples = is_named or (in_lists and not rest)
    if isinstance(value, list) and not picks_one and (holds_samples or _are_replies(value)):
        return _each(value, rest[1:] if rest[:1] == (dotted.EACH,) else rest)
    if not rest:
        return replies_in(value) or [Reply(value)]

    if isinstance(value, str):
        return [_inside(Reply(value), rest)]
    if isinstance(value, Mapping):
        name, after = dotted.first_name(value, rest)
        found = _follow(value.get(name), name, after, in_lists)
    elif picks_one:
        found = _follow(dotted.follow(value, rest[:1]), rest[0], rest[1:], in_lists)
    else:
        gathered = dotted.follow(value, rest, data_in)
        is_nowhere = bool(gathered) and all(each is None for each in gathered)
        found = _follow(None if is_nowhere else gathered, "", (), in_lists)
    return _within_reply(value, rest, found)


def _within_reply(value: Any, rest: dotted.Parts, found: list[Reply]) -> list[Reply]:
    """Correct what a path `found` inside an API's response, and keep the response's details.

    Reasoning is never taken for the plan, nor a message's parts for steps. A path that finds
    nothing in the response is tried inside the reply's text.
    """
    replies = replies_in(value)
    if len(replies) == 1 and _leads_to_parts(value, rest):
        return replies
    if not replies or len(found) > 1:
        return found
    [picked] = found
    if picked.value is None and not picked.instead_of_json:
        return [_inside(reply, rest) for reply in replies]
    if len(replies) > 1 or is_chat(value):
        return found
    [reply] = replies
    if picked.value in reply.thoughts:
        return [reply]
    details, text = {**reply.details, **picked.details}, picked.instead_of_json
    return [replace(reply, value=picked.value, details=details, instead_of_json=text)]


def _leads_to_parts(value: Any, rest: dotted.Parts) -> bool:
    found = dotted.follow(value, rest) if isinstance(value, dict) else None
    return rest[-1] in ("content", "parts", "text") and isinstance(found, list) and any(found)


def _inside(reply: Reply, rest: dotted.Parts) -> Reply:
    found = dotted.follow(reply.value, rest, data_in)
    if found is not None or not isinstance(reply.value, str):
        return replace(reply, value=found)
    if _is_cut_short(reply.value):
        return reply
    return replace(reply, value=None, instead_of_json=None if data_in(reply.value) else reply.value)


def _are_replies(items: list[Any]) -> bool:
    return bool(items) and all(isinstance(item, Reply) or is_choice(item) for item in items)


def _each(items: list[Any], rest: dotted.Parts) -> list[Reply]:
    require_few_rows(len(items))
    return [reply for item in items for reply in _sample(item, rest)] or [Reply(None)]


def _sample(item: Any, rest: dotted.Parts) -> list[Reply]:
    """Read one sample. In an object, the fields beside the plan are kept as details."""
    if not isinstance(item, dict) or replies_in(item):
        return _follow(item, "", rest, in_lists=False)
    plans = [*filter(_PLAN_NAMES.fullmatch, item)]
    if not rest and len(plans) != 1:
        return [Reply(as_text(item))]
    rest = rest or (plans[0],)
    details = {name: value for name, value in item.items() if name != rest[0]}
    replies = _follow(item, "", rest, in_lists=False)
    return [replace(reply, details={**details, **reply.details}) for reply in replies]
