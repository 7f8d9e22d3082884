"""The valid-plan rate of some results, and how far to trust it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from html import escape
from typing import Any

from stepeval_local._util.statistics import Interval, clustered_interval
from stepeval_local._util.units import counted
from stepeval_local.protocol.case import GoalKey, goal_key
from stepeval_local.records.merging import missing_rows, split_runs
from stepeval_local.records.result import CaseError, JudgeInfo, Result
from stepeval_local.records.sampling import (
    GOALS_AFTER_A_KILL,
    Sample,
    fair_sample,
    is_order_known,
    pooled_sample,
)

WHY_TOO_EARLY = (
    "Quick answers finish first, and they are more often passes. "
    f"Resume the run until it ends, or until its first {GOALS_AFTER_A_KILL} goals are all judged."
)


@dataclass(frozen=True)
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
    judge: JudgeInfo | None  # None unless one judge gave every result.
    size_known: bool = True  # A stream's records do not show whether it ran to its end.
    estimated_from: int | None = None  # The verdicts behind `vpr`, if that is not all of them.
    unchanged: int = 0  # Documents that equal their references, and were not judged.
    is_representative: bool = True  # False where rows are missing and the rest came in no order.

    @property
    def rated(self) -> int:
        """How many verdicts `vpr` comes from."""
        return self.judged if self.estimated_from is None else self.estimated_from

    @property
    def is_too_early(self) -> bool:
        """Whether there are verdicts, but none that can stand for the run."""
        return self.estimated_from == 0

    @property
    def is_complete(self) -> bool:
        return not self.errors and not self.missing

    def reaches(self, vpr: float) -> bool:
        """The gate of `--fail-under`: errors and missing rows count as failures."""
        if not self.cases:
            return self.unchanged > 0
        return self.size_known and (self.vpr_bounds or [0])[0] >= vpr

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        errors = [] if self.errors or not self.cases else ["No errors."]
        return "\n".join([self.rate_line(), *errors, *self.caveats()])

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self))}</p>".replace("\n", "<br>")

    def rate_line(self) -> str:
        if self.is_too_early:
            return "No VPR yet."
        if self.vpr is None:
            return (
                f"No VPR: none of {counted(self.cases, 'case')} was judged."
                if self.cases
                else "Nothing to judge."
            )
        rate = f"VPR {percent(self.vpr)} (95% CI {span(self.vpr_ci95)})"
        if self.estimated_from:
            return f"{rate}, estimated from {counted(self.estimated_from, 'verdict')}."
        return f"{rate}: {self.no_failure:,} of {self.judged:,} judged have no critical failure."

    def caveats(self) -> list[str]:
        lines = []
        if self.missing:
            lines.append(f"UNFINISHED: {self.missing:,} of {self.cases:,} rows have no record.")
        if self.errors:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.errors_by_kind.items())
            lines.append(f"{counted(self.errors, 'error')} ({kinds}), left out of the VPR.")
        if not self.size_known:
            lines.append("SIZE UNKNOWN: these records may be only the start of their run.")
        elif lines:
            lines.append(f"Over all {self.cases:,} rows, the VPR lies in {span(self.vpr_bounds)}.")
        if self.is_too_early:
            lines.append(f"It is too early to estimate the VPR. {WHY_TOO_EARLY}")
        elif self.estimated_from:
            lines.append(
                f"The estimate leaves out {counted(self.judged - self.rated, 'verdict')} that "
                "finished ahead of earlier rows, because quick answers are more often passes."
            )
        if not self.is_representative:
            lines.append("The VPR is that of the judged rows alone. They may not be typical.")
        if self.unchanged:
            lines.append(f"{counted(self.unchanged, 'unchanged file')}, not judged.")
        if self.overridden:
            lines.append(f"The grammar changed a token in {counted(self.overridden, 'verdict')}.")
        return lines


def summarize(
    results: Iterable[Result], *, missing: int | None = None, sample: Iterable[Result] | None = None
) -> Summary:
    """`missing` defaults to the number of rows that the records' runs have and they lack.

    The rate and its interval come from `sample`. That defaults to all results, or of an unfinished
    run, to those that can stand for it.
    """
    results = list(results)
    if missing is None:
        missing = sum(map(missing_rows, _runs_of(results)))
    if sample is None:
        sample = pooled_sample([*map(_sample_of, _runs_of(results))]) if missing else results
    judged = [result for result in results if result.verdict]
    rated = [result for result in sample if result.verdict]
    goals = list(passes_by_goal(rated).values())
    passed, cases = sum(result.verdict == "no_failure" for result in judged), len(results) + missing
    unchanged = {(r.run.name, r.run.unchanged) for r in results if r.run and r.run.unchanged}
    judges = {result.judge.identity: result.judge for result in results}
    size_known = all(result.run.rows for result in results if result.run)
    bounds = (passed / cases, (passed + cases - len(judged)) / cases) if cases else None
    return Summary(
        cases=cases,
        judged=len(judged),
        errors=len(results) - len(judged),
        missing=missing,
        no_failure=passed,
        has_failure=len(judged) - passed,
        overridden=sum(result.usage.grammar_overrides > 0 for result in judged),
        vpr=sum(passes for passes, _ in goals) / len(rated) if rated else None,
        vpr_ci95=clustered_interval(goals) if rated else None,
        vpr_bounds=bounds if size_known else (0, 1),
        errors_by_kind=dict(Counter(r.error.kind for r in results if r.error).most_common()),
        judge=next(iter(judges.values())) if len(judges) == 1 else None,
        size_known=size_known,
        estimated_from=len(rated) if len(rated) < len(judged) else None,
        unchanged=sum(count for _, count in unchanged),
        is_representative=not missing or is_order_known(results),
    )


def _runs_of(results: list[Result]) -> list[list[Result]]:
    return list(split_runs([("the results", results)]).values())


def _sample_of(run: list[Result]) -> Sample:
    missing = missing_rows(run)
    return Sample(fair_sample(run, missing), len(run) + missing)


def passes_by_goal(results: Iterable[Result]) -> dict[GoalKey, tuple[int, int]]:
    """Each goal's passes and verdicts."""
    goals: dict[GoalKey, tuple[int, int]] = {}
    for result in results:
        if result.verdict:
            passes, judged = goals.get(key := goal_key(result), (0, 0))
            goals[key] = passes + (result.verdict == "no_failure"), judged + 1
    return goals


def only_what_counts(result: Result) -> Result:
    """A result with the same summary and none of the text, for a stream that may never end."""
    error = result.error and CaseError(result.error.kind, "")
    goal = str(hash(goal_key(result)))
    return Result(
        id=None,
        verdict=result.verdict,
        error=error,
        goal=goal,
        reference_steps=None,
        candidate_steps=None,
        usage=result.usage,
        judge=result.judge,
    )


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"


def span(interval: Interval | None) -> str:
    return "n/a" if interval is None else f"{interval[0]:.1%} to {interval[1]:.1%}"
