"""A run: one judge's records for one input."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from stepeval_local.protocol.case import CaseKey, case_key
from stepeval_local.records.result import JudgeInfo, Result
from stepeval_local.records.run_spec import RunSpec
from stepeval_local.runs.summary import Summary
from stepeval_local.runs.unfinished import fair_sample, row_of


class RowKey(NamedTuple):
    """Names one row among all the runs of a study."""

    run_id: str
    row: int


@dataclass(frozen=True, repr=False)
class Run:
    """One judge's records for one input, or for one group of that input's rows."""

    name: str
    spec: RunSpec
    judge: JudgeInfo | None  # It is None if no model had to be loaded.
    rows: dict[int, Result]  # By the row's number in the input, in that order.
    rated_rows: frozenset[int]  # The VPR comes from these. An unfinished run may have none yet.
    summary: Summary
    as_written: Sequence[Result] = ()  # The records in their files' order, which shows a kill.
    group: tuple[str, ...] = ()  # The values that a group's rows share. A whole run has none.

    @classmethod
    def of(
        cls, spec: RunSpec, judge: JudgeInfo | None, records: Sequence[Result], missing: int
    ) -> Self:
        """`records` must be in the order of their files, which shows how a run was stopped."""
        sample = fair_sample(records, missing)
        rows = {row_of(record): record for record in sorted(records, key=row_of)}
        summary = Summary.of([*rows.values()], sample, missing, spec.unchanged or 0)
        return cls(spec.name, spec, judge, rows, frozenset(map(row_of, sample)), summary, records)

    @cached_property
    def id(self) -> str:
        """It is the same wherever the records are copied, and for each group of the run."""
        return hashlib.sha256(ascii(identity_of(self.spec, self.judge)).encode()).hexdigest()[:16]

    @cached_property
    def results(self) -> list[Result]:
        return list(self.rows.values())

    @cached_property
    def rated(self) -> dict[int, Result]:
        """The rows whose verdicts the VPR comes from."""
        return {n: each for n, each in self.rows.items() if each.verdict and n in self.rated_rows}

    @cached_property
    def case_keys(self) -> dict[int, CaseKey]:
        return {row: case_key(result) for row, result in self.rows.items()}

    def key_of(self, row: int) -> RowKey:
        return RowKey(self.id, row)

    def part(self, name: str, group: tuple[str, ...], numbers: Iterable[int]) -> Self:
        """Some of its rows as a group. Missing rows belong to no known group."""
        rows = {number: self.rows[number] for number in numbers}
        rated_rows = self.rated_rows.intersection(rows)
        summary = Summary.of([*rows.values()], (rows[n] for n in rows if n in rated_rows))
        return replace(
            self,
            name=name,
            group=group,
            rows=rows,
            rated_rows=rated_rows,
            summary=summary,
            as_written=(),
        )

    def __repr__(self) -> str:
        return f"Run({self.name!r}, {self.summary!r})"

    def __str__(self) -> str:
        from stepeval_local.render.summary import runs_text

        return runs_text([self])


def identity_of(spec: RunSpec, judge: JudgeInfo | None) -> tuple[object, ...]:
    """What is equal for all records of one run, and differs between two runs."""
    # Each shard's machine has its own copy of the input, whose path and line ends may differ.
    is_copy = spec.shard and spec.cases_sha256
    source = None if is_copy else (spec.input, spec.input_sha256)
    return judge and judge.identity, spec.name, source, spec.cases_sha256, spec.rows, spec.seed
