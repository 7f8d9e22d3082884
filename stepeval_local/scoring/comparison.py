"""Two runs side by side: two generators under one judge, or two judges on the same cases."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from stepeval_local._util.errors import InputError
from stepeval_local._util.statistics import Interval, mean_difference_interval, paired_test
from stepeval_local.protocol.case import GoalKey, case_key
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Run
from stepeval_local.records.summary import WHY_TOO_EARLY, Summary, passes_by_goal
from stepeval_local.scoring.agreement import Agreement

ONLY_THE_ESTIMATE = "Of an unfinished run, only the verdicts behind its estimated VPR are compared."


@dataclass(frozen=True)
class Difference:
    """Each goal counts once, however many candidates it has. `difference` is B minus A."""

    goals: int
    vpr_a: float
    vpr_b: float
    difference: float
    ci95: Interval
    test: str
    p_value: float


@dataclass(frozen=True)
class Flip:
    id: Any
    goal: str | None
    a: str
    b: str


@dataclass(frozen=True)
class Unpaired:
    """One run's rows that took no part."""

    errors: int
    missing: int
    no_partner: int
    no_partner_ids: list[Any]


@dataclass(frozen=True)
class Comparison:
    kind: Literal["generators", "judges"]
    a: Summary
    b: Summary
    unpaired_a: Unpaired
    unpaired_b: Unpaired
    vpr: Difference
    agreement: Agreement | None
    flipped: list[Flip] | None


class Side:
    """A run, ready to be paired with several others. Only its sample takes part."""

    def __init__(self, run: Run) -> None:
        self.run, self.judge = run, run.results[0].judge.identity
        self.cases = set(map(case_key, run.results))
        self.goals = {case[:2] for case in self.cases}
        self.judged = [(case_key(result), result) for result in run.sample if result.verdict]

    def partners_of(self, other: "Side", by_case: bool) -> list[Result]:
        depth = 3 if by_case else 2
        partners = {case[:depth] for case, _ in other.judged}
        return [result for case, result in self.judged if case[:depth] in partners]


def compare_two(a: Side, b: Side) -> Comparison:
    both, shared = f"{a.run.name} and {b.run.name}", {case[:2] for case in a.cases & b.cases}
    if a.judge != b.judge and 2 * len(shared) < len(a.goals & b.goals):
        raise InputError(
            f"{both} differ in both their judge and their cases, so a difference would mean "
            "nothing. Judge one results file again with the other's model."
        )
    by_judge = a.judge != b.judge or a.cases == b.cases
    paired_a, paired_b = a.partners_of(b, by_judge), b.partners_of(a, by_judge)
    if not paired_a:
        raise InputError(_why_nothing_pairs(a.run, b.run))
    pairs = _case_pairs(paired_a, paired_b) if by_judge else []
    verdicts = [(str(one.verdict), str(other.verdict)) for one, other in pairs]
    flipped = [
        Flip(one.id, one.goal, *verdict)
        for (one, _), verdict in zip(pairs, verdicts, strict=True)
        if verdict[0] != verdict[1]
    ]
    return Comparison(
        kind="judges" if by_judge else "generators",
        a=a.run.summary,
        b=b.run.summary,
        unpaired_a=_unpaired(a.run, paired_a),
        unpaired_b=_unpaired(b.run, paired_b),
        vpr=_difference(paired_a, paired_b),
        agreement=Agreement.of(verdicts) if by_judge else None,
        flipped=flipped if by_judge else None,
    )


def _why_nothing_pairs(a: Run, b: Run) -> str:
    for run in (a, b):
        if run.summary.is_too_early:
            return f"It is too early to compare {run.name}. {WHY_TOO_EARLY}"
    reason = f"No goal and reference has a verdict in both {a.name} and {b.name}."
    if a.summary.estimated_from or b.summary.estimated_from:
        return f"{reason} {ONLY_THE_ESTIMATE}"
    return reason


def _case_pairs(a: list[Result], b: list[Result]) -> list[tuple[Result, Result]]:
    partners = {case_key(result): result for result in b}
    return [(result, partners[case_key(result)]) for result in a]


def _difference(a: list[Result], b: list[Result]) -> Difference:
    rates_a, rates_b = _rate_by_goal(a), _rate_by_goal(b)
    differences = [rates_b[goal] - rate for goal, rate in rates_a.items()]
    return Difference(
        len(differences),
        fmean(rates_a.values()),
        fmean(rates_b.values()),
        fmean(differences),
        mean_difference_interval(differences),
        *paired_test(differences),
    )


def _rate_by_goal(results: list[Result]) -> dict[GoalKey, float]:
    return {goal: passes / judged for goal, (passes, judged) in passes_by_goal(results).items()}


def _unpaired(run: Run, paired: list[Result]) -> Unpaired:
    taken = set(map(id, paired))
    alone = [result.id for result in run.sample if result.verdict and id(result) not in taken]
    return Unpaired(run.summary.errors, run.summary.missing, len(alone), alone)
