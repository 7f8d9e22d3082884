"""What `report` prints: tables to paste, with their notes."""

from stepeval_local._util.terminal import one_line, spreadsheet_cell
from stepeval_local.analysis.report import Report
from stepeval_local.render import failures, formats
from stepeval_local.render.formats import Table
from stepeval_local.render.labels import label_notes, label_sections
from stepeval_local.render.summary import judged_by, notes_on, percent, span
from stepeval_local.runs.run import Run


def report_text(report: Report, style: str) -> str:
    """`style` is markdown, latex or csv. CSV has no room for notes, so see `notes_beside_csv`."""
    if style == "csv":
        return failures.as_csv(report.failures) if report.failures else _as_csv(report)
    if report.failures:
        return failures.as_markdown(report.failures, _all_notes(report))
    if style == "latex":
        text, table = formats.latex, formats.latex_table
        listed = text(" ".join(notes(report)))
    else:
        text, table = formats.markdown, formats.markdown_table
        listed = "\n".join(f"- {text(note)}" for note in notes(report))
    labels = label_sections(report.labels, text, table) if report.labels else ()
    return "\n\n".join([table(rates_table(report)), listed, *labels])


def notes_beside_csv(report: Report) -> str:
    overview = [failures.overview(report.failures), ""] if report.failures else []
    return "\n".join(overview + _all_notes(report))


def notes(report: Report) -> list[str]:
    """List what must be said beside the numbers: what was left out, and who judged."""
    summaries = {run.name: run.summary for run in report.runs}
    lines = [
        f"{f'{run.name}: ' if len(report.runs) > 1 else ''}"
        f"A sample of {run.spec.sample:,} goals, seed {run.spec.seed}."
        for run in report.runs
        if run.spec.sample
    ]
    lines += notes_on(summaries)
    if report.columns:
        sizes = [part.summary.rated for part in report.parts.values()]
        each = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
        lines.append(
            f"Verdicts in a cell: {each}. --by {report.dimensions[-1]} gives their intervals."
        )
    if (report.groups or report.columns) and report.overall.missing:
        lines.append("Missing rows belong to no known group, so the groups are partial too.")
    return lines + judged_by(summaries)


def rates_table(report: Report) -> Table:
    totals = ["All" if report.columns else "VPR", "95% CI", "Passed", "Judged", "Errors"]
    table = [["Group" if report.groups else "Run", *report.columns, *totals]]
    for row, cells in report.rows:
        summary = row.summary
        rates = (percent(part.summary.vpr if part else None) for part in (*cells, row))
        counts = (f"{count:,}" for count in (summary.no_failure, summary.judged, summary.errors))
        table.append([_title(report, row), *rates, span(summary.vpr_ci95), *counts])
    return table


def _all_notes(report: Report) -> list[str]:
    return notes(report) + (label_notes(report.labels) if report.labels else [])


def _as_csv(report: Report) -> str:
    counts = ("cases", "judged", "errors", "missing", "no_failure", "has_failure", "overridden")
    rates = ("vpr", "ci95_low", "ci95_high", "bound_low", "bound_high")
    table = [["group", *map(spreadsheet_cell, report.columns), *counts, *rates, "judge"]]
    for row, cells in report.rows:
        summary = row.summary
        values = summary.vpr, *(summary.vpr_ci95 or [None] * 2), *(summary.vpr_bounds or [None] * 2)
        table.append(
            [
                spreadsheet_cell(one_line(_title(report, row), 10_000)),
                *(_fraction(cell.summary.vpr if cell else None) for cell in cells),
                *(getattr(summary, count) for count in counts),
                *map(_fraction, values),
                spreadsheet_cell(str(summary.judge or "")),
            ]
        )
    return formats.csv_table(table)


def _fraction(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def _title(report: Report, row: Run) -> str:
    title = f"{row.name} (all)" if report.groups and not row.group else row.name
    if not row.summary.size_known:
        return f"{title} (size unknown)"
    if row.summary.missing:
        return f"{title} (unfinished: {row.summary.missing:,} missing)"
    return title
