"""`judge --dry-run`: how the input was understood."""

from collections.abc import Iterator

from stepeval_local._util.terminal import one_line
from stepeval_local._util.units import counted, duration_text
from stepeval_local.cli.display import case_in_full, paragraph
from stepeval_local.runs.dry_run import DryRun, Reading

_MOST_LISTED = 20


def describe(dry_run: DryRun) -> Iterator[str]:
    for reading in dry_run.readings:
        yield from [f"== {reading.name}"] if dry_run.readings[1:] else []
        yield from _describe(reading)
        yield ""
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


def _describe(reading: Reading) -> Iterator[str]:
    found, good = reading.to_dict(), reading.cases
    yield from reading.notes
    distinct = counted(found["distinct_cases"], "distinct case")
    yield f"A run would cover {counted(found['rows'], 'row')} and judge {distinct}."
    for place, case in good[:1]:
        yield f"\nThe first case ({place}{'' if case.id is None else f', id {one_line(case.id)}'}):"
        yield case_in_full(case, 600)
    yield ""
    for side, extremes in found["steps"].items():
        ends = (f"{name} {end['steps']} ({end['place']})" for name, end in extremes.items())
        yield f"Steps in a {side}: {', '.join(ends)}."
    trimmed = [(place, case) for place, case in good if case.left_out]
    yield from ["What came off:"] if trimmed else []
    for place, case in trimmed[:_MOST_LISTED]:
        yield paragraph("; ".join(one_line(each, 200) for each in case.left_out), f"  {place}: ")
    if trimmed[_MOST_LISTED:]:
        yield f"  ... and in {len(trimmed) - _MOST_LISTED:,} more. --json lists them all."
    reviews = [row for row in reading.bad_rows if row["kind"] == "needs_review"]
    faults = [row for row in reading.bad_rows if row["kind"] != "needs_review"]
    if reviews:
        yield f"{counted(len(reviews), 'file')} would need review:"
        yield from map(_problem_line, reviews)
    yield f"{counted(len(faults), 'bad row')}{':' if faults else '.'}"
    yield from map(_problem_line, faults)


def _problem_line(row: dict[str, str]) -> str:
    return f"  {one_line(row['place'], 200)}: {row['problem']}"
