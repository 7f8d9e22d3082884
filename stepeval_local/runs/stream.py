"""A run whose cases come one by one, from a program that may be waiting for each answer."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from queue import Queue

from stepeval_local.defaults import READ_AHEAD
from stepeval_local.protocol.case import RunPosition
from stepeval_local.result import Result
from stepeval_local.waiting import next_from, result_of


def judge_stream(futures: Iterable[Future[Result]]) -> Iterator[Result]:
    """Yield results in order. A thread does the reading, so no answer waits for more input."""
    started: Queue[Future[Result] | None] = Queue(READ_AHEAD)

    def read() -> None:
        for future in futures:
            started.put(future)
        started.put(None)

    threading.Thread(target=read, name="stepeval-input", daemon=True).start()
    for row, future in enumerate(iter(lambda: next_from(started), None), 1):
        yield replace(result_of(future), run=RunPosition("stdin", None, row, None))
