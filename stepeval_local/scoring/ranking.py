"""`compare`: two runs in detail, or any number ranked, with each pair's difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from stepeval_local._util.errors import InputError
from stepeval_local._util.statistics import Interval, holm
from stepeval_local._util.terminal import one_line
from stepeval_local.records.runs import Records, Run, Study, read_sources, runs_in
from stepeval_local.records.summary import Summary
from stepeval_local.scoring.comparison import Comparison, Side, compare_two
from stepeval_local.scoring.groups import split

MAX_COMPARED = 100


@dataclass(frozen=True)
class Place:
    rank: int
    name: str
    vpr: float | None
    vpr_ci95: Interval | None
    judged: int
    errors: int


@dataclass(frozen=True)
class Pair:
    """On the goals that both have. `difference` is B minus A."""

    a: str
    b: str
    goals: int
    difference: float
    ci95: Interval
    p: float
    p_holm: float


@dataclass(frozen=True)
class Ranking:
    ranking: list[Place]
    pairs: list[Pair]
    runs: dict[str, Summary]


def compare(
    *results: Records, by: str | None = None, baseline: str | None = None
) -> Comparison | Ranking:
    """Pair results files, or results in memory, by goal and reference.

    Two runs with no options give a Comparison, and all else a Ranking.
    """
    sources = read_sources(results)
    if len(sources) == 2 and not by and not baseline:
        apart = [run for source in sources for run in runs_in([source])]
        if len(apart) == 2:
            return compare_two(*map(Side, apart))
    study = Study(runs_in(sources))
    parts = list(split(study, [by]).values()) if by else study.runs
    if not 2 <= len(parts) <= MAX_COMPARED:
        raise InputError(
            f"A comparison takes 2 to {MAX_COMPARED} runs, or values of --by FIELD, "
            f"not {len(parts):,}."
        )
    return Ranking(
        _places(parts), _pairs(parts, baseline), {run.name: run.summary for run in study.runs}
    )


def _places(parts: Sequence[Run]) -> list[Place]:
    best_first = sorted(parts, key=lambda part: -(part.summary.vpr or 0))
    rates = [part.summary.vpr for part in best_first]
    return [
        Place(rates.index(s.vpr) + 1, part.name, s.vpr, s.vpr_ci95, s.judged, s.errors)
        for part, s in ((part, part.summary) for part in best_first)
    ]


def _pairs(parts: Sequence[Run], baseline: str | None) -> list[Pair]:
    sides = {part.name: Side(part) for part in parts}
    if baseline is not None and baseline not in sides:
        raise InputError(
            f"No run is named {baseline}. They are: {one_line(', '.join(sides), 600)}."
        )
    names = (
        [(baseline, name) for name in sides if name != baseline]
        if baseline
        else list(combinations(sides, 2))
    )
    found = [compare_two(sides[a], sides[b]).vpr for a, b in names]
    corrected = holm([each.p_value for each in found])
    return [
        Pair(a, b, each.goals, each.difference, each.ci95, each.p_value, p_holm)
        for (a, b), each, p_holm in zip(names, found, corrected, strict=True)
    ]
