"""Which rows of a dataset a run judges: all, a sample of goals, or one machine's shard."""

import hashlib
import json
from dataclasses import dataclass
from typing import NamedTuple

from stepeval_local.datasets.dataset import Dataset
from stepeval_local.protocol.case import AnyCase, goal_key
from stepeval_local.result import RunPosition


class Shard(NamedTuple):
    number: int  # From 1.
    of: int


@dataclass(frozen=True, slots=True)
class RunRow:
    case: AnyCase
    position: RunPosition


def select(
    dataset: Dataset, sample: int | None = None, seed: int = 0, shard: Shard | None = None
) -> list[RunRow]:
    """Both choices go by a hash of goal and reference, so they agree between generators' files."""
    cases = dict(enumerate(dataset.cases, 1))
    digest = hashlib.sha256()
    for case in cases.values():
        digest.update(json.dumps([*goal_key(case), case.candidate_steps]).encode())
    if sample:
        draws = {row: _draw(f"sample {seed}", row, case) for row, case in cases.items()}
        goals = sorted({draws[row] for row, case in cases.items() if _has_goal(case)})
        if sample < len(goals):
            cases = {row: case for row, case in cases.items() if draws[row] <= goals[sample - 1]}
        else:
            sample = None
    size, part = len(cases) + dataset.absent_rows, shard and f"{shard.number}/{shard.of}"
    run = size, digest.hexdigest(), sample, seed if sample else None, part
    return [
        RunRow(case, RunPosition(dataset.name, dataset.sha256, row, *run))
        for row, case in cases.items()
        if not shard or _draw("shard", row, case) % shard.of == shard.number - 1
    ]


def _has_goal(case: AnyCase) -> bool:
    return bool(case.goal and case.reference_steps)


def _draw(purpose: str, row: int, case: AnyCase) -> int:
    """A row too broken to have a goal draws alone, so that a sample has its share of them."""
    key = json.dumps([purpose, goal_key(case) if _has_goal(case) else row])
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:16])
