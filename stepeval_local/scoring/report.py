"""Everything that `report` says about one or more runs."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from stepeval_local.records.runs import Run
from stepeval_local.records.summary import Summary
from stepeval_local.scoring.failures import Failures
from stepeval_local.scoring.groups import Key
from stepeval_local.scoring.labels.check import LabelCheck
from stepeval_local.scoring.labels.words import LabelValues


@dataclass(frozen=True)
class Report:
    overall: Summary
    runs: list[Run]
    groups: list[Run]  # By the chosen fields, within each run. Empty if none was chosen.
    columns: list[str]  # Of a wide table.
    rows: list[tuple[Run, list[Run | None]]]  # Each group and run, with its part in each column.
    dimensions: list[str]  # What the runs were split by: "run" if there are several, then fields.
    parts: dict[Key, Run]  # Split by all of them.
    labels: dict[str, LabelCheck]  # By run.
    group_labels: dict[str, LabelCheck]
    label_values: LabelValues | None
    failures: Failures | None

    @cached_property
    def all_labels(self) -> LabelCheck | None:
        checks = list(self.labels.values())
        if not self.runs[1:] or not checks:
            return next(iter(checks), None)
        return LabelCheck.of([each for check in checks for each in check.labelled])

    def to_dict(self) -> dict[str, Any]:
        report = self.overall.to_dict()
        several = len(self.runs) > 1
        if groups := self.groups or (self.runs if several else []):
            report["groups"] = {group.name: group.summary.to_dict() for group in groups}
        for name, check in self.group_labels.items():
            report["groups"][name]["labels"] = check.to_dict()
        if several:
            report["runs"] = {run.name: run.summary.to_dict() for run in self.runs}
            for name, check in self.labels.items():
                report["runs"][name]["labels"] = check.to_dict()
        if self.all_labels and self.label_values:
            report["labels"] = self.all_labels.to_dict() | {"values": asdict(self.label_values)}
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

    def label_notes(self) -> list[str]:
        checks = [*self.group_labels.items(), *self.labels.items()]
        notes = [f"{name} against its labels: {check}" for name, check in checks]
        if self.labels and self.runs[1:]:
            notes.append(f"All runs together: {self.all_labels}")
        if any(check.corrected_ci95 for check in self.labels.values()):
            notes.append("A corrected VPR holds only for labels on a random sample.")
        return notes + (self.label_values.notes() if self.label_values else [])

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
        if self.columns:
            sizes = [part.summary.rated for part in self.parts.values()]
            each = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
            notes.append(
                f"Verdicts in a cell: {each}. --by {self.dimensions[-1]} gives their intervals."
            )
        if (self.groups or self.columns) and self.overall.missing:
            notes.append("Missing rows belong to no known group, so the groups are partial too.")
        return notes + ([f"Judged by {self.overall.judge}."] if self.overall.judge else [])
