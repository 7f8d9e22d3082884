"""A report as tables to paste."""

from collections.abc import Callable, Iterator

from stepeval_local._util.terminal import one_line
from stepeval_local.records.runs import Run
from stepeval_local.records.summary import percent, span
from stepeval_local.scoring import formats
from stepeval_local.scoring.formats import Table, spreadsheet_cell
from stepeval_local.scoring.report import Report

_MOST_LISTED = 20


def as_markdown(report: Report) -> str:
    notes = "\n".join(f"- {formats.markdown(note)}" for note in report.notes())
    labels = _about_labels(report, formats.markdown, formats.markdown_table)
    return "\n\n".join([formats.markdown_table(rates_table(report)), notes, *labels])


def as_latex(report: Report) -> str:
    notes = formats.latex(" ".join(report.notes()))
    labels = _about_labels(report, formats.latex, formats.latex_table)
    return "\n\n".join([formats.latex_table(rates_table(report)), notes, *labels])


def as_csv(report: Report) -> str:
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
                spreadsheet_cell(str(summary.judge)),
            ]
        )
    return formats.csv_table(table)


def rates_table(report: Report) -> Table:
    totals = ["All" if report.columns else "VPR", "95% CI", "Passed", "Judged", "Errors"]
    table = [["Group" if report.groups else "Run", *report.columns, *totals]]
    for row, cells in report.rows:
        summary = row.summary
        rates = (percent(part.summary.vpr if part else None) for part in (*cells, row))
        counts = (f"{count:,}" for count in (summary.no_failure, summary.judged, summary.errors))
        table.append([_title(report, row), *rates, span(summary.vpr_ci95), *counts])
    return table


def _about_labels(
    report: Report, text: Callable[[str], str], table: Callable[[Table], str]
) -> Iterator[str]:
    if not (check := report.all_labels):
        return
    yield from map(text, report.label_notes())
    yield table(check.agreement.table("label", "judge"))
    if found := check.disagreements:
        header = ["goal", "run", "row", "id", "label", "verdict"]
        rows = (
            [one_line("" if each[name] is None else each[name], 48) for name in header]
            for each in found[:_MOST_LISTED]
        )
        more = f" --json lists all {len(found):,}." if found[_MOST_LISTED:] else ""
        yield from (text(f"These cases disagree.{more}"), table([[*map(str.title, header)], *rows]))


def _fraction(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def _title(report: Report, row: Run) -> str:
    is_total = report.groups and any(row is run for run in report.runs)
    title = f"{row.name} (all)" if is_total else row.name
    if not row.summary.size_known:
        return f"{title} (size unknown)"
    return (
        f"{title} (unfinished: {row.summary.missing:,} missing)" if row.summary.missing else title
    )
