"""`report --failures` as Markdown, and as CSV with a row for each."""

from collections.abc import Iterator
from itertools import groupby

from stepeval_local._util.terminal import spreadsheet_cell
from stepeval_local.analysis.failures import CITING, Failures, Found
from stepeval_local.analysis.groups import as_text
from stepeval_local.render.formats import csv_table, markdown, markdown_table


def overview(failures: Failures) -> str:
    header = ["Run", *(name.replace("_", " ").capitalize() for name in CITING)]
    counts = ([run, *(f"{n:,}" for n in row.values())] for run, row in failures.counts.items())
    parts = ["## Failures, by the steps that they cite", markdown_table([header, *counts])]
    if failures.most_missed:
        parts += [
            "## The reference steps missed most",
            "\n".join(
                f"- **{each.candidates:,} of {each.judged:,}** ({markdown(', '.join(each.runs))}): "
                f"{markdown(each.goal or '')}\n  - Reference {each.step}: {markdown(each.text)}"
                for each in failures.most_missed
            ),
        ]
    return "\n\n".join(parts)


def as_markdown(failures: Failures, notes: list[str]) -> str:
    parts = [overview(failures), "## Notes", "\n".join(f"- {markdown(note)}" for note in notes)]
    for run, of_run in groupby(failures.found, lambda found: found.run):
        parts.append(f"## Failures of {markdown(run)}")
        for _, of_case in groupby(of_run, lambda found: found.row):
            parts.append("\n".join(_case(list(of_case))))
    return "\n\n".join(parts)


def as_csv(failures: Failures) -> str:
    header = ["run", "row", "id", "goal", "failure", "cites", "reference_steps", "candidate_steps"]

    def text(value: object) -> str:
        if isinstance(value, dict):
            value = "\n".join(f"{number}. {step}" for number, step in value.items())
        return spreadsheet_cell(as_text(value) or "")

    return csv_table([header, *([*map(text, each.to_dict().values())] for each in failures.found)])


def _case(found: list[Found]) -> Iterator[str]:
    row, result = found[0].row, found[0].result
    name = f"Row {row}" if result.id is None else as_text(result.id)
    yield f"### {markdown(f'{name}: {result.goal}')}\n"
    for each in found:
        yield f"- Failure: {markdown(each.failure.failure)}"
        for side, number, text in result.cited_steps(each.failure):
            yield f"  - {side.title()} {number}: {markdown(text)}"
