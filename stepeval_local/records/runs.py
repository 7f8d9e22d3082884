"""Records as runs, from wherever a caller has them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from stepeval_local._util.errors import InputError
from stepeval_local.protocol.case import RunPosition
from stepeval_local.records.merging import Named, missing_rows, row_of, split_runs
from stepeval_local.records.reading import read_results
from stepeval_local.records.result import Result
from stepeval_local.records.sampling import Sample, fair_sample, pooled_sample
from stepeval_local.records.summary import Summary, summarize

Records = str | os.PathLike[str] | Iterable[Result]  # A results file, - or results in memory.


@dataclass(frozen=True)
class Run:
    """One judge's records for one dataset, or for one group of its rows."""

    name: str
    results: list[Result]
    summary: Summary
    sample: list[Result]  # Those that stand for the run: of an unfinished one, some or none.

    @classmethod
    def of(cls, name: str, results: list[Result], missing: int | None = None) -> Self:
        """`results` are in the order of their files. The run has them in input order."""
        missing = missing_rows(results) if missing is None else missing
        sample = sorted(fair_sample(results, missing), key=row_of)
        results = sorted(results, key=row_of)
        return cls(name, results, summarize(results, missing=missing, sample=sample), sample)

    @cached_property
    def by_row(self) -> dict[int, Result]:
        """Records that no run placed are numbered as they come."""
        return {r.run.row if r.run else number: r for number, r in enumerate(self.results, 1)}

    @cached_property
    def _sampled(self) -> set[int]:
        return set(map(id, self.sample))

    def part(self, name: str, results: list[Result]) -> "Run":
        """Missing rows belong to no known part."""
        sample = [result for result in results if id(result) in self._sampled]
        return Run(
            name,
            results,
            replace(summarize(results, missing=0, sample=sample), unchanged=0),
            sample,
        )


@dataclass(frozen=True)
class Study:
    """One or more runs. Iterating gives their results."""

    runs: list[Run]

    @cached_property
    def results(self) -> list[Result]:
        return [result for run in self.runs for result in run.results]

    @cached_property
    def summary(self) -> Summary:
        """Of all runs together."""
        if len(self.runs) == 1:
            return self.runs[0].summary
        missing = sum(run.summary.missing for run in self.runs)
        sample = pooled_sample([Sample(run.sample, run.summary.cases) for run in self.runs])
        return summarize(self.results, missing=missing, sample=sample)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)


def read_runs(sources: Iterable[Records]) -> list[Run]:
    return runs_in(read_sources(sources))


def read_sources(sources: Iterable[Records]) -> list[Named]:
    return [_named(source, number) for number, source in enumerate(sources, 1)]


def runs_in(named: Sequence[Named]) -> list[Run]:
    empty = [name for name, results in named if not results]
    # A shard may have drawn no goal. Any other empty file is a run that did not get going.
    has_shards = any(r.run and r.run.shard for _, results in named for r in results[:1])
    if not named or (empty and not has_shards):
        raise InputError(f"There are no records in {' or '.join(empty) or 'what was given'}.")
    return [Run.of(name, results) for name, results in split_runs(named).items()]


def files_among(sources: Iterable[Records]) -> list[str]:
    return [os.fspath(each) for each in sources if isinstance(each, str | os.PathLike)]


def _named(source: Records, number: int) -> Named:
    if not isinstance(source, str | os.PathLike):
        return f"run {number}", list(source)
    # A program that wrote `to_json()` lines itself may have stopped at any of them.
    path = os.fspath(source)
    return path, [
        result if result.run else replace(result, run=RunPosition(path, None, line, None))
        for line, result in enumerate(read_results(path), 1)
    ]
