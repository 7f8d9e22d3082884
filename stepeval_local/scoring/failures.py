"""Every failure with the steps that it cites, and what recurs among them."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from stepeval_local.protocol.case import GoalKey, goal_key
from stepeval_local.protocol.verdict import Failure, cited_steps
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Run

CITING = ("reference_only", "candidate_only", "both", "neither")
_MOST_MISSED = 20


class Found(NamedTuple):
    run: str
    result: Result
    failure: Failure

    @property
    def cites(self) -> str:
        reference, candidate = self.failure.L1_steps, self.failure.L2_steps
        if reference:
            return "both" if candidate else "reference_only"
        return "candidate_only" if candidate else "neither"

    def to_dict(self) -> dict[str, Any]:
        result, failure = self.result, self.failure
        return {
            "run": self.run,
            "row": result.run and result.run.row,
            "id": result.id,
            "goal": result.goal,
            "failure": failure.failure,
            "cites": self.cites,
            "reference_steps": cited_steps(result.reference_steps, failure.L1_steps),
            "candidate_steps": cited_steps(result.candidate_steps, failure.L2_steps),
        }


@dataclass(frozen=True)
class Missed:
    """A reference step, and the candidates for its goal that have a failure citing it."""

    goal: str | None
    step: int
    text: str
    runs: list[str]
    candidates: int
    judged: int


@dataclass(frozen=True)
class Failures:
    counts: dict[str, dict[str, int]]  # By run, and by what a failure cites.
    most_missed: list[Missed]
    found: list[Found]

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Self:
        found = [
            Found(run.name, r, failure)
            for run in runs
            for r in run.results
            for failure in r.critical_failures or []
        ]
        tally = Counter((each.run, each.cites) for each in found)
        counts = {run.name: {cites: tally[run.name, cites] for cites in CITING} for run in runs}
        return cls(counts, _most_missed(runs), found)

    def to_dict(self) -> dict[str, Any]:
        return {
            "failure_counts": self.counts,
            "most_missed": [*map(vars, self.most_missed)],
            "failures": [each.to_dict() for each in self.found],
        }


def _most_missed(runs: Sequence[Run]) -> list[Missed]:
    judged: Counter[GoalKey] = Counter()
    missed_by: dict[tuple[GoalKey, int], list[str]] = defaultdict(list)
    for run in runs:
        for result in run.results:
            judged[goal := goal_key(result)] += bool(result.verdict)
            numbers = [n for failure in result.critical_failures or [] for n in failure.L1_steps]
            for number in cited_steps(result.reference_steps, numbers):
                missed_by[goal, number].append(run.name)
    worst = heapq.nlargest(
        _MOST_MISSED, missed_by.items(), lambda item: (len(set(item[1])), len(item[1]))
    )
    return [
        Missed(
            goal[0],
            number,
            (goal[1] or ())[number - 1],
            list(dict.fromkeys(names)),
            len(names),
            judged[goal],
        )
        for (goal, number), names in worst
    ]
