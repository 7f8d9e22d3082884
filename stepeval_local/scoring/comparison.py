"""Two runs side by side: two generators under one judge, or two judges on the same cases."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from stepeval_local._util.errors import InputError
from stepeval_local._util.statistics import Interval, mean_difference_interval, paired_test
from stepeval_local.protocol.case import case_key, goal_key
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Records, Run, read_runs
from stepeval_local.records.summary import Summary
from stepeval_local.scoring.agreement import Agreement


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


def compare(first: Records, second: Records) -> Comparison:
    """Pair two results files, or results in memory, by goal and reference."""
    a, b = map(_one_run, (first, second))
    same_judge = a.results[0].judge.identity == b.results[0].judge.identity
    same_cases = _share_cases(a, b)
    if not same_judge and not same_cases:
        raise InputError(
            "These runs differ in both their judge and their cases, so a difference would mean "
            "nothing. Judge one results file again with the other's model."
        )
    is_repeat = set(map(case_key, a.results)) == set(map(case_key, b.results))
    by_judge = not same_judge or is_repeat
    key: Callable[[Result], Hashable] = case_key if by_judge else goal_key
    paired_a, paired_b = _with_partner(a, b, key), _with_partner(b, a, key)
    if not paired_a:
        raise InputError("No goal and reference has a verdict in both runs, so nothing pairs.")
    pairs = _case_pairs(paired_a, paired_b) if by_judge else []
    verdicts = [(str(one.verdict), str(other.verdict)) for one, other in pairs]
    flipped = [
        Flip(one.id, one.goal, *verdict)
        for (one, _), verdict in zip(pairs, verdicts, strict=True)
        if verdict[0] != verdict[1]
    ]
    return Comparison(
        kind="judges" if by_judge else "generators",
        a=a.summary,
        b=b.summary,
        unpaired_a=_unpaired(a, paired_a),
        unpaired_b=_unpaired(b, paired_b),
        vpr=_difference(paired_a, paired_b),
        agreement=Agreement.of(verdicts) if by_judge else None,
        flipped=flipped if by_judge else None,
    )


def _one_run(records: Records) -> Run:
    first, *others = read_runs([records])
    if others:
        raise InputError(f"{first.name} and {others[0].name} came together. Give each run apart.")
    return first


def _share_cases(a: Run, b: Run) -> bool:
    """Whether most of the goals in both runs have the same candidates in both."""
    cases = set(map(case_key, a.results)) & set(map(case_key, b.results))
    goals = set(map(goal_key, a.results)) & set(map(goal_key, b.results))
    return 2 * len({case[:2] for case in cases}) >= len(goals)


def _with_partner(run: Run, other: Run, key: Callable[[Result], Hashable]) -> list[Result]:
    partners = {key(result) for result in other.results if result.verdict}
    return [result for result in run.results if result.verdict and key(result) in partners]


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


def _rate_by_goal(results: list[Result]) -> dict[Hashable, float]:
    passes: dict[Hashable, list[bool]] = {}
    for result in results:
        passes.setdefault(goal_key(result), []).append(result.verdict == "no_failure")
    return {goal: fmean(verdicts) for goal, verdicts in passes.items()}


def _unpaired(run: Run, paired: list[Result]) -> Unpaired:
    taken = set(map(id, paired))
    alone = [result.id for result in run.results if result.verdict and id(result) not in taken]
    return Unpaired(run.summary.errors, run.summary.missing, len(alone), alone)
