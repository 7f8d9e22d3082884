"""Sorting records into the runs that wrote them, with no row counted twice."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from stepeval_local._util.errors import InputError
from stepeval_local.records.result import COPY_ONE_FILE, Result

Named = tuple[str, Sequence[Result]]  # Records, and where they came from.


def split_runs(sources: Iterable[Named]) -> dict[str, list[Result]]:
    """Each run's records in the order given, by the run's name. Shards are merged."""
    runs: dict[object, list[Result]] = {}
    first_source: dict[object, str] = {}
    seen: dict[object, str] = {}
    for source, results in sources:
        for result in results:
            key, rows = _identify(result, source)
            runs.setdefault(key, []).append(result)
            first_source.setdefault(key, source)
            for row in rows:
                if row in seen and (run := result.run):
                    raise InputError(
                        f"{seen[row]} and {source} overlap: both hold row {run.row} of {run.name} "
                        "from the same judge. Pass each row once."
                    )
            seen.update(dict.fromkeys(rows, source))
    _refuse_shards_calibrated_apart([*runs.values()])
    names = _distinct_names({key: (results[0], first_source[key]) for key, results in runs.items()})
    return {names[key]: results for key, results in runs.items()}


def row_of(result: Result) -> int:
    return result.run.row if result.run else 0


def missing_rows(results: Sequence[Result]) -> int:
    """How many rows of their one run these records lack."""
    if not results or not (last := max(results, key=row_of).run):
        return 0
    # A stream has no known size, but a gap in its rows still shows.
    return max(0, (last.rows or last.row) - len(results))


def _identify(result: Result, source: str) -> tuple[object, list[object]]:
    """The record's run, and its row: in that run, and in any run of the same input."""
    judge, run = result.judge.identity, result.run
    if not run:
        return (judge, source), []
    origin = run.input_sha256 or (source, run.name)
    # Shards go by their cases alone, since each machine's copy of a file may differ in bytes.
    key = (
        judge,
        run.cases_sha256,
        run.rows,
        run.seed,
        None if run.shard and run.cases_sha256 else origin,
    )
    return key, [(key, run.row), (judge, run.cases_sha256, origin, run.row)]


def _refuse_shards_calibrated_apart(runs: Sequence[Sequence[Result]]) -> None:
    """They would otherwise pass for two runs that are both unfinished."""
    sharded = [
        (results[0].judge, run.cases_sha256, {each.run.shard for each in results if each.run})
        for results in runs
        if (run := results[0].run) and run.shard
    ]
    for (one, cases, shards), (other, other_cases, other_shards) in combinations(sharded, 2):
        are_parts = cases == other_cases and shards.isdisjoint(other_shards)
        if are_parts and one.is_other_calibration_of(other):
            raise InputError(
                f"These shards were judged with different files, so they are not one run. "
                f"{COPY_ONE_FILE}\n  {one}\n  {other}"
            )


def _distinct_names(runs: Mapping[object, tuple[Result, str]]) -> dict[object, str]:
    """The input's name; where runs share that, their results file's; and last, a number."""
    names = {key: first.run.name if first.run else path for key, (first, path) in runs.items()}
    uses = Counter(names.values())
    names = {key: runs[key][1] if uses[name] > 1 else name for key, name in names.items()}
    uses = Counter(names.values())
    numbered = enumerate(names.items(), 1)
    return {key: f"{name} ({n})" if uses[name] > 1 else name for n, (key, name) in numbered}
