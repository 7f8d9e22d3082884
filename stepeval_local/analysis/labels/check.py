"""The judge's verdicts against labels, and two people's labels against each other."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple, Self

from stepeval_local._util.statistics import Interval, prediction_powered
from stepeval_local.analysis.agreement import Agreement
from stepeval_local.analysis.labels.gathering import Labels, LabelSet
from stepeval_local.analysis.labels.words import LabelValues
from stepeval_local.protocol.verdict import Verdict
from stepeval_local.records.result import Result
from stepeval_local.runs.run import RowKey, Run
from stepeval_local.runs.summary import passes_by_goal


class Labelled(NamedTuple):
    run: str
    row: int
    result: Result
    label: Verdict


@dataclass(frozen=True)
class LabelCheck:
    """How a run or a group compares with its labels."""

    labelled: list[Labelled]
    agreement: Agreement
    corrected_vpr: float | None = None
    corrected_ci95: Interval | None = None
    why_not_corrected: str | None = None

    @property
    def disagreements(self) -> list[dict[str, Any]]:
        return [
            {
                "run": run,
                "row": row,
                "id": r.id,
                "goal": r.goal,
                "label": label,
                "verdict": r.verdict,
            }
            for run, row, r, label in self.labelled
            if label != r.verdict
        ]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self.agreement) | {
            "corrected_vpr": self.corrected_vpr,
            "corrected_ci95": self.corrected_ci95,
            "why_not_corrected": self.why_not_corrected,
            "disagreements": self.disagreements,
        }


class FilePair(NamedTuple):
    a: str
    b: str
    agreement: Agreement | None  # It is None if no case has a label in both.


@dataclass(frozen=True)
class LabelReport:
    labels: dict[RowKey, Verdict]  # A case on which two files disagree is not among them.
    disputed: int
    values: LabelValues
    skipped: dict[str, list[str]]  # For each file, why labels in it were skipped.
    between_files: list[FilePair]
    by_run: dict[str, LabelCheck]
    by_group: dict[str, LabelCheck]
    overall: LabelCheck | None  # It is None if every case is disputed.

    @classmethod
    def of(cls, found: Labels, runs: Sequence[Run], groups: Sequence[Run]) -> Self:
        votes = _votes(found.sets)
        labels = {key: given[0] for key, given in votes.items() if len(set(given)) == 1}
        names = {run.id: run.name for run in runs}

        def checks(parts: Sequence[Run]) -> dict[str, LabelCheck]:
            labelled = ((part, _labelled_in(part, names[part.id], labels)) for part in parts)
            return {part.name: _check(part, own, found.sets) for part, own in labelled if own}

        by_run = checks(runs)
        overall = next(iter(by_run.values()), None)
        if overall and len(runs) > 1:
            everything = [each for check in by_run.values() for each in check.labelled]
            overall = LabelCheck(everything, _agreement(everything))
        return cls(
            labels=labels,
            disputed=len(votes) - len(labels),
            values=found.values,
            skipped={each.name: each.skipped for each in found.sets if each.skipped},
            between_files=[_between(a, b) for a, b in combinations(found.sets, 2)],
            by_run=by_run,
            by_group=checks(groups),
            overall=overall,
        )

    def to_dict(self) -> dict[str, Any]:
        return (self.overall.to_dict() if self.overall else {}) | {
            "values": asdict(self.values),
            "skipped": self.skipped,
            "disputed": self.disputed,
            "between_files": [
                {"a": a, "b": b, **(asdict(agreement) if agreement else {"cases": 0})}
                for a, b, agreement in self.between_files
            ],
        }


def _votes(sets: Iterable[LabelSet]) -> dict[RowKey, list[Verdict]]:
    votes = defaultdict(list)
    for each in sets:
        for key, label in each.labels.items():
            votes[key].append(label)
    return votes


def _labelled_in(part: Run, run_name: str, labels: Mapping[RowKey, Verdict]) -> list[Labelled]:
    return [
        Labelled(run_name, row, result, label)
        for row, result in part.rows.items()
        if (label := labels.get(part.key_of(row)))
    ]


def _agreement(labelled: Sequence[Labelled]) -> Agreement:
    return Agreement.of([(each.label, str(each.result.verdict)) for each in labelled])


def _check(part: Run, labelled: list[Labelled], sets: Sequence[LabelSet]) -> LabelCheck:
    """Labels on a random sample of a run also correct its VPR."""
    drawn = [each for each in sets if part.id in each.why_not_random]
    random_sets = [each for each in drawn if not each.why_not_random[part.id]]
    corrections = []
    for row, result in part.rows.items():
        given = [label for each in random_sets if (label := each.labels.get(part.key_of(row)))]
        if given:  # A disputed case counts as its labels' mean. To drop it would favour easy cases.
            passes = fmean(label == "no_failure" for label in given)
            corrections.append(passes - (result.verdict == "no_failure"))
    if corrections and (goals := list(passes_by_goal(part.rated.values()).values())):
        return LabelCheck(labelled, _agreement(labelled), *prediction_powered(goals, corrections))
    why_not = next(filter(None, (each.why_not_random[part.id] for each in drawn)), None)
    return LabelCheck(labelled, _agreement(labelled), why_not_corrected=why_not)


def _between(a: LabelSet, b: LabelSet) -> FilePair:
    pairs = [(label, b.labels[key]) for key, label in a.labels.items() if key in b.labels]
    return FilePair(a.name, b.name, Agreement.of(pairs) if pairs else None)
