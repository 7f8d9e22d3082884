"""The judge's verdicts against labels."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.statistics import Interval, prediction_powered
from stepeval_local._util.terminal import log, one_line
from stepeval_local._util.units import counted
from stepeval_local.protocol.verdict import Verdict
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Run
from stepeval_local.records.summary import passes_by_goal, percent, span
from stepeval_local.scoring.agreement import Agreement
from stepeval_local.scoring.groups import field_values
from stepeval_local.scoring.labels.sheet import cell, matches, read_sheet
from stepeval_local.scoring.labels.words import LabelValues


class Labelled(NamedTuple):
    run: str
    result: Result
    label: Verdict


@dataclass(frozen=True)
class LabelCheck:
    labelled: list[Labelled]
    agreement: Agreement
    corrected_vpr: float | None = None
    corrected_ci95: Interval | None = None

    @classmethod
    def of(cls, labelled: list[Labelled], sample_of: Run | None = None) -> Self:
        """Labels on a random sample of a run also correct its VPR."""
        agreement = Agreement.of([(label, str(result.verdict)) for _, result, label in labelled])
        if not sample_of or not (goals := list(passes_by_goal(sample_of.sample).values())):
            return cls(labelled, agreement)
        corrections = [
            (label == "no_failure") - (r.verdict == "no_failure") for _, r, label in labelled
        ]
        return cls(labelled, agreement, *prediction_powered(goals, corrections))

    @property
    def disagreements(self) -> list[dict[str, Any]]:
        return [
            {
                "run": run,
                "row": r.run and r.run.row,
                "id": r.id,
                "goal": r.goal,
                "label": label,
                "verdict": r.verdict,
            }
            for run, r, label in self.labelled
            if label != r.verdict
        ]

    def to_dict(self) -> dict[str, Any]:
        corrected = {"corrected_vpr": self.corrected_vpr, "corrected_ci95": self.corrected_ci95}
        return asdict(self.agreement) | corrected | {"disagreements": self.disagreements}

    def __str__(self) -> str:
        if self.corrected_vpr is None:
            return f"{self.agreement}."
        rate = f"{percent(self.corrected_vpr)} (95% CI {span(self.corrected_ci95)})"
        return f"{self.agreement}. Corrected to the labels, the VPR is {rate}."


def check_runs(labelled: Iterable[Labelled]) -> dict[str, LabelCheck]:
    """By run. These labels may be on any cases, so they correct no VPR."""
    by_run: dict[str, list[Labelled]] = {}
    for each in labelled:
        by_run.setdefault(each.run, []).append(each)
    return {name: LabelCheck.of(own) for name, own in by_run.items()}


def check_sample(parts: Iterable[Run], labelled: Iterable[Labelled]) -> dict[str, LabelCheck]:
    """By the name of each run or group that has labels."""
    by_record = {id(each.result): each for each in labelled}
    return {
        part.name: LabelCheck.of(own, part)
        for part in parts
        if (own := [by_record[id(r)] for r in part.results if id(r) in by_record])
    }


def labels_in_field(runs: Sequence[Run], choice: str) -> tuple[list[Labelled], LabelValues]:
    field = choice.partition("=")[0]
    written = [
        (run.name, result, text)
        for run in runs
        for result, text in zip(run.results, field_values(run.results, field), strict=True)
        if result.verdict and text and text.strip()
    ]
    values = LabelValues.of((text for _, _, text in written), choice)
    labelled = [
        Labelled(name, result, label)
        for name, result, text in written
        if (label := values.verdict_of(text))
    ]
    return labelled, values


def labels_in_file(
    runs: Sequence[Run], path: Source, choice: str
) -> tuple[list[Labelled], LabelValues]:
    column = choice.partition("=")[0]
    rows = [row for row in read_sheet(path, column) if cell(row, column)]
    if not rows:
        raise InputError(f"{path} has no label yet.")
    found = [match for match in matches(path, rows, runs) if match[2].verdict]
    if not found:
        theirs = one_line(", ".join(dict.fromkeys(cell(row, "run") for row in rows)))
        ours = one_line(", ".join(run.name for run in runs))
        advice = f" They are for {theirs}. If those cases are the same, change the column `run`."
        raise InputError(f"No label in {path} is for a judged case of {ours}.{theirs and advice}")
    if unused := len(rows) - len(found):
        log.warning(
            "Passed over %s, for other runs or cases with no verdict.", counted(unused, "label")
        )
    values = LabelValues.of((cell(row, column) for row, _, _ in found), choice)
    seen: dict[int, tuple[str, Labelled]] = {}
    for row, run, result in found:
        if label := values.verdict_of(cell(row, column)):
            place, first = seen.setdefault(
                id(result), (row.place, Labelled(run.name, result, label))
            )
            if first.label != label:
                raise InputError(
                    f"In {path}, {place} and {row.place} give one case opposite labels."
                )
    return [labelled for _, labelled in seen.values()], values
