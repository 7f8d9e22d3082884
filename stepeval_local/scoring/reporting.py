"""`report`: the scores of one or more runs."""

import re
from collections.abc import Sequence
from pathlib import Path

from stepeval_local._util.files import Source
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Records, Run, Study, files_among, read_runs
from stepeval_local.scoring.agreement import label_agreement
from stepeval_local.scoring.groups import group_names
from stepeval_local.scoring.page import write_page
from stepeval_local.scoring.report import Report


def report(
    *results: Records,
    by: str | Sequence[str] = (),
    label: str | None = None,
    html: Source | None = None,
) -> Report:
    """Score results files, or results in memory. The options are those of the command."""
    study, fields = Study(read_runs(results)), [by] if isinstance(by, str) else by
    built = Report(
        overall=study.summary,
        runs=study.runs,
        groups=_groups(study, fields) if by else [],
        labels={run.name: label_agreement(run.results, label) for run in study.runs if label},
    )
    if html:
        write_page(built, Path(html), files_among(results))
    return built


def _groups(study: Study, by: Sequence[str]) -> list[Run]:
    runs, names = study.runs, iter(group_names(study.results, by))
    groups = []
    for run in runs:
        members: dict[str, list[Result]] = {}
        for result in run.results:
            parts = (run.name, *next(names)) if runs[1:] else next(names)
            members.setdefault(" / ".join(parts), []).append(result)
        for name in sorted(members, key=_naturally):
            groups.append(Run.of(name, members[name], missing=0))
    return groups


def _naturally(name: str) -> list[str]:
    """Sorts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
