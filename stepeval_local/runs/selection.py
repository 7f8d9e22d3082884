"""Which rows of a dataset a run judges: all, a sample of goals, or one machine's shard."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Self

from stepeval_local._util.errors import InputError
from stepeval_local.inputs.dataset import Dataset
from stepeval_local.protocol.case import AnyCase, goal_key
from stepeval_local.records.run_spec import RunPosition, RunSpec


class Shard(NamedTuple):
    number: int  # From 1.
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            raise InputError(f"Write a shard as I/N with I from 1 to N, such as 1/4, not {text}.")
        return cls(int(parts[1]), int(parts[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


class Row(NamedTuple):
    """A case that a run is to judge."""

    case: AnyCase
    place: str  # Where it is in its file, such as "line 7".
    draw: int  # Goals are judged in the order of their draws, which is the same in any file.
    order: int | None  # As in RunPosition.


class Selection(NamedTuple):
    spec: RunSpec
    rows: dict[int, Row]  # By their numbers in the input.
    absent: int  # If the input is part of an earlier run, the rows of that run that it lacks.


def select(
    dataset: Dataset, sample: int | None = None, seed: int = 0, shard: Shard | None = None
) -> Selection:
    """Both choices go by a hash of goal and reference, so they agree between generators' files."""
    if sample is not None and sample < 1:
        raise InputError(f"A sample needs at least one goal, not {sample}.")
    cases = dataset.cases
    spec, numbers, absent = _whole_run(dataset)
    draws, chosen = _draws(f"sample {seed}", cases), list(range(len(cases)))
    goals = sorted({draw for draw, case in zip(draws, cases, strict=True) if _has_goal(case)})
    if sample and sample < len(goals):
        chosen = [at for at in chosen if draws[at] <= goals[sample - 1]]
        spec = replace(spec, rows=spec.rows and len(chosen) + absent, sample=sample, seed=seed)
    if shard:
        parts = _draws("shard", cases)
        chosen = [at for at in chosen if parts[at] % shard.of == shard.number - 1]
        spec = replace(spec, shard=str(shard))
    rows_so_far = {draw: rows for rows, draw in enumerate(sorted(draws[at] for at in chosen), 1)}

    def order_of(at: int) -> int | None:
        if spec.rows and not absent:
            return rows_so_far[draws[at]]
        # Part of a run is no random sample. Only the order that it had can say which rows are.
        earlier: RunPosition | None = cases[at].origin
        is_as_it_was = earlier and earlier.shard == spec.shard and len(chosen) == len(cases)
        return earlier.order if earlier and is_as_it_was and earlier.row == numbers[at] else None

    rows = {
        numbers[at]: Row(cases[at], dataset.entries[at].place, draws[at], order_of(at))
        for at in chosen
    }
    return Selection(spec, rows, absent)


def _whole_run(dataset: Dataset) -> tuple[RunSpec, Sequence[int], int]:
    """The spec, each case's row number, and how many rows are absent.

    A results file that is judged again stays the sample, shard or unfinished part that it was.
    """
    cases = dataset.cases
    earlier: list[RunPosition] = [case.origin for case in cases if case.origin]
    runs = Counter((each.cases_sha256 or each.name, each.rows, each.seed) for each in earlier)
    absent = sum(max(0, (rows or 0) - present) for (_, rows, _), present in runs.items())
    numbers = [each.row for each in earlier]
    if len(runs) == 1 and len(set(numbers)) == len(cases):
        shards = {each.shard for each in earlier}
        spec = replace(earlier[0].spec, shard=shards.pop() if len(shards) == 1 else None)
        return spec, numbers, absent
    spec = RunSpec(
        name=dataset.name,
        input_sha256=dataset.sha256,
        cases_sha256=_digest(cases),
        rows=len(cases) + absent if all(each.rows for each in earlier) else None,
        unchanged=dataset.unchanged,
    )
    return spec, range(1, len(cases) + 1), absent


def _digest(cases: Iterable[AnyCase]) -> str:
    digest = hashlib.sha256()
    for case in cases:
        digest.update(json.dumps([*goal_key(case), case.candidate_steps]).encode())
    return digest.hexdigest()


def _has_goal(case: AnyCase) -> bool:
    return bool(case.goal and case.reference_steps)


def _draws(purpose: str, cases: Iterable[AnyCase]) -> list[int]:
    """A row too broken to have a goal draws alone, so that a sample has its share of them."""

    @cache
    def draw(key: object) -> int:
        return int.from_bytes(hashlib.sha256(json.dumps([purpose, key]).encode()).digest()[:16])

    return [draw(goal_key(case) if _has_goal(case) else row) for row, case in enumerate(cases, 1)]
