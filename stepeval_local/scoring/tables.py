"""A report as a table to paste. Whatever a name holds, it stays text."""

import csv
import io
import re
from collections.abc import Sequence

from rich.cells import cell_len

from stepeval_local._util.terminal import printable
from stepeval_local.records.runs import Run
from stepeval_local.records.summary import percent, span
from stepeval_local.scoring.report import Report

Table = Sequence[Sequence[str]]

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, [ and * would belong to the line break before it.
    "*": "{*}",
}


def as_markdown(report: Report) -> str:
    parts = [markdown_table(_table(report)), "\n".join(f"- {_markdown(n)}" for n in report.notes())]
    for note, agreement in zip(report.label_notes(), report.labels.values(), strict=True):
        parts += [_markdown(note), markdown_table(agreement.table("label", "judge"))]
    return "\n\n".join(parts)


def as_latex(report: Report) -> str:
    parts = [_latex_table(_table(report)), _latex(" ".join(report.notes()))]
    for note, agreement in zip(report.label_notes(), report.labels.values(), strict=True):
        parts += [_latex(note), _latex_table(agreement.table("label", "judge"))]
    return "\n\n".join(parts)


def as_csv(report: Report) -> str:
    counts = ("cases", "judged", "errors", "missing", "no_failure", "has_failure", "overridden")
    rates = ("vpr", "ci95_low", "ci95_high", "bound_low", "bound_high")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["group", *counts, *rates, "judge"])
    for row in report.rows:
        summary = row.summary
        values = summary.vpr, *(summary.vpr_ci95 or [None] * 2), *(summary.vpr_bounds or [None] * 2)
        writer.writerow(
            [
                _spreadsheet(_title(report, row)),
                *(getattr(summary, count) for count in counts),
                *("" if value is None else f"{value:.4f}" for value in values),
                _spreadsheet(str(summary.judge)),
            ]
        )
    return text.getvalue().rstrip("\n")


def markdown_table(table: Table) -> str:
    rows = [[_markdown(cell) for cell in row] for row in table]
    widths = [max(3, *map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        numbers = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        return f"| {' | '.join([row[0] + gaps[0], *numbers])} |"

    return "\n".join(map(line, rows))


def _table(report: Report) -> Table:
    table = [["Group" if report.groups else "Run", "VPR", "95% CI", "Passed", "Judged", "Errors"]]
    for row in report.rows:
        summary = row.summary
        counts = (f"{count:,}" for count in (summary.no_failure, summary.judged, summary.errors))
        table.append([_title(report, row), percent(summary.vpr), span(summary.vpr_ci95), *counts])
    return table


def _title(report: Report, row: Run) -> str:
    is_total = report.groups and any(row is run for run in report.runs)
    title = f"{row.name} (all)" if is_total else row.name
    if not row.summary.size_known:
        return f"{title} (size unknown)"
    return (
        f"{title} (unfinished: {row.summary.missing:,} missing)" if row.summary.missing else title
    )


def _latex_table(table: Table) -> str:
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in table)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])


def _flat(text: str) -> str:
    return printable(" ".join(text.split()))


def _markdown(text: str) -> str:
    # An underscore between two letters is plain text, and is left readable.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _flat(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _flat(text))


def _spreadsheet(text: str) -> str:
    flat = _flat(text)
    return f"'{flat}" if flat.startswith(("=", "+", "-", "@")) else flat
