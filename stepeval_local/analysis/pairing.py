"""Two runs side by side: two generators under one judge, or two judges on the same cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from stepeval_local._util.errors import InputError
from stepeval_local._util.statistics import Interval, mean_difference_interval, paired_test
from stepeval_local.analysis.agreement import Agreement
from stepeval_local.protocol.case import CaseKey, GoalKey
from stepeval_local.records.result import Result
from stepeval_local.runs.run import Run
from stepeval_local.runs.summary import Summary, passes_by_goal

ONLY_THE_ESTIMATE = "Of an unfinished run, only the verdicts behind its estimated VPR are compared."
# Two judges are compared on identical cases alone, so those must be nearly all of them.
_SAME_CASES_SHARE = 0.9


class Incomparable(InputError):
    """Two runs have no difference that would mean anything."""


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
    """A case with another verdict in B than in A."""

    id: Any
    goal: str | None
    a: str
    b: str


@dataclass(frozen=True)
class Unpaired:
    """The rows of one run that took no part in a comparison."""

    errors: int
    missing: int
    no_partner: int
    no_partner_ids: list[Any]


@dataclass(frozen=True)
class Pairing:
    """`agreement` and `flipped` are given where the two runs have the same cases."""

    kind: Literal["generators", "judges"]
    a: Summary
    b: Summary
    unpaired_a: Unpaired
    unpaired_b: Unpaired
    vpr: Difference
    agreement: Agreement | None
    flipped: list[Flip] | None


def pair_runs(a: Run, b: Run) -> Pairing:
    has_one_judge = (a.judge and a.judge.identity) == (b.judge and b.judge.identity)
    cases_a, cases_b = set(a.case_keys.values()), set(b.case_keys.values())
    if not has_one_judge and (a.group != b.group or not _are_nearly_the_same(cases_a, cases_b)):
        raise Incomparable(
            f"{a.name} and {b.name} differ in both their judge and their cases, so a difference "
            "would mean nothing. Judge one results file again with the other's model."
        )
    by_case = not has_one_judge or cases_a == cases_b
    paired_a, paired_b = _with_partners(a, b, by_case), _with_partners(b, a, by_case)
    if not paired_a:
        is_estimated = a.summary.estimated_from or b.summary.estimated_from
        reason = f"No goal and reference has a verdict in both {a.name} and {b.name}."
        raise Incomparable(f"{reason} {ONLY_THE_ESTIMATE}" if is_estimated else reason)
    agreement, flipped = None, None
    if by_case:
        verdict_in_b = {b.case_keys[row]: str(result.verdict) for row, result in paired_b.items()}
        both = [
            Flip(result.id, result.goal, str(result.verdict), verdict_in_b[a.case_keys[row]])
            for row, result in paired_a.items()
        ]
        agreement = Agreement.of([(case.a, case.b) for case in both])
        flipped = [case for case in both if case.a != case.b]
    is_one_input = (a.spec.name, a.group) == (b.spec.name, b.group)
    return Pairing(
        kind="judges" if not has_one_judge or (by_case and is_one_input) else "generators",
        a=a.summary,
        b=b.summary,
        unpaired_a=_unpaired(a, paired_a),
        unpaired_b=_unpaired(b, paired_b),
        vpr=_difference(paired_a, paired_b),
        agreement=agreement,
        flipped=flipped,
    )


def _are_nearly_the_same(a: set[CaseKey], b: set[CaseKey]) -> bool:
    """Either run may cover fewer goals or generators than the other."""
    goals = {case[:2] for case in a} & {case[:2] for case in b}
    fewer = min(sum(case[:2] in goals for case in cases) for cases in (a, b))
    return len(a & b) >= _SAME_CASES_SHARE * fewer


def _with_partners(run: Run, other: Run, by_case: bool) -> dict[int, Result]:
    """Find the rated rows whose case, or else whose goal, is rated in the other run too."""
    part = slice(None) if by_case else slice(2)
    partners = {other.case_keys[row][part] for row in other.rated}
    return {row: each for row, each in run.rated.items() if run.case_keys[row][part] in partners}


def _difference(a: Mapping[int, Result], b: Mapping[int, Result]) -> Difference:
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


def _rate_by_goal(rows: Mapping[int, Result]) -> dict[GoalKey, float]:
    goals = passes_by_goal(rows.values())
    return {goal: passes / judged for goal, (passes, judged) in goals.items()}


def _unpaired(run: Run, paired: Mapping[int, Result]) -> Unpaired:
    alone = [result.id for row, result in run.rated.items() if row not in paired]
    return Unpaired(run.summary.errors, run.summary.missing, len(alone), alone)
