"""How the inputs were understood and how much is left to judge, found without loading a model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from operator import itemgetter
from typing import Any, NamedTuple, Self

from stepeval_local._util.statistics import wilson
from stepeval_local.protocol.case import BadCase, Case, case_key, goal_key, size_problem
from stepeval_local.runs.active import ActiveRun
from stepeval_local.runs.speeds import Speed
from stepeval_local.runs.study import Study


class BadRow(NamedTuple):
    place: str
    problem: str
    kind: str


@dataclass(frozen=True, repr=False)
class Preview:
    """How one input was understood."""

    name: str
    notes: list[str]
    fields: dict[str, str]
    cases: list[tuple[str, Case]]  # Each with its place in the file.
    bad_rows: list[BadRow]
    to_judge: list[Case]  # The distinct cases that have no verdict yet.

    @classmethod
    def of(cls, run: ActiveRun) -> Self:
        cases, bad_rows = [], []
        for row in run.rows.values():
            if isinstance(row.case, BadCase):
                bad_rows.append(BadRow(row.place, row.case.problem, row.case.kind))
            elif problem := size_problem(row.case):
                bad_rows.append(BadRow(row.place, problem, "too_long"))
            else:
                cases.append((row.place, row.case))
        fields = {role: path for role, path in asdict(run.dataset.fields).items() if path}
        to_judge = {key: case for _, case in cases if (key := case_key(case)) in run.waiting}
        return cls(run.spec.name, run.notes(), fields, cases, bad_rows, [*to_judge.values()])

    def to_dict(self) -> dict[str, Any]:
        cases = self.cases
        first_case = asdict(cases[0][1]) if cases else None
        return {
            "rows": len(cases) + len(self.bad_rows),
            "distinct_cases": len({case_key(case) for _, case in cases}),
            "to_judge": len(self.to_judge),
            "fields": self.fields,
            "first_case": first_case and {n: v for n, v in first_case.items() if n != "origin"},
            "steps": {side: self._extremes(side) for side in ("reference", "candidate") if cases},
            "left_out": [
                {"place": place, "id": case.id, "left_out": [*map(asdict, case.left_out)]}
                for place, case in cases
                if case.left_out
            ],
            "bad_rows": [row._asdict() for row in self.bad_rows],
        }

    def _extremes(self, side: str) -> dict[str, dict[str, Any]]:
        counts = [(len(getattr(case, f"{side}_steps")), place) for place, case in self.cases]
        ends = {"fewest": min(counts, key=itemgetter(0)), "most": max(counts, key=itemgetter(0))}
        return {name: {"steps": steps, "place": place} for name, (steps, place) in ends.items()}


@dataclass(frozen=True)
class Estimate:
    seconds: float  # For the cases that are left.
    measured_on_cases: int
    goals: int  # How many would be done when the time limit is reached.
    all_goals: int
    margin: float  # Half the width of a VPR's 95% interval on that many goals, at its widest.


@dataclass(frozen=True, repr=False)
class DryRun(Study):
    """A study as it stands before any judging. Its runs have only the records that exist."""

    previews: list[Preview]
    to_judge: int  # The distinct cases that have no verdict yet.
    estimate: Estimate | None  # There is none until a speed has been measured on this machine.

    @staticmethod
    def before(
        runs: Sequence[ActiveRun], speed: Speed | None, time_limit: float | None
    ) -> "DryRun":
        previews = [*map(Preview.of, runs)]
        left = list({case_key(case): case for each in previews for case in each.to_judge}.values())
        goals = len({goal_key(case) for each in previews for _, case in each.cases})
        estimate = _estimate(left, goals, speed, time_limit) if speed and left else None
        return DryRun([run.to_run() for run in runs], previews, len(left), estimate)

    @property
    def bad_rows(self) -> list[BadRow]:
        return [row for each in self.previews for row in each.bad_rows]

    def to_dict(self) -> dict[str, Any]:
        runs = {each.name: each.to_dict() for each in self.previews}
        found = {"runs": runs} if len(runs) > 1 else next(iter(runs.values()))
        estimate = self.estimate and asdict(self.estimate)
        return found | {"to_judge": self.to_judge, "estimate": estimate}

    def __repr__(self) -> str:
        names = [run.name for run in self.runs]
        return f"DryRun({names}, to_judge={self.to_judge}, bad_rows={len(self.bad_rows)})"

    def __str__(self) -> str:
        from stepeval_local.render.dry_run import dry_run_text

        return dry_run_text(self)


def _estimate(left: Sequence[Case], goals: int, speed: Speed, time_limit: float | None) -> Estimate:
    seconds, goals_left = speed.seconds_for(left), len(set(map(goal_key, left)))
    share = min(1, time_limit / seconds) if time_limit else 1
    covered = goals - goals_left + max(1, int(goals_left * share))
    return Estimate(seconds, speed.cases, covered, goals, wilson(0.5, covered)[1] - 0.5)
