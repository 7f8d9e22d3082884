import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import stepeval_local
from stepeval_local._util.terminal import one_line, printable
from stepeval_local._util.units import counted
from stepeval_local.cli.options import json_option
from stepeval_local.cli.status import Status, status_of

if TYPE_CHECKING:
    from stepeval_local.scoring.comparison import Comparison, Unpaired
    from stepeval_local.scoring.ranking import Ranking

_MOST_LISTED = 20


@click.command()
@click.argument("results", nargs=-1, required=True)
@click.option("--by", metavar="FIELD", help="Compare the values of this field, such as generator.")
@click.option("--baseline", metavar="NAME", help="Compare each run with this one only.")
@json_option()
def compare(results: tuple[str, ...], as_json: bool, **options: Any) -> Status:
    """Rank generators, or compare two judges on the same cases.

    Records are paired by goal and reference. Differences are B minus A.
    """
    from stepeval_local.scoring.ranking import Ranking

    found = stepeval_local.compare(*results, **options)
    if isinstance(found, Ranking):
        lines, runs = _describe_ranking(found), list(found.runs.values())
    else:
        lines, runs = _describe(found, *results), [found.a, found.b]
    print(json.dumps(asdict(found)) if as_json else printable("\n".join(lines)))
    return status_of(runs)


def _describe_ranking(found: "Ranking") -> Iterator[str]:
    from stepeval_local.records.summary import percent, span
    from stepeval_local.scoring.formats import markdown, markdown_table

    places = (
        [str(p.rank), p.name, percent(p.vpr), span(p.vpr_ci95), f"{p.judged:,}", f"{p.errors:,}"]
        for p in found.ranking
    )
    yield markdown_table([["Rank", "Run", "VPR", "95% CI", "Judged", "Errors"], *places], 2)
    pairs = (
        [
            p.a,
            p.b,
            f"{p.goals:,}",
            _points(p.difference),
            _points(*p.ci95),
            f"{p.p:.2g}",
            f"{p.p_holm:.2g}",
        ]
        for p in found.pairs
    )
    header = ["A", "B", "Goals", "B - A", "95% CI", "p", "Holm p"]
    yield f"\n{markdown_table([header, *pairs], 2)}\n"
    yield "- Differences are in points, on the goals that both have."
    yield "- Holm p allows for the number of pairs. The intervals do not."
    notes = [f"{name}: {line}" for name, run in found.runs.items() for line in run.caveats()]
    judges = {name: str(run.judge) for name, run in found.runs.items()}
    is_mixed = len(set(judges.values())) > 1
    notes += dict.fromkeys(
        f"{f'{name}: ' if is_mixed else ''}Judged by {judge}." for name, judge in judges.items()
    )
    yield from (f"- {markdown(note)}" for note in notes)


def _points(*differences: float) -> str:
    return " to ".join(f"{100 * each:+.1f}" for each in differences)


def _describe(found: "Comparison", a: str, b: str) -> Iterator[str]:
    from stepeval_local.scoring.comparison import ONLY_THE_ESTIMATE
    from stepeval_local.scoring.formats import markdown_table

    vpr = found.vpr
    yield f"A: {a}, judged by {found.a.judge}"
    yield f"B: {b}, judged by {found.b.judge}"
    goals = counted(vpr.goals, "paired goal")
    yield f"\nOn {goals}, the VPR is {vpr.vpr_a:.1%} in A and {vpr.vpr_b:.1%} in B."
    yield (
        f"B - A = {_points(vpr.difference)} points "
        f"(95% CI {_points(*vpr.ci95)}), p = {vpr.p_value:.2g} by the {vpr.test}."
    )
    if found.agreement and found.flipped is not None:
        yield f"\n{found.agreement}.\n\n{markdown_table(found.agreement.table('A', 'B'))}\n"
        yield f"{counted(len(found.flipped), 'case')} flipped{':' if found.flipped else '.'}"
        for flip in found.flipped[:_MOST_LISTED]:
            yield f"  {flip.a} -> {flip.b}  {one_line(flip.goal if flip.id is None else flip.id)}"
        if len(found.flipped) > _MOST_LISTED:
            yield "  ... --json lists them all."
    yield f"\nNot paired in A: {_unpaired(found.unpaired_a)}."
    yield f"Not paired in B: {_unpaired(found.unpaired_b)}."
    if found.a.estimated_from or found.b.estimated_from:
        yield ONLY_THE_ESTIMATE


def _unpaired(rows: "Unpaired") -> str:
    reasons = {
        counted(rows.errors, "error"): rows.errors,
        counted(rows.missing, "missing row"): rows.missing,
        f"{counted(rows.no_partner, 'verdict')} with none in the other run": rows.no_partner,
    }
    return ", ".join(text for text, count in reasons.items() if count) or "nothing"
