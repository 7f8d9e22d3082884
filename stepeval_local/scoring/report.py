"""Everything that `report` says about one or more runs."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from stepeval_local.result import Result
from stepeval_local.runs.merging import RunRecords
from stepeval_local.scoring.agreement import Agreement, label_agreement
from stepeval_local.scoring.groups import group_names
from stepeval_local.scoring.summary import Summary, summarize


@dataclass(frozen=True)
class Group:
    name: str
    results: list[Result]
    summary: Summary


@dataclass(frozen=True)
class Report:
    overall: Summary
    runs: list[Group]
    groups: list[Group]  # By the chosen fields, within each run. Empty if none was chosen.
    labels: dict[str, Agreement]  # By run.

    @property
    def rows(self) -> list[Group]:
        return self.groups + self.runs

    def to_dict(self) -> dict[str, Any]:
        report = self.overall.to_dict()
        several = len(self.runs) > 1
        if groups := self.groups or (self.runs if several else []):
            report["groups"] = {group.name: group.summary.to_dict() for group in groups}
        if several:
            report["runs"] = {run.name: run.summary.to_dict() for run in self.runs}
        for name, agreement in self.labels.items():
            (report["runs"][name] if several else report)["labels"] = asdict(agreement)
        return report

    def label_notes(self) -> list[str]:
        return [f"{name} against its labels: {agreed}." for name, agreed in self.labels.items()]

    def notes(self) -> list[str]:
        """What must be said beside the numbers: who judged, and what was left out."""
        notes = []
        for run in self.runs:
            prefix = f"{run.name}: " if len(self.runs) > 1 else ""
            lines = run.summary.caveats()
            if (position := run.results[0].run) and position.sample:
                lines.insert(0, f"A sample of {position.sample:,} goals, seed {position.seed}.")
            if not self.overall.judge:
                lines.append(f"Judged by {run.summary.judge}.")
            notes += [prefix + line for line in lines]
        if self.groups and self.overall.missing:
            notes.append("Missing rows belong to no known group, so the groups are partial too.")
        return notes + ([f"Judged by {self.overall.judge}."] if self.overall.judge else [])


def build_report(runs: Sequence[RunRecords], by: Sequence[str], label: str | None) -> Report:
    everything = [result for run in runs for result in run.results]
    whole_runs = [Group(run.name, run.results, summarize(run.results)) for run in runs]
    missing = sum(run.summary.missing for run in whole_runs)
    return Report(
        overall=summarize(everything, missing=missing) if runs[1:] else whole_runs[0].summary,
        runs=whole_runs,
        groups=_groups(runs, everything, by) if by else [],
        labels={run.name: label_agreement(run.results, label) for run in runs} if label else {},
    )


def _groups(runs: Sequence[RunRecords], everything: list[Result], by: Sequence[str]) -> list[Group]:
    names = iter(group_names(everything, by))
    groups = []
    for run in runs:
        members: dict[str, list[Result]] = {}
        for result in run.results:
            parts = (run.name, *next(names)) if runs[1:] else next(names)
            members.setdefault(" / ".join(parts), []).append(result)
        for name in sorted(members, key=_naturally):
            groups.append(Group(name, members[name], summarize(members[name], missing=0)))
    return groups


def _naturally(name: str) -> list[str]:
    """Sorts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
