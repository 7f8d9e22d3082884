"""How an input was understood, found without a model."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from operator import itemgetter
from typing import Any, Self

from stepeval_local.datasets.dataset import Dataset
from stepeval_local.protocol.case import BadCase, Case, case_key, size_problem

Placed = tuple[str, Case]  # With its place in the file.


@dataclass(frozen=True)
class DryRun:
    notes: list[str]
    fields: dict[str, str]
    cases: list[Placed]
    bad_rows: list[dict[str, str]]

    @classmethod
    def of(cls, dataset: Dataset, chosen: Collection[int]) -> Self:
        cases, bad_rows = [], []
        for entry in (dataset.entries[index] for index in chosen):
            case = entry.case
            if problem := case.problem if isinstance(case, BadCase) else size_problem(case):
                bad_rows.append({"place": entry.place, "problem": problem})
            elif isinstance(case, Case):
                cases.append((entry.place, case))
        fields = {role: path for role, path in asdict(dataset.fields).items() if path}
        return cls(dataset.notes(), fields, cases, bad_rows)

    def to_dict(self) -> dict[str, Any]:
        cases = self.cases
        return {
            "rows": len(cases) + len(self.bad_rows),
            "distinct_cases": len({case_key(case) for _, case in cases}),
            "fields": self.fields,
            "first_case": asdict(cases[0][1]) if cases else None,
            "steps": {side: _extremes(cases, side) for side in ("reference", "candidate") if cases},
            "left_out": [
                {"place": place, "id": case.id, "left_out": [*map(asdict, case.left_out)]}
                for place, case in cases
                if case.left_out
            ],
            "bad_rows": self.bad_rows,
        }


def _extremes(cases: Sequence[Placed], side: str) -> dict[str, dict[str, Any]]:
    counts = [(len(getattr(case, f"{side}_steps")), place) for place, case in cases]
    ends = {"fewest": min(counts, key=itemgetter(0)), "most": max(counts, key=itemgetter(0))}
    return {name: {"steps": steps, "place": place} for name, (steps, place) in ends.items()}
