"""A run whose cases come one by one, from a program that may be waiting for each answer."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from queue import Queue

from stepeval_local._util.defaults import READ_AHEAD
from stepeval_local._util.terminal import log
from stepeval_local._util.waiting import next_from, result_of
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.protocol.case import AnyCase, goal_key
from stepeval_local.records.result import CaseError, Result
from stepeval_local.records.run_spec import RunSpec
from stepeval_local.runs.run import Run
from stepeval_local.runs.summary import Summary


def judge_stream(
    cases: Iterable[AnyCase],
    options: JudgeOptions,
    started: str,
    on_result: Callable[[Result], object],
) -> Run:
    """A stream may never end, so its run keeps a summary and no results."""
    from stepeval_local.judge.judge import Judge

    spec, tally = RunSpec(name="stdin", started=started), []
    with Judge(**vars(options)) as judge:
        log.info("Judge: %s on %s.", judge.info, judge.info.device)
        for row, result in enumerate(_as_they_come(judge.submit_each(cases)), 1):
            on_result(replace(result, run=spec.at(row)))
            tally.append(_only_what_counts(result))
    return Run(spec.name, spec, judge.info, {}, frozenset(), Summary.of(tally, tally))


def _only_what_counts(result: Result) -> Result:
    """A result that gives the same summary, and holds none of the text."""
    return Result(
        id=None,
        verdict=result.verdict,
        error=result.error and CaseError(result.error.kind, ""),
        goal=str(hash(goal_key(result))),
        reference_steps=None,
        candidate_steps=None,
        usage=result.usage,
        judge=result.judge,
    )


def _as_they_come(futures: Iterable[Future[Result]]) -> Iterator[Result]:
    """Yield results in order. A thread does the reading, so no answer waits for more input."""
    started: Queue[Future[Result] | None] = Queue(READ_AHEAD)

    def read() -> None:
        for future in futures:
            started.put(future)
        started.put(None)

    threading.Thread(target=read, name="stepeval-input", daemon=True).start()
    yield from map(result_of, iter(lambda: next_from(started), None))
