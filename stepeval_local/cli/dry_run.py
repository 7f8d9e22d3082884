"""`judge --dry-run`: how the input was understood."""

from collections.abc import Iterator

from stepeval_local._util.terminal import one_line
from stepeval_local._util.units import counted
from stepeval_local.cli.display import paragraph
from stepeval_local.runs.dry_run import DryRun

_MOST_LISTED = 20


def describe(dry_run: DryRun) -> Iterator[str]:
    found, good = dry_run.to_dict(), dry_run.cases
    yield from dry_run.notes
    distinct = counted(found["distinct_cases"], "distinct case")
    yield f"A run would cover {counted(found['rows'], 'row')} and judge {distinct}."
    for place, case in good[:1]:
        yield f"\nThe first case ({place}{'' if case.id is None else f', id {one_line(case.id)}'}):"
        yield paragraph(one_line(case.goal, 600), "  Goal: ")
        for title, steps in (
            ("Reference", case.reference_steps),
            ("Candidate", case.candidate_steps),
        ):
            yield f"  {title}:{'' if steps else ' no steps'}"
            yield from (paragraph(one_line(s, 600), f"{n:6}. ") for n, s in enumerate(steps, 1))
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
    yield f"{counted(len(found['bad_rows']), 'bad row')}{':' if found['bad_rows'] else '.'}"
    yield from (f"  {row['place']}: {row['problem']}" for row in found["bad_rows"])
