"""Sorting records into the runs that wrote them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from stepeval_local.errors import InputError
from stepeval_local.result import Result


@dataclass(frozen=True)
class RunRecords:
    name: str
    results: list[Result]


def missing_rows(results: Iterable[Result]) -> int:
    """How many rows of their runs these records lack."""
    rows: dict[object, set[int]] = {}
    sizes: dict[object, int] = {}
    for result in results:
        if run := result.run:
            key = _run_key(result)
            rows.setdefault(key, set()).add(run.row)
            # A stream has no known size, but a gap in its rows still shows.
            sizes[key] = run.rows or max(run.row, sizes.get(key, 0))
    return sum(max(0, sizes[key] - len(rows[key])) for key in rows)


def split_runs(files: Sequence[tuple[str, list[Result]]]) -> list[RunRecords]:
    """Merge the shards of each run, and refuse to count any row twice."""
    runs: dict[object, list[Result]] = {}
    first_file: dict[object, str] = {}
    seen: dict[object, str] = {}
    for path, results in files:
        for result in results:
            run = result.run
            source = (run and run.input_sha256) or path
            key = _run_key(result), None if run and (run.cases_sha256 or run.input_sha256) else path
            runs.setdefault(key, []).append(result)
            first_file.setdefault(key, path)
            if not run:
                continue
            for row in (key, run.row), (source, result.judge.identity, run.cases_sha256, run.row):
                if row in seen:
                    raise InputError(
                        f"{seen[row]} and {path} overlap: both hold row {run.row} of {run.name} "
                        "from the same judge. Pass each row once."
                    )
                seen[row] = path
    names = _distinct_names({key: (results[0], first_file[key]) for key, results in runs.items()})
    return [
        RunRecords(names[key], sorted(results, key=lambda r: r.run.row if r.run else 0))
        for key, results in runs.items()
    ]


def _run_key(result: Result) -> object:
    """Shards go by their cases alone, since each machine's copy of a file may differ in bytes."""
    run = result.run
    source = run and not (run.shard and run.cases_sha256) and run.input_sha256
    return result.judge.identity, source, run and (run.cases_sha256, run.rows, run.seed)


def _distinct_names(runs: Mapping[object, tuple[Result, str]]) -> dict[object, str]:
    """The input's name; where runs share that, their results file's; and last, a number."""
    names = {key: first.run.name if first.run else path for key, (first, path) in runs.items()}
    uses = Counter(names.values())
    names = {key: runs[key][1] if uses[name] > 1 else name for key, name in names.items()}
    uses = Counter(names.values())
    numbered = enumerate(names.items(), 1)
    return {key: f"{name} ({n})" if uses[name] > 1 else name for n, (key, name) in numbered}
