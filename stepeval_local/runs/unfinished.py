"""Which records of an unfinished run stand for all of it.

Goals start in a random order, but short answers finish first, and those are more often passes.
So the records that a killed run happens to have are no random sample. docs/results.md gives the
rules, and benchmarks/unfinished.py measures them.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from stepeval_local.records.result import Result

# Whatever the verdicts of this share of the rows, they cannot move the rate by more.
_NEGLIGIBLE_SHARE = 0.02
# A killed run's finished start ends at a slow answer, and is long only where it met few of them.
# Both favour passes, by about as many goals at any length, so a long start hides the effect.
GOALS_AFTER_A_KILL = 200
# Fewer could have finished in input order by chance.
_GOALS_AFTER_A_STOP = 5
WHY_TOO_EARLY = (
    "Quick answers finish first, and they are more often passes. "
    f"Resume the run until it ends, or until its first {GOALS_AFTER_A_KILL} goals are all judged."
)


class Sample(NamedTuple):
    results: list[Result]
    rows: int  # Of the whole run.


def fair_sample(results: Sequence[Result], missing: int) -> list[Result]:
    """The records to estimate a run's rate from, or none if it is too early.

    `results` are in the order of their files, which shows how each shard stopped.
    """
    if missing <= _NEGLIGIBLE_SHARE * (len(results) + missing) or not is_order_known(results):
        return list(results)
    shards: dict[object, list[Result]] = defaultdict(list)
    for result in results:
        shards[result.run and result.run.shard].append(result)
    stopped: list[Result] = []
    killed: list[list[Result]] = []
    for records in shards.values():
        start = _finished_start(records)
        if _stopped_by_itself(records, start):
            stopped += start
        else:
            killed.append(start)
    # All or none, since to keep only the shards that got far would be to pick the quick ones.
    if sum(map(_goals_judged, killed)) < GOALS_AFTER_A_KILL * len(killed):
        return stopped
    return stopped + [result for start in killed for result in start]


def pooled_sample(samples: Sequence[Sample]) -> list[Result]:
    """The same share of each run, so that one that got further does not weigh more."""
    everything = [result for sample in samples for result in sample.results]
    share = min((len(results) / rows for results, rows in samples if rows), default=1)
    if share == 1 or not is_order_known(everything):
        return everything
    return [
        result
        for results, rows in samples
        for result in sorted(results, key=_order_of)[: round(share * rows)]
    ]


def is_order_known(results: Sequence[Result]) -> bool:
    return all(result.run and result.run.order is not None for result in results)


def _finished_start(records: Sequence[Result]) -> list[Result]:
    """The records of the goals before the first that lacks one, in the seeded order."""
    rows = Counter(map(_order_of, records))
    orders = sorted(rows)
    rows_so_far = accumulate(rows[order] for order in orders)
    whole = (order for order, found in zip(orders, rows_so_far, strict=True) if order == found)
    end = max(whole, default=0)
    return [result for result in records if _order_of(result) <= end]


def _stopped_by_itself(records: Sequence[Result], start: Sequence[Result]) -> bool:
    """At its end or its time limit, `judge` finishes what it began and then sorts the file.

    To have no gap is not enough. A killed run has none just when its last answers were quick.
    """
    rows = [row_of(result) for result in records if result.verdict]
    # A verdict that came from another run may lie anywhere in the order, and is no gap.
    has_no_gap = sum(map(_was_judged_here, records)) == sum(map(_was_judged_here, start))
    goals = _goals_judged([*filter(_was_judged_here, start)])
    return has_no_gap and rows == sorted(rows) and goals >= _GOALS_AFTER_A_STOP


def _was_judged_here(result: Result) -> bool:
    return bool(result.verdict) and not (result.run and result.run.reused)


def _goals_judged(records: Sequence[Result]) -> int:
    return len({_order_of(result) for result in records if result.verdict})


def row_of(result: Result) -> int:
    return result.run.row if result.run else 0


def _order_of(result: Result) -> int:
    return (result.run and result.run.order) or 0
