"""Which rows of a dataset a run judges: all, a sample of goals, or one machine's shard."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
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


@dataclass(frozen=True)
class Selection:
    """A dataset's cases in one run, with their positions."""

    dataset: Dataset
    cases: list[AnyCase]
    places: list[str]
    draws: list[
        int
    ]  # Sorting by these gives the goals' seeded order, which is the same in any file.


def select(
    dataset: Dataset, sample: int | None = None, seed: int = 0, shard: Shard | None = None
) -> Selection:
    """Both choices go by a hash of goal and reference, so they agree between generators' files."""
    if sample is not None and sample < 1:
        raise InputError(f"A sample needs at least one goal, not {sample}.")
    cases = dataset.cases
    draws, chosen = _draws(f"sample {seed}", cases), list(range(len(cases)))
    goals = sorted({draw for draw, case in zip(draws, cases, strict=True) if _has_goal(case)})
    changes: dict[str, Any] = {"name": dataset.name}
    if sample and sample < len(goals):
        chosen = [at for at in chosen if draws[at] <= goals[sample - 1]]
        size = len(chosen) + dataset.absent_rows if dataset.is_size_known else None
        changes |= {"rows": size, "sample": sample, "seed": seed}
    if shard:
        parts = _draws("shard", cases)
        chosen = [at for at in chosen if parts[at] % shard.of == shard.number - 1]
        changes["shard"] = f"{shard.number}/{shard.of}"
    orders = {draw: rows for rows, draw in enumerate(sorted(draws[at] for at in chosen), 1)}
    whole = RunPosition(
        dataset.name, dataset.sha256, 0, len(cases), _digest(cases), unchanged=dataset.unchanged
    )

    def placed(at: int) -> AnyCase:
        """A results file's cases keep their places, and stay the sample or shard that they were."""
        earlier, order = cases[at].run, orders[draws[at]]
        if earlier and (dataset.absent_rows or not dataset.is_size_known):
            # Its rows are no random sample, so only the order that they had can say which are.
            position = replace(
                earlier, **changes, order=None if changes.keys() - {"name"} else earlier.order
            )
        else:
            position = replace(
                earlier or whole, **changes, order=order, row=earlier.row if earlier else at + 1
            )
        return replace(cases[at], run=position)

    places = [dataset.entries[at].place for at in chosen]
    return Selection(dataset, [*map(placed, chosen)], places, [draws[at] for at in chosen])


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
