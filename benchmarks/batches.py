"""What each shape of batch costs: the measurements behind the engine's rules."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from random import Random
from statistics import median
from unittest.mock import patch

import click
from measure import THREADS, print_table
from workload import random_workload

from stepeval_local.native import detour
from stepeval_local.native.context import BatchToken, Context
from stepeval_local.native.model import Model

_BATCH_ROWS = 256
_PROMPT_TOKENS = 200
_random = Random(0)


def _token() -> int:
    return _random.randrange(40_000)


class Bench:
    """Slot 0 holds the prefix, and every other slot goes on from it."""

    def __init__(self, context: Context, prefix: int) -> None:
        self._context, self._prefix = context, prefix
        for start in range(0, prefix, _BATCH_ROWS):
            positions = range(start, min(start + _BATCH_ROWS, prefix))
            context.run([BatchToken(0, position, _token(), False) for position in positions])
        self._lengths: dict[int, int] = {}

    def prompt(self, slot: int, tokens: int = _PROMPT_TOKENS) -> float:
        self._context.release(slot)
        self._context.share(0, slot, self._prefix)
        self._lengths[slot] = end = self._prefix + tokens
        return self._time(
            [BatchToken(slot, at, _token(), at == end - 1) for at in range(end - tokens, end)]
        )

    def step(self, sequences: int) -> float:
        slots = range(1, sequences + 1)
        rows = [BatchToken(slot, self._lengths[slot], _token(), True) for slot in slots]
        self._lengths |= {slot: self._lengths[slot] + 1 for slot in slots}
        return self._time(rows)

    def _time(self, rows: list[BatchToken]) -> float:
        start = time.perf_counter()
        self._context.run(rows)
        return time.perf_counter() - start


@contextmanager
def opened(model: Model, prefix: int, sequences: int, flash: bool) -> Iterator[Bench]:
    cells = prefix + sequences * (_PROMPT_TOKENS + 100)
    sizes = {"cells": cells, "slots": sequences + 1, "batch_rows": _BATCH_ROWS, "threads": THREADS}
    with closing(Context(model, on_cpu=True, flash=flash, stop=None, **sizes)) as context:
        bench = Bench(context, prefix)
        for slot in range(1, sequences + 1):
            bench.prompt(slot)
        yield bench


def compared(name: str, batch: Callable[..., float], *arguments: int) -> list[str]:
    """Ours and llama.cpp's take turns, so that a noisy moment slows both."""
    ours, theirs = [], []
    for _ in range(5):
        ours.append(batch(*arguments))
        with patch.object(detour, "regrouping_for", return_value=None):
            theirs.append(batch(*arguments))
    return [name, *(f"{1000 * median(seconds):.0f}" for seconds in (ours, theirs))]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--prefix", default=2600)
def main(prefix: int) -> None:
    table = [["Batch", "ms", "ms with llama.cpp's attention"]]
    with closing(Model(random_workload(4, prefix).model.path)) as model:
        with opened(model, prefix, 48, flash=True) as bench:
            for sequences in (1, 2, 4, 16, 17, 32, 48):
                table.append(compared(f"Step of {sequences}", bench.step, sequences))
            for tokens in (50, _PROMPT_TOKENS):
                table.append(compared(f"Prompt of {tokens}", bench.prompt, 1, tokens))
        with opened(model, prefix, 1, flash=False) as bench:
            table.append(compared("Step of 1, no flash", bench.step, 1))
            table.append(compared(f"Prompt of {_PROMPT_TOKENS}, no flash", bench.prompt, 1))
    print_table(table)


if __name__ == "__main__":
    main()
