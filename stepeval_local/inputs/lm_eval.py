"""Reads the samples that lm-eval-harness logs. It writes each sample once for each filter."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil, gcd
from typing import Any

from stepeval_local.inputs.replies import Reply
from stepeval_local.inputs.rows import Row

_NOT_GENERATED = "The sample holds log-likelihoods, not a plan. Use a `generate_until` task."


def is_lm_eval_sample(fields: Mapping[str, Any]) -> bool:
    return "filtered_resps" in fields


def once_each(rows: list[Row]) -> list[Row]:
    """Remove the repeats of each logged sample, and put its reply in the row's `found`."""
    copies: dict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        if is_lm_eval_sample(row.fields):
            copies[_identity(row.fields)].append(index)
    if not copies:
        return rows
    groups = [[rows[index].fields for index in indexes] for indexes in copies.values()]
    kept = {
        indexes[position]
        for indexes, positions in zip(copies.values(), _samples_among(groups), strict=True)
        for position in positions
    }
    filters = {str(sample.get("filter")) for group in groups for sample in group}
    has_several_filters = len(filters) > 1 or len(kept) < sum(map(len, groups))
    return [
        _with_reply(row, has_several_filters) if index in kept else row
        for index, row in enumerate(rows)
        if index in kept or not is_lm_eval_sample(row.fields)
    ]


def _identity(sample: Mapping[str, Any]) -> str:
    """Return a key for a sample. `doc_id` is not enough, because each task counts from 0."""
    return repr([sample.get(name) for name in ("doc_id", "doc", "target", "arguments", "resps")])


def _samples_among(groups: Sequence[Sequence[Mapping[str, Any]]]) -> Iterator[list[int]]:
    """For each group of rows with the same key, yield the positions of the rows to keep.

    Two runs in one file may have given the same reply, so all the rows of one filter are kept.
    Older logs do not name the filter, so a task's number of filters is estimated: the greatest
    common divisor of its groups' sizes, or the most filtered forms of one reply if that is more.
    """
    filters = [[repr(s.get("filter", s["filtered_resps"])) for s in group] for group in groups]
    copies: dict[Hashable, int] = defaultdict(int)
    forms: dict[Hashable, int] = defaultdict(int)
    for group, names in zip(groups, filters, strict=True):
        task = _task(group[0])
        copies[task], forms[task] = gcd(copies[task], len(group)), max(forms[task], len({*names}))
    for group, names in zip(groups, filters, strict=True):
        task = _task(group[0])
        [(commonest, _)] = Counter(names).most_common(1)
        positions = [at for at, name in enumerate(names) if name == commonest]
        runs = ceil(len(group) / max(copies[task], forms[task]))
        yield positions if "filter" in group[0] else positions[:runs]


def _task(sample: Mapping[str, Any]) -> Hashable:
    """Return a key for a sample's task. Logs do not name tasks, but their field names differ."""
    doc = sample.get("doc")
    return frozenset(sample), frozenset(doc if isinstance(doc, dict) else ())


def _with_reply(row: Row, has_several_filters: bool) -> Row:
    """Attach the reply. Use the raw replies if a filter may have dropped some or found nothing."""
    raw, filtered = _flat(row.fields.get("resps", [])), _flat(row.fields["filtered_resps"])
    prefers_raw = has_several_filters or len(raw) > 1 or filtered in ([], [""], ["[invalid]"])
    # A filter may turn one reply into a list. That list is its steps.
    replies = raw if raw and prefers_raw else _as_list(row.fields["filtered_resps"])

    bulky = ("resps", "filtered_resps", "arguments")  # The last is the prompt, with its examples.
    fields = {name: value for name, value in row.fields.items() if name not in bulky}
    if fields.get("target") in ("", "0", 0):  # A task with no target writes these.
        del fields["target"]
    if isinstance(fields.get("doc"), dict):
        fields = fields.pop("doc") | fields
    found = {"reply": [*map(Reply, replies)] or Reply(None)}
    problem = _NOT_GENERATED if any(map(_is_likelihood, raw)) else None
    return replace(row, fields=fields, found=found, written=row.fields, problem=problem)


def _is_likelihood(reply: Any) -> bool:
    """Whether a reply is a pair of a log-likelihood and lm-eval's `is_greedy` flag."""
    return isinstance(reply, list) and len(reply) == 2 and str(reply[1]) in ("True", "False")


def _flat(value: Any) -> list[Any]:
    return [reply for request in _as_list(value) for reply in _as_list(request)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
