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
from stepeval_local.protocol.case import AnyCase, RunPosition
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Run
from stepeval_local.records.summary import only_what_counts, summarize


def judge_stream(
    cases: Iterable[AnyCase], options: JudgeOptions, on_result: Callable[[Result], object]
) -> Run:
    """A stream may never end, so its run keeps a summary and no results."""
    from stepeval_local.judge.judge import Judge

    tally = []
    with Judge(**vars(options)) as judge:
        log.info("Judge: %s on %s.", judge.info, judge.info.device)
        for result in _as_they_come(judge.submit_each(cases)):
            on_result(result)
            tally.append(only_what_counts(result))
    return Run("stdin", [], summarize(tally), [])


def _as_they_come(futures: Iterable[Future[Result]]) -> Iterator[Result]:
    """Yield results in order. A thread does the reading, so no answer waits for more input."""
    started: Queue[Future[Result] | None] = Queue(READ_AHEAD)

    def read() -> None:
        for future in futures:
            started.put(future)
        started.put(None)

    threading.Thread(target=read, name="stepeval-input", daemon=True).start()
    for row, future in enumerate(iter(lambda: next_from(started), None), 1):
        yield replace(result_of(future), run=RunPosition("stdin", None, row, None))
