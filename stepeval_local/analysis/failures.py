"""Every failure with the steps that it cites, and what recurs among them."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from stepeval_local.protocol.case import GoalKey, goal_key
from stepeval_local.protocol.verdict import Failure
from stepeval_local.records.result import CitedStep, Result
from stepeval_local.runs.run import Run

CITING = ("reference_only", "candidate_only", "both", "neither")
_MOST_MISSED = 20


class Found(NamedTuple):
    run: str
    row: int
    result: Result
    failure: Failure

    @property
    def cites(self) -> str:
        reference, candidate = self.failure.L1_steps, self.failure.L2_steps
        if reference:
            return "both" if candidate else "reference_only"
        return "candidate_only" if candidate else "neither"

    def to_dict(self) -> dict[str, Any]:
        cited = self.result.cited_steps(self.failure)
        return {
            "run": self.run,
            "row": self.row,
            "id": self.result.id,
            "goal": self.result.goal,
            "failure": self.failure.failure,
            "cites": self.cites,
            "reference_steps": {s.number: s.text for s in cited if s.side == "reference"},
            "candidate_steps": {s.number: s.text for s in cited if s.side == "candidate"},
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
            Found(run.name, row, result, failure)
            for run in runs
            for row, result in run.rows.items()
            for failure in result.critical_failures or []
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
    missed_by: dict[tuple[GoalKey, CitedStep], list[str]] = defaultdict(list)
    for run in runs:
        for result in run.results:
            judged[goal := goal_key(result)] += bool(result.verdict)
            cited = (s for each in result.critical_failures or [] for s in result.cited_steps(each))
            for step in dict.fromkeys(step for step in cited if step.side == "reference"):
                missed_by[goal, step].append(run.name)
    worst = heapq.nlargest(
        _MOST_MISSED, missed_by.items(), lambda item: (len(set(item[1])), len(item[1]))
    )
    return [
        Missed(goal[0], step.number, step.text, [*dict.fromkeys(names)], len(names), judged[goal])
        for (goal, step), names in worst
    ]
