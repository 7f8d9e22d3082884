"""`report`: the scores of one or more runs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local.analysis.failures import Failures
from stepeval_local.analysis.groups import Key, naturally, split
from stepeval_local.analysis.labels.check import LabelReport
from stepeval_local.analysis.labels.gathering import labels_in_field, labels_in_files
from stepeval_local.runs.run import Run
from stepeval_local.runs.study import Records, Study
from stepeval_local.runs.summary import Summary

MAX_COLUMNS = 200

TableRow = tuple[Run, list[Run | None]]  # A run or a group, with its part in each column.


@dataclass(frozen=True, repr=False)
class Report:
    overall: Summary
    runs: list[Run]
    groups: list[Run]  # Each run, split by the fields of `by`. It is empty if there are none.
    columns: list[str]  # The values of the field that makes a wide table.
    rows: list[TableRow]
    dimensions: list[str]  # What the runs were split by: "run" if there are several, then fields.
    parts: dict[Key, Run]  # The runs, split by all of those.
    labels: LabelReport | None
    failures: Failures | None

    def to_dict(self) -> dict[str, Any]:
        report = self.overall.to_dict()
        has_several_runs = len(self.runs) > 1
        if groups := self.groups or (self.runs if has_several_runs else []):
            report["groups"] = {group.name: group.summary.to_dict() for group in groups}
        if has_several_runs:
            report["runs"] = {run.name: run.summary.to_dict() for run in self.runs}
        if self.labels:
            report["labels"] = self.labels.to_dict()
            for name, check in self.labels.by_group.items():
                report["groups"][name]["labels"] = check.to_dict()
            for name, check in self.labels.by_run.items() if has_several_runs else ():
                report["runs"][name]["labels"] = check.to_dict()
        if self.columns:
            report["columns"] = {
                row.name: {
                    name: cell.summary.to_dict()
                    for name, cell in zip(self.columns, cells, strict=True)
                    if cell
                }
                for row, cells in self.rows
            }
        return report | (self.failures.to_dict() if self.failures else {})

    def __repr__(self) -> str:
        return f"Report({[run.name for run in self.runs]}, {self.overall!r})"

    def __str__(self) -> str:
        from stepeval_local.render.report import report_text

        return report_text(self, "markdown")


def report(
    *results: Records,
    by: str | Sequence[str] = (),
    columns: str | None = None,
    failures: bool = False,
    label: str | None = None,
    labels: Source | Sequence[Source] | None = None,
    html: Source | None = None,
) -> Report:
    """Score results files, folders of them, or results in memory, as the command does."""
    study, fields = Study.read(*results), [by] if isinstance(by, str) else list(by)
    label_files = [labels] if isinstance(labels, str | os.PathLike) else list(labels or ())
    groups = split(study, fields) if fields else {}
    dimensions = [*fields, columns] if columns else fields
    parts = groups if groups and not columns else split(study, dimensions)
    column_names = _column_names(parts, columns) if columns else []
    run_cells = split(study, [columns]) if columns and fields else parts
    labelled = None
    if label_files:
        labelled = labels_in_files(study.runs, label_files, label or "label")
    elif label:
        labelled = labels_in_field(study.runs, label)
    built = Report(
        overall=study.summary,
        runs=study.runs,
        groups=list(groups.values()),
        columns=column_names,
        rows=_rows(groups, parts, column_names) + _rows(split(study, []), run_cells, column_names),
        dimensions=["run", *dimensions] if len(study.runs) > 1 else dimensions,
        parts=parts,
        labels=LabelReport.of(labelled, study.runs, [*groups.values()]) if labelled else None,
        failures=Failures.of(list(groups.values()) or study.runs) if failures else None,
    )
    if html:
        from stepeval_local.render.page import write_page

        write_page(built, Path(html), made_from=[*study.files, *label_files])
    return built


def _column_names(parts: dict[Key, Run], field: str) -> list[str]:
    names = sorted({key[-1] for key in parts}, key=naturally)
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{field} has {len(names):,} values, and a table can have {MAX_COLUMNS} columns. "
            "Use --by."
        )
    return names


def _rows(wholes: dict[Key, Run], cells: dict[Key, Run], columns: list[str]) -> list[TableRow]:
    return [(row, [cells.get((*key, name)) for name in columns]) for key, row in wholes.items()]
