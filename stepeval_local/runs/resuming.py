"""What a run keeps from earlier records: their verdicts, and the fields that a user added."""

import stat
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from stepeval_local._util.errors import InputError
from stepeval_local.protocol.case import AnyCase, BadCase, CaseKey, case_key
from stepeval_local.records.reading import first_result, read_results
from stepeval_local.records.result import JudgeInfo, Result
from stepeval_local.runs.results_file import SET_ASIDE_ENDING

Answers = dict[CaseKey, Result]


def still_stands(record: Result, judge: JudgeInfo) -> bool:
    """Errors are tried again, but a cut-off answer would only be cut off in the same place."""
    if record.judge.identity != judge.identity:
        return False
    if record.error is None:
        return True
    return record.error.kind == "truncated" and judge.max_tokens <= record.judge.max_tokens


def standing_answers(records: Sequence[Result], judge: JudgeInfo) -> Answers:
    """Find the cases that need no judging again. Of two answers to one case, the first wins."""
    return {case_key(each): each for each in reversed(records) if still_stands(each, judge)}


def answers_beside(
    own_files: Sequence[Path], judge: JudgeInfo, wanted: Container[CaseKey]
) -> Answers:
    """Find what the same judge has answered in the folder's other results files."""
    answers: Answers = {}
    for path in _other_files(own_files):
        first = first_result(path)
        if first and first.judge.identity == judge.identity:
            with suppress(InputError):  # A damaged file only costs the time to judge again.
                found = standing_answers(read_results(path), judge)
                answers |= {key: each for key, each in found.items() if key in wanted}
    return answers


def _other_files(own_files: Sequence[Path]) -> list[Path]:
    folder = own_files[0].parent
    # Anyone can put a file into a folder such as /tmp.
    if not folder.is_dir() or folder.stat().st_mode & stat.S_ISVTX:
        return []
    paths = [*folder.glob(f"*.jsonl{SET_ASIDE_ENDING}"), *folder.glob("*.jsonl")]
    return sorted(set(paths) - set(own_files), reverse=True)


def match_records(cases: Mapping[int, AnyCase], records: Sequence[Result]) -> dict[int, int]:
    """For each row, find the index of its earlier record. Ids tell identical cases apart."""
    matched: dict[int, int] = {}
    keys: list[Callable[[AnyCase | Result], Hashable]] = [_case_and_id, _case_unless_a_review]
    for key_of in keys:
        taken, free = set(matched.values()), defaultdict(list)
        for index in reversed(range(len(records))):
            if index not in taken:
                free[key_of(records[index])].append(index)
        for row, case in cases.items() if free else ():
            if row not in matched and (indexes := free.get(key_of(case))):
                matched[row] = indexes.pop()
    return matched


def _case_and_id(each: AnyCase | Result) -> Hashable:
    return case_key(each), str(each.id)


def _case_unless_a_review(each: AnyCase | Result) -> Hashable:
    """A review has no steps to know it by, and a note on one file must not pass to another."""
    if isinstance(each, Result):
        is_review = each.needs_review
    else:
        is_review = isinstance(each, BadCase) and each.kind == "needs_review"
    return _case_and_id(each) if is_review else case_key(each)


def filled_fields(metadata: Mapping[str, Any]) -> list[str]:
    return [name for name, value in metadata.items() if not _is_blank(value)]


def input_fields(record: Result) -> Sequence[str]:
    return (record.run and record.run.input_fields) or ()


def added_metadata(
    case: AnyCase, earlier: Result, earlier_columns: Container[str]
) -> dict[str, Any]:
    """Find what a user put into a record's metadata. A value in the input wins over it."""

    def is_added(name: str, value: object) -> bool:
        if _is_blank(value):  # It may be an empty cell of a column that has since been removed.
            return name not in case.metadata and name not in earlier_columns
        return name not in input_fields(earlier) and _is_blank(case.metadata.get(name))

    return {name: value for name, value in earlier.metadata.items() if is_added(name, value)}


def without_removed_columns(records: Iterable[Result], columns: Container[str]) -> list[Result]:
    """Drop the values of columns that the input no longer has."""

    def trimmed(record: Result) -> Result:
        from_input = input_fields(record)
        kept = {n: v for n, v in record.metadata.items() if n in columns or n not in from_input}
        return replace(record, metadata=kept) if len(kept) < len(record.metadata) else record

    return [*map(trimmed, records)]


def _is_blank(value: object) -> bool:
    """A data frame writes NaN for an empty cell."""
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or (isinstance(value, str) and not value)
