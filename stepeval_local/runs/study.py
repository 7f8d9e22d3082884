"""A study: one or more runs, from a folder, from files or from results in memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import log
from stepeval_local.records.reading import holds_other_rows, read_results
from stepeval_local.records.result import Result
from stepeval_local.runs.merging import Batch, merge_runs
from stepeval_local.runs.results_file import is_set_aside_file, spec_of_empty_run
from stepeval_local.runs.run import Run
from stepeval_local.runs.summary import Summary
from stepeval_local.runs.unfinished import Sample, pooled_sample

# A results file, a folder of them, - for standard input, or results in memory.
Records = str | os.PathLike[str] | Iterable[Result]


@dataclass(frozen=True, repr=False)
class Study:
    """One or more runs. Iterating over it gives their results."""

    runs: list[Run]
    files: Sequence[str] = field(default=(), kw_only=True)  # The results files that hold them.

    @staticmethod
    def read(*sources: Records) -> "Study":
        """Read results files, folders of them, or results in memory. Shards are merged."""
        return Study.of(read_batches(sources))

    @staticmethod
    def of(batches: Sequence[Batch]) -> "Study":
        return Study(merge_runs(batches), files=[file for each in batches for file in each.files])

    @cached_property
    def results(self) -> list[Result]:
        return [result for run in self.runs for result in run.results]

    @cached_property
    def summary(self) -> Summary:
        """The summary of all its runs together."""
        if len(self.runs) == 1:
            return self.runs[0].summary
        samples = [
            Sample(
                [each for row, each in run.rows.items() if row in run.rated_rows], run.summary.cases
            )
            for run in self.runs
        ]
        missing = sum(run.summary.missing for run in self.runs)
        unchanged = sum(run.summary.unchanged for run in self.runs)
        return Summary.of(self.results, pooled_sample(samples), missing, unchanged)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({[run.name for run in self.runs]}, {self.summary!r})"

    def __str__(self) -> str:
        from stepeval_local.render.summary import runs_text

        return runs_text(self.runs)


def summarize(results: Iterable[Result]) -> Summary:
    """Score some results. Rows that their runs have and they lack count as missing."""
    records = list(results)
    return Study(merge_runs([Batch("the results", records)]) if records else []).summary


def read_batches(sources: Iterable[Records]) -> list[Batch]:
    batches: list[Batch] = []
    given = list(sources)
    named = {Path(each) for each in given if isinstance(each, str | os.PathLike)}
    for number, source in enumerate(given, 1):
        if isinstance(source, Study):
            batches += (_batch_of(f"run {number}", run, source.files) for run in source.runs)
        elif not isinstance(source, str | os.PathLike):
            batches.append(Batch(f"run {number}", list(source)))
        elif source != "-" and Path(source).is_dir():
            batches += map(_read_file, _results_files_in(Path(source)))
        elif _is_worth_reading(Path(source), named):
            batches.append(_read_file(os.fspath(source)))
    return batches


def _batch_of(source: str, run: Run, files: Sequence[str]) -> Batch:
    spec = run.spec if run.spec.rows == 0 else None
    return Batch(source, run.as_written or run.results, spec=spec, files=files)


def _read_file(path: str) -> Batch:
    records = read_results(path)
    return Batch(path, records, True, None if records else spec_of_empty_run(Path(path)), [path])


def _results_files_in(folder: Path) -> list[str]:
    """A folder may hold the inputs too, and the "._" twins that macOS leaves on a USB stick."""
    named = (path for path in folder.glob("*.jsonl") if not path.name.startswith("._"))
    paths = {path for path in named if path.is_file()}
    found = []
    for path in sorted(paths):
        if holds_other_rows(path):
            log.info("Skipped %s, which is not a results file.", path)
        elif _is_worth_reading(path, paths):
            found.append(str(path))
    if not found:
        raise InputError(f"{folder} has no results file whose name ends in .jsonl.")
    return found


def _is_worth_reading(path: Path, others: set[Path]) -> bool:
    if not is_set_aside_file(path, others):
        return True
    log.info("Skipped %s, which holds records that their run no longer uses.", path)
    return False
