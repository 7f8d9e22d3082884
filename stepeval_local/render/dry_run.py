"""`judge --dry-run`: how the input was understood."""

from collections.abc import Iterator

from stepeval_local._util.terminal import one_line, printable
from stepeval_local._util.units import counted, duration_text
from stepeval_local.render.formats import MOST_LISTED
from stepeval_local.render.terminal import case_in_full, paragraph
from stepeval_local.runs.dry_run import BadRow, DryRun, Preview


def dry_run_text(dry_run: DryRun) -> str:
    return printable("\n".join(_lines(dry_run)))


def _lines(dry_run: DryRun) -> Iterator[str]:
    for preview in dry_run.previews:
        if len(dry_run.previews) > 1:
            yield f"== {preview.name}"
        yield from _preview_lines(preview)
        yield ""
    if not dry_run.to_judge:
        yield "Nothing is left to judge."
        return
    yield f"Left to judge: {counted(dry_run.to_judge, 'distinct case')}."
    if not (estimate := dry_run.estimate):
        yield "After one run or `doctor` with these options, this also estimates the time."
        return
    measured = counted(estimate.measured_on_cases, "case")
    yield f"It would take about {duration_text(estimate.seconds)}, going by {measured} judged here."
    covered = f"{counted(estimate.goals, 'goal')} would give"
    if estimate.goals < estimate.all_goals:
        covered = f"The limit would cover about {estimate.goals:,} of "
        covered += f"{estimate.all_goals:,} goals, for"
    yield f"{covered} a 95% interval of at most \u00b1{100 * estimate.margin:.1f} points."


def _preview_lines(preview: Preview) -> Iterator[str]:
    found, good = preview.to_dict(), preview.cases
    yield from preview.notes
    distinct = counted(found["distinct_cases"], "distinct case")
    yield f"A run would cover {counted(found['rows'], 'row')}, which hold {distinct}."
    if done := found["distinct_cases"] - len(preview.to_judge):
        yield f"{done:,} of those have been judged already, by this run or another in its folder."
    for place, case in good[:1]:
        yield f"\nThe first case ({place}{'' if case.id is None else f', id {one_line(case.id)}'}):"
        yield case_in_full(case, 600)
    yield ""
    for side, extremes in found["steps"].items():
        ends = (f"{name} {end['steps']} ({end['place']})" for name, end in extremes.items())
        yield f"Steps in a {side}: {', '.join(ends)}."
    trimmed = [(place, case) for place, case in good if case.left_out]
    if trimmed:
        yield "Removed before judging:"
    for place, case in trimmed[:MOST_LISTED]:
        yield paragraph("; ".join(one_line(each, 200) for each in case.left_out), f"  {place}: ")
    if len(trimmed) > MOST_LISTED:
        yield f"  ... and in {len(trimmed) - MOST_LISTED:,} more. --json lists them all."
    reviews = [row for row in preview.bad_rows if row.kind == "needs_review"]
    faults = [row for row in preview.bad_rows if row.kind != "needs_review"]
    if reviews:
        yield f"{counted(len(reviews), 'file')} would need review:"
        yield from map(_problem_line, reviews)
    yield f"{counted(len(faults), 'bad row')}{':' if faults else '.'}"
    yield from map(_problem_line, faults)


def _problem_line(row: BadRow) -> str:
    return f"  {one_line(row.place, 200)}: {row.problem}"
