"""The valid-plan rate (VPR) of some results, and how far to trust it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from stepeval_local._util.statistics import Interval, clustered_interval
from stepeval_local.protocol.case import GoalKey, goal_key
from stepeval_local.records.result import JudgeInfo, Result
from stepeval_local.runs.unfinished import is_order_known


@dataclass(frozen=True, repr=False)
class Summary:
    """`vpr` leaves errors out. `vpr_bounds` counts errors and missing rows both ways."""

    cases: int
    judged: int
    errors: int
    missing: int
    no_failure: int
    has_failure: int
    overridden: int
    vpr: float | None
    vpr_ci95: Interval | None
    vpr_bounds: Interval | None
    errors_by_kind: dict[str, int]
    judge: JudgeInfo | None  # It is None unless one judge gave every result.
    size_known: bool  # A stream's records do not show whether it ran to its end.
    estimated_from: int | None  # How many verdicts `vpr` comes from, if that is not all of them.
    unchanged: int  # Documents that equal their references, and were not judged.
    is_representative: bool  # False if rows are missing and the rest were not chosen at random.

    @classmethod
    def of(
        cls,
        results: Sequence[Result],
        sample: Iterable[Result],
        missing: int = 0,
        unchanged: int = 0,
    ) -> Self:
        """The counts come from `results`, and the rate and its interval from `sample`."""
        judged = [result for result in results if result.verdict]
        goals = list(passes_by_goal(sample).values())
        rated = sum(verdicts for _, verdicts in goals)
        passed = sum(result.verdict == "no_failure" for result in judged)
        cases = len(results) + missing
        judges = {result.judge.identity: result.judge for result in results}
        size_known = all(result.run.rows for result in results if result.run)
        bounds = (passed / cases, (passed + cases - len(judged)) / cases) if cases else None
        return cls(
            cases=cases,
            judged=len(judged),
            errors=len(results) - len(judged),
            missing=missing,
            no_failure=passed,
            has_failure=len(judged) - passed,
            overridden=sum(result.usage.grammar_overrides > 0 for result in judged),
            vpr=sum(passes for passes, _ in goals) / rated if rated else None,
            vpr_ci95=clustered_interval(goals) if rated else None,
            vpr_bounds=bounds if size_known else (0, 1),
            errors_by_kind=dict(Counter(r.error.kind for r in results if r.error).most_common()),
            judge=next(iter(judges.values())) if len(judges) == 1 else None,
            size_known=size_known,
            estimated_from=rated if rated < len(judged) else None,
            unchanged=unchanged,
            is_representative=not missing or is_order_known(results),
        )

    @property
    def rated(self) -> int:
        """How many verdicts `vpr` comes from."""
        return self.judged if self.estimated_from is None else self.estimated_from

    @property
    def is_too_early(self) -> bool:
        """Whether the run has verdicts, but too few yet to estimate its rate."""
        return self.estimated_from == 0

    @property
    def is_complete(self) -> bool:
        return not self.errors and not self.missing

    def reaches(self, vpr: float) -> bool:
        """The test that `--fail-under` makes: errors and missing rows count as failures."""
        if not self.vpr_bounds:
            return self.unchanged > 0
        return self.size_known and self.vpr_bounds[0] >= vpr

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        vpr = None if self.vpr is None else round(self.vpr, 4)
        return (
            f"Summary({vpr=}, judged={self.judged}, errors={self.errors}, missing={self.missing})"
        )

    def __str__(self) -> str:
        from stepeval_local.render.summary import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from stepeval_local.render.notebook import text_html

        return text_html(str(self))


def passes_by_goal(results: Iterable[Result]) -> dict[GoalKey, tuple[int, int]]:
    """Count each goal's passes and verdicts."""
    goals: dict[GoalKey, tuple[int, int]] = {}
    for result in results:
        if result.verdict:
            passes, judged = goals.get(key := goal_key(result), (0, 0))
            goals[key] = passes + (result.verdict == "no_failure"), judged + 1
    return goals
