"""Sorting records into the runs that wrote them, with no row counted twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from stepeval_local._util.errors import InputError
from stepeval_local.records.result import Result

Named = tuple[str, Iterable[Result]]  # Records, and where they came from.


def split_runs(sources: Iterable[Named]) -> dict[str, list[Result]]:
    """Each run's records in order, by the run's name. Shards are merged."""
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
    names = _distinct_names({key: (results[0], first_source[key]) for key, results in runs.items()})
    return {
        names[key]: sorted(results, key=lambda result: result.run.row if result.run else 0)
        for key, results in runs.items()
    }


def missing_rows(results: Iterable[Result]) -> int:
    """How many rows of their runs these records lack."""
    missing = 0
    for records in split_runs([("the results", results)]).values():
        if last := records[-1].run:
            # A stream has no known size, but a gap in its rows still shows.
            missing += max(0, (last.rows or last.row) - len(records))
    return missing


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


def _distinct_names(runs: Mapping[object, tuple[Result, str]]) -> dict[object, str]:
    """The input's name; where runs share that, their results file's; and last, a number."""
    names = {key: first.run.name if first.run else path for key, (first, path) in runs.items()}
    uses = Counter(names.values())
    names = {key: runs[key][1] if uses[name] > 1 else name for key, name in names.items()}
    uses = Counter(names.values())
    numbered = enumerate(names.items(), 1)
    return {key: f"{name} ({n})" if uses[name] > 1 else name for n, (key, name) in numbered}


def unbroken_start(results: Sequence[Result]) -> list[Result]:
    """The whole goals before the first gap in a run's seeded order: a random sample of its goals.

    What lies beyond is not one, since short answers finish first.
    """
    shards: dict[object, Counter[int]] = defaultdict(Counter)
    for result in results:
        if not result.run or result.run.order is None:
            return list(results)
        shards[result.run.shard][result.run.order] += 1
    ends = {}
    for shard, rows in shards.items():
        orders = sorted(rows)
        so_far = accumulate(rows[order] for order in orders)
        ends[shard] = max((o for o, n in zip(orders, so_far, strict=True) if o == n), default=0)
    return [r for r in results if r.run and (r.run.order or 0) <= ends[r.run.shard]]
