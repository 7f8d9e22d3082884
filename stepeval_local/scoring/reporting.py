"""`report`: the scores of one or more runs."""

from collections.abc import Sequence
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local.records.runs import Records, Run, Study, files_among, read_runs
from stepeval_local.scoring.failures import Failures
from stepeval_local.scoring.groups import Key, naturally, split
from stepeval_local.scoring.labels.check import (
    check_runs,
    check_sample,
    labels_in_field,
    labels_in_file,
)
from stepeval_local.scoring.page import write_page
from stepeval_local.scoring.report import Report

MAX_COLUMNS = 200


def report(
    *results: Records,
    by: str | Sequence[str] = (),
    columns: str | None = None,
    failures: bool = False,
    label: str | None = None,
    labels: Source | None = None,
    html: Source | None = None,
) -> Report:
    """Score results files, or results in memory. The options are those of the command."""
    study, fields = Study(read_runs(results)), [by] if isinstance(by, str) else list(by)
    groups = split(study, fields) if fields else {}
    dimensions = [*fields, columns] if columns else fields
    parts = groups if groups and not columns else split(study, dimensions)
    names = sorted({key[-1] for key in parts}, key=naturally) if columns else []
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{columns} has {len(names):,} values, and a table at most {MAX_COLUMNS} columns. "
            "Use --by."
        )

    def rows(whole: dict[Key, Run], cells: dict[Key, Run]) -> list[tuple[Run, list[Run | None]]]:
        return [(row, [cells.get((*key, name)) for name in names]) for key, row in whole.items()]

    checks, group_checks, label_values = {}, {}, None
    if labels is not None:
        labelled, label_values = labels_in_file(study.runs, labels, label or "label")
        checks = check_sample(study.runs, labelled)
        group_checks = check_sample(groups.values(), labelled)
    elif label:
        labelled, label_values = labels_in_field(study.runs, label)
        checks = check_runs(labelled)
    built = Report(
        overall=study.summary,
        runs=study.runs,
        groups=list(groups.values()),
        columns=names,
        rows=rows(groups, parts)
        + rows(split(study, []), split(study, [columns]) if columns and fields else parts),
        dimensions=["run", *dimensions] if study.runs[1:] else dimensions,
        parts=parts,
        labels=checks,
        group_labels=group_checks,
        label_values=label_values,
        failures=Failures.of(list(groups.values()) or study.runs) if failures else None,
    )
    if html:
        write_page(built, Path(html), files_among([*results, labels] if labels else results))
    return built
