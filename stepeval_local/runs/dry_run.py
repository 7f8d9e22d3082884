"""How the inputs were understood and how long they would take, found without a model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from operator import itemgetter
from typing import Any, Self

from stepeval_local._util.statistics import wilson
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.judge.speeds import known_speed
from stepeval_local.protocol.case import BadCase, Case, case_key, goal_key, size_problem
from stepeval_local.runs.selection import Selection

Placed = tuple[str, Case]  # With its place in the file.


@dataclass(frozen=True)
class Reading:
    """One input's."""

    name: str
    notes: list[str]
    fields: dict[str, str]
    cases: list[Placed]
    bad_rows: list[dict[str, str]]

    @classmethod
    def of(cls, chosen: Selection) -> Self:
        dataset, cases, bad_rows = chosen.dataset, [], []
        for place, case in zip(chosen.places, chosen.cases, strict=True):
            if problem := case.problem if isinstance(case, BadCase) else size_problem(case):
                kind = case.kind if isinstance(case, BadCase) else "too_long"
                bad_rows.append({"place": place, "problem": problem, "kind": kind})
            elif isinstance(case, Case):
                cases.append((place, case))
        fields = {role: path for role, path in asdict(dataset.fields).items() if path}
        return cls(dataset.name, dataset.notes(), fields, cases, bad_rows)

    def to_dict(self) -> dict[str, Any]:
        cases = self.cases
        return {
            "rows": len(cases) + len(self.bad_rows),
            "distinct_cases": len({case_key(case) for _, case in cases}),
            "fields": self.fields,
            "first_case": asdict(cases[0][1]) if cases else None,
            "steps": {side: _extremes(cases, side) for side in ("reference", "candidate") if cases},
            "left_out": [
                {"place": place, "id": case.id, "left_out": [*map(asdict, case.left_out)]}
                for place, case in cases
                if case.left_out
            ],
            "bad_rows": self.bad_rows,
        }


@dataclass(frozen=True)
class Estimate:
    """For a run from the start. `goals` is how many of them the time limit would cover."""

    seconds: float
    measured_on_cases: int
    goals: int
    all_goals: int
    margin: float  # Half the width of a VPR's 95% interval on that many goals, at its widest.


@dataclass(frozen=True)
class DryRun:
    readings: list[Reading]
    estimate: Estimate | None  # Once a speed has been measured on this machine.

    @classmethod
    def of(cls, chosen: Sequence[Selection], options: JudgeOptions, limit: float | None) -> Self:
        readings, speed = [*map(Reading.of, chosen)], known_speed(options)
        cases = list({case_key(case): case for each in readings for _, case in each.cases}.values())
        if not speed or not cases:
            return cls(readings, None)
        seconds, goals = speed.seconds_for(cases), len(set(map(goal_key, cases)))
        covered = max(1, min(goals, int(goals * limit / seconds))) if limit else goals
        return cls(
            readings, Estimate(seconds, speed.cases, covered, goals, wilson(0.5, covered)[1] - 0.5)
        )

    @property
    def bad_rows(self) -> list[dict[str, str]]:
        return [row for each in self.readings for row in each.bad_rows]

    def to_dict(self) -> dict[str, Any]:
        runs = {each.name: each.to_dict() for each in self.readings}
        found = {"runs": runs} if len(runs) > 1 else next(iter(runs.values()))
        return found | {"estimate": self.estimate and asdict(self.estimate)}


def _extremes(cases: Sequence[Placed], side: str) -> dict[str, dict[str, Any]]:
    counts = [(len(getattr(case, f"{side}_steps")), place) for place, case in cases]
    ends = {"fewest": min(counts, key=itemgetter(0)), "most": max(counts, key=itemgetter(0))}
    return {name: {"steps": steps, "place": place} for name, (steps, place) in ends.items()}
