"""Which rows of a dataset a run judges: all, a sample of goals, or one machine's shard."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self

from stepeval_local._util.errors import InputError
from stepeval_local.datasets.dataset import Dataset
from stepeval_local.protocol.case import AnyCase, RunPosition, goal_key


class Shard(NamedTuple):
    number: int  # From 1.
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            raise InputError(f"Write a shard as I/N with I from 1 to N, such as 1/4, not {text}.")
        return cls(int(parts[1]), int(parts[2]))


def select(
    dataset: Dataset, sample: int | None = None, seed: int = 0, shard: Shard | None = None
) -> dict[int, AnyCase]:
    """The run's cases with their positions, by their index in the dataset.

    Both choices go by a hash of goal and reference, so they agree between generators' files.
    """
    if sample is not None and sample < 1:
        raise InputError(f"A sample needs at least one goal, not {sample}.")
    cases = dict(enumerate(dataset.cases))
    chosen: dict[str, Any] = {"shard": f"{shard.number}/{shard.of}"} if shard else {}
    if sample:
        draws = {at: _draw(f"sample {seed}", at + 1, case) for at, case in cases.items()}
        goals = sorted({draws[at] for at, case in cases.items() if _has_goal(case)})
        if sample < len(goals):
            cases = {at: case for at, case in cases.items() if draws[at] <= goals[sample - 1]}
            size = len(cases) + dataset.absent_rows if dataset.is_size_known else None
            chosen |= {"rows": size, "sample": sample, "seed": seed}
    whole = RunPosition(dataset.name, dataset.sha256, 0, len(dataset.cases), _digest(dataset.cases))

    def placed(at: int, case: AnyCase) -> AnyCase:
        """A results file's cases keep their places, and stay the sample or shard that they were."""
        position = case.run or replace(whole, row=at + 1)
        return replace(case, run=replace(position, **chosen) if chosen else position)

    return {
        at: placed(at, case)
        for at, case in cases.items()
        if not shard or _draw("shard", at + 1, case) % shard.of == shard.number - 1
    }


def _digest(cases: Iterable[AnyCase]) -> str:
    digest = hashlib.sha256()
    for case in cases:
        digest.update(json.dumps([*goal_key(case), case.candidate_steps]).encode())
    return digest.hexdigest()


def _has_goal(case: AnyCase) -> bool:
    return bool(case.goal and case.reference_steps)


def _draw(purpose: str, row: int, case: AnyCase) -> int:
    """A row too broken to have a goal draws alone, so that a sample has its share of them."""
    key = json.dumps([purpose, goal_key(case) if _has_goal(case) else row])
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:16])
