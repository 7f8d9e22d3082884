import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

import stepeval_local
from stepeval_local._util.terminal import one_line, printable
from stepeval_local._util.units import counted
from stepeval_local.cli.options import json_option
from stepeval_local.cli.status import Status, status_of

if TYPE_CHECKING:
    from stepeval_local.scoring.comparison import Comparison, Unpaired

_MOST_LISTED = 20


@click.command()
@click.argument("a", metavar="A.jsonl")
@click.argument("b", metavar="B.jsonl")
@json_option()
def compare(a: str, b: str, as_json: bool) -> Status:
    """Compare two generators, or two judges on the same cases.

    Records are paired by goal and reference. Differences are B minus A.
    """
    found = stepeval_local.compare(a, b)
    print(json.dumps(asdict(found)) if as_json else printable("\n".join(_describe(found, a, b))))
    return status_of([found.a, found.b])


def _describe(found: "Comparison", a: str, b: str) -> Iterator[str]:
    from stepeval_local.scoring.tables import markdown_table

    vpr, (low, high) = found.vpr, found.vpr.ci95
    yield f"A: {a}, judged by {found.a.judge}"
    yield f"B: {b}, judged by {found.b.judge}"
    goals = counted(vpr.goals, "paired goal")
    yield f"\nOn {goals}, the VPR is {vpr.vpr_a:.1%} in A and {vpr.vpr_b:.1%} in B."
    yield (
        f"B - A = {100 * vpr.difference:+.1f} points "
        f"(95% CI {100 * low:+.1f} to {100 * high:+.1f}), p = {vpr.p_value:.2g} by the {vpr.test}."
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


def _unpaired(rows: "Unpaired") -> str:
    reasons = {
        counted(rows.errors, "error"): rows.errors,
        counted(rows.missing, "missing row"): rows.missing,
        f"{counted(rows.no_partner, 'verdict')} with none in the other run": rows.no_partner,
    }
    return ", ".join(text for text, count in reasons.items() if count) or "nothing"
