"""`compare`: two runs in detail, or any number ranked, with each pair's difference."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from itertools import combinations
from typing import Any

from stepeval_local._util.errors import InputError
from stepeval_local._util.statistics import Interval, holm
from stepeval_local._util.terminal import one_line
from stepeval_local.analysis.agreement import Agreement
from stepeval_local.analysis.groups import split
from stepeval_local.analysis.pairing import (
    Difference,
    Flip,
    Incomparable,
    Pairing,
    Unpaired,
    pair_runs,
)
from stepeval_local.runs.merging import Batch, merge_runs, named_apart
from stepeval_local.runs.run import Run
from stepeval_local.runs.study import Records, Study, read_batches
from stepeval_local.runs.summary import Summary
from stepeval_local.runs.unfinished import WHY_TOO_EARLY

MAX_COMPARED = 100


@dataclass(frozen=True)
class Place:
    """A run's place in the ranking, by its own VPR."""

    rank: int
    name: str
    vpr: float | None
    vpr_ci95: Interval | None
    judged: int
    errors: int


@dataclass(frozen=True)
class Pair:
    """Two runs on the goals that both have. `difference` is B minus A."""

    a: str
    b: str
    goals: int
    difference: float
    ci95: Interval
    p: float
    p_holm: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """Runs or groups, ranked and compared in pairs."""

    ranking: list[Place]
    pairs: list[Pair]
    pairs_left_out: list[tuple[str, str]]  # They differ in both judge and cases, or share no goal.
    runs: dict[str, Summary]
    # The rest is given for two runs with no options, as in a Pairing.
    kind: str | None = None
    a: Summary | None = None
    b: Summary | None = None
    unpaired_a: Unpaired | None = None
    unpaired_b: Unpaired | None = None
    vpr: Difference | None = None
    agreement: Agreement | None = None
    flipped: list[Flip] | None = None

    def to_dict(self) -> dict[str, Any]:
        of_two_runs = {each.name for each in fields(Pairing)}
        is_of_two_runs = self.vpr is not None
        return {n: v for n, v in asdict(self).items() if (n in of_two_runs) == is_of_two_runs}

    def __repr__(self) -> str:
        return f"Comparison({[place.name for place in self.ranking]}, pairs={len(self.pairs)})"

    def __str__(self) -> str:
        from stepeval_local.render.comparison import comparison_text

        return comparison_text(self)


def compare(*results: Records, by: str | None = None, baseline: str | None = None) -> Comparison:
    """Pair results by goal and reference. They may be files, folders or results in memory."""
    batches, is_plain = read_batches(results), not by and not baseline
    study = (is_plain and _two_runs_kept_apart(batches)) or Study.of(batches)
    parts = list(split(study, [by]).values()) if by else study.runs
    if not 2 <= len(parts) <= MAX_COMPARED:
        raise InputError(
            f"A comparison takes 2 to {MAX_COMPARED} runs, or values of --by FIELD, "
            f"not {len(parts):,}."
        )
    for run in study.runs:
        if run.summary.is_too_early:
            raise InputError(f"It is too early to compare {run.name}. {WHY_TOO_EARLY}")
    pairings, left_out = _pairings(parts, baseline)
    runs = {run.name: run.summary for run in study.runs}
    found = Comparison(_places(parts), _pairs(pairings), left_out, runs)
    if is_plain and len(batches) == len(parts) == 2:
        [pairing] = pairings.values()
        return replace(found, **vars(pairing))
    return found


def _two_runs_kept_apart(batches: Sequence[Batch]) -> Study | None:
    """Two files may be compared even if they hold the same rows, as a sample and its whole do."""
    if len(batches) != 2:
        return None
    runs = [run for batch in batches for run in merge_runs([batch])]
    return Study(named_apart(runs, [each.source for each in batches])) if len(runs) == 2 else None


def _places(parts: Sequence[Run]) -> list[Place]:
    best_first = sorted(parts, key=lambda part: -(part.summary.vpr or 0))
    rates = [part.summary.vpr for part in best_first]
    return [
        Place(rates.index(s.vpr) + 1, part.name, s.vpr, s.vpr_ci95, s.judged, s.errors)
        for part, s in ((part, part.summary) for part in best_first)
    ]


def _pairings(
    parts: Sequence[Run], baseline: str | None
) -> tuple[dict[tuple[str, str], Pairing], list[tuple[str, str]]]:
    """Pair all that can be paired, and list the others."""
    named = {part.name: part for part in parts}
    if baseline is not None and baseline not in named:
        raise InputError(
            f"No run is named {baseline}. They are: {one_line(', '.join(named), 600)}."
        )
    with_baseline = [(baseline, name) for name in named if name != baseline] if baseline else []
    pairings, refusals = {}, {}
    for a, b in with_baseline or combinations(named, 2):
        try:
            pairings[a, b] = pair_runs(named[a], named[b])
        except Incomparable as refusal:
            refusals[a, b] = refusal
    if not pairings:
        raise next(iter(refusals.values()))
    return pairings, list(refusals)


def _pairs(pairings: dict[tuple[str, str], Pairing]) -> list[Pair]:
    differences = {names: pairing.vpr for names, pairing in pairings.items()}
    corrected = holm([each.p_value for each in differences.values()])
    return [
        Pair(a, b, each.goals, each.difference, each.ci95, each.p_value, p_holm)
        for ((a, b), each), p_holm in zip(differences.items(), corrected, strict=True)
    ]
