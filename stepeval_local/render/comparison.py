"""What `compare` prints."""

from collections.abc import Iterator

from stepeval_local._util.terminal import one_line, printable
from stepeval_local._util.units import counted
from stepeval_local.analysis.comparison import Comparison
from stepeval_local.analysis.pairing import ONLY_THE_ESTIMATE, Difference, Flip, Unpaired
from stepeval_local.render.formats import MOST_LISTED, markdown, markdown_table
from stepeval_local.render.labels import agreement_text, confusion_table
from stepeval_local.render.summary import judged_by, notes_on, percent, span


def comparison_text(found: Comparison) -> str:
    return printable("\n".join(_two_runs(found, found.vpr) if found.vpr else _ranking(found)))


def _ranking(found: Comparison) -> Iterator[str]:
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
    notes = [
        "Differences are in points, on the goals that both have.",
        "Holm p allows for the number of pairs. The intervals do not.",
    ]
    if found.pairs_left_out:
        a, b = found.pairs_left_out[0]
        notes.append(
            f"Left out: {counted(len(found.pairs_left_out), 'pair')}, such as {a} and {b}, that "
            "differ in both their judge and their cases, or have no judged goal in common."
        )
    yield from (
        f"- {markdown(note)}" for note in notes + notes_on(found.runs) + judged_by(found.runs)
    )


def _two_runs(found: Comparison, vpr: Difference) -> Iterator[str]:
    yield from (f"{side}: {name}" for side, name in zip("AB", found.runs, strict=True))
    yield from judged_by(dict(zip("AB", found.runs.values(), strict=True)))
    goals = counted(vpr.goals, "paired goal")
    yield f"\nOn {goals}, the VPR is {vpr.vpr_a:.1%} in A and {vpr.vpr_b:.1%} in B."
    yield (
        f"B - A = {_points(vpr.difference)} points "
        f"(95% CI {_points(*vpr.ci95)}), p = {vpr.p_value:.2g} by the {vpr.test}."
    )
    if found.agreement:
        yield f"\n{agreement_text(found.agreement)}\n"
        yield f"{markdown_table(confusion_table(found.agreement, 'A', 'B'))}\n"
        yield from _flips(found.flipped or [])
    yield ""
    for side, rows in (("A", found.unpaired_a), ("B", found.unpaired_b)):
        yield f"Not paired in {side}: {(rows and _unpaired(rows)) or 'nothing'}."
    if any(summary.estimated_from for summary in found.runs.values()):
        yield ONLY_THE_ESTIMATE


def _flips(flipped: list[Flip]) -> Iterator[str]:
    yield f"{counted(len(flipped), 'case')} flipped{':' if flipped else '.'}"
    for flip in flipped[:MOST_LISTED]:
        yield f"  {flip.a} -> {flip.b}  {one_line(flip.goal if flip.id is None else flip.id)}"
    if len(flipped) > MOST_LISTED:
        yield "  ... --json lists them all."


def _points(*differences: float) -> str:
    return " to ".join(f"{100 * each:+.1f}" for each in differences)


def _unpaired(rows: Unpaired) -> str:
    reasons = {
        counted(rows.errors, "error"): rows.errors,
        counted(rows.missing, "missing row"): rows.missing,
        f"{counted(rows.no_partner, 'verdict')} with none in the other run": rows.no_partner,
    }
    return ", ".join(text for text, count in reasons.items() if count)
