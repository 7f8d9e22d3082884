"""Waits that Ctrl-C can interrupt. On Windows, it cannot interrupt a wait with no timeout."""

from concurrent.futures import Future, wait
from contextlib import suppress
from queue import Empty, Queue
from typing import TypeVar

Value = TypeVar("Value")

_SECONDS = 0.2


def result_of(future: Future[Value]) -> Value:
    while not future.done():
        wait([future], _SECONDS)
    return future.result()


def next_from(queue: Queue[Value]) -> Value:
    while True:
        with suppress(Empty):
            return queue.get(timeout=_SECONDS)
