"""Matching the records of an earlier run to this run's rows, by content."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from stepeval_local.protocol.case import AnyCase, BadCase, case_key
from stepeval_local.records.annotations import is_nested
from stepeval_local.records.result import JudgeInfo, Result


def own_records(cases: Sequence[AnyCase], records: Sequence[Result]) -> dict[int, Result]:
    """Each row's earlier record, by index. Identical cases are told apart by their ids."""
    own: dict[int, Result] = {}
    keys: list[Callable[[AnyCase | Result], Hashable]]
    keys = [_case_and_id, lambda each: _case_and_id(each) if _is_review(each) else case_key(each)]
    for key in keys:
        taken, free = set(map(id, own.values())), defaultdict(list)
        for record in reversed(records):
            if id(record) not in taken:
                free[key(record)].append(record)
        for index, case in enumerate(cases if free else []):
            if index not in own and (matches := free.get(key(case))):
                own[index] = matches.pop()
    return own


def _case_and_id(each: AnyCase | Result) -> Hashable:
    return case_key(each), str(each.id)


def _is_review(each: AnyCase | Result) -> bool:
    """It has no steps to know it by, and a note on one file must not pass to another."""
    if isinstance(each, Result):
        return each.needs_review
    return isinstance(each, BadCase) and each.kind == "needs_review"


def still_stands(record: Result, judge: JudgeInfo) -> bool:
    """Errors are tried again, but a cut-off answer would only be cut off in the same place."""
    if record.error is None:
        return True
    return record.error.kind == "truncated" and judge.max_tokens <= record.judge.max_tokens


def record_for(case: AnyCase, answer: Result, own: Result | None) -> Result:
    """A row's record: an answer to its case, and all that a user added to its earlier record."""
    added = own.annotations.items() if own else ()
    return replace(
        answer,
        id=case.id,
        metadata={**case.metadata, **_added_metadata(case, own)} if own else case.metadata,
        left_out=[*case.left_out],
        run=case.run,
        annotations={name: value for name, value in added if answer is own or not is_nested(name)},
    )


def has_additions(case: AnyCase, own: Result) -> bool:
    return bool(own.annotations or _added_metadata(case, own))


def _added_metadata(case: AnyCase, own: Result) -> dict[str, object]:
    """The input's value wins, unless it has none."""

    def is_blank(value: object) -> bool:
        return value is None or (isinstance(value, str) and not value)

    return {
        name: value
        for name, value in own.metadata.items()
        if name not in case.metadata or (is_blank(case.metadata[name]) and not is_blank(value))
    }
