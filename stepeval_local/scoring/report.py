"""Everything that `report` says about one or more runs."""

from dataclasses import asdict, dataclass
from typing import Any

from stepeval_local.records.runs import Run
from stepeval_local.records.summary import Summary
from stepeval_local.scoring.agreement import Agreement


@dataclass(frozen=True)
class Report:
    overall: Summary
    runs: list[Run]
    groups: list[Run]  # By the chosen fields, within each run. Empty if none was chosen.
    labels: dict[str, Agreement]  # By run.

    @property
    def rows(self) -> list[Run]:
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
