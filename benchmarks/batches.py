"""Time each mix of decode and prefill in a batch. The engine's rules rest on these figures."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from random import Random
from statistics import median

import click
from measure import THREADS, print_table
from workload import Workload, workload_options

from stepeval_local.native.context import Capacity, Context, Span
from stepeval_local.native.model import Model

PREFIX, OWN = 2600, 570  # Tokens. A running sequence has about this many of its own.
_random = Random(0)


def _tokens(count: int) -> list[int]:
    return [_random.randrange(40_000) for _ in range(count)]


class Bench:
    """A context to time batches in. Sequence 0 holds the prefix, and all others continue it."""

    def __init__(self, context: Context, sequences: int) -> None:
        self.context = context
        # What the cells hold does not change the time, so none is computed.
        context.kv.open(0, 0)
        context.kv.reserve(0, PREFIX)
        for seq_id in range(1, sequences + 1):
            context.kv.open(seq_id, PREFIX)
            context.kv.reserve(seq_id, OWN + 300)

    def seconds(self, decode: int, prefill: int = 0) -> float:
        spans = [Span(seq_id, PREFIX + OWN, _tokens(1), 1) for seq_id in range(1, decode + 1)]
        spans += [Span(decode + 1, PREFIX + 200, _tokens(prefill), 0)] if prefill else []
        start = time.perf_counter()
        self.context.run(spans)
        return time.perf_counter() - start


@contextmanager
def opened(workload: Workload, threads: int = THREADS) -> Iterator[Bench]:
    with closing(Model(workload.model.path)) as model:
        context = Context(model, Capacity(0, 64, 256), threads, workload.model.shape)
        with closing(context):
            yield Bench(context, 49)


@click.command(help=__doc__, context_settings={"show_default": True})
@workload_options
def main(workload: Workload) -> None:
    shapes = [(1, 0), (2, 0), (4, 0), (8, 0), (16, 0), (17, 0), (26, 0), (32, 0), (48, 0)]
    shapes += [(26, 6), (26, 54), (26, 230), (0, 256)]
    with opened(workload) as bench:
        rounds = [[bench.seconds(*shape) for shape in shapes] for _ in range(5)]
    times = (f"{1000 * median(each):.0f}" for each in zip(*rounds, strict=True))
    print_table(
        [["Decode", "Prefill", "ms"], *([*s, ms] for s, ms in zip(shapes, times, strict=True))]
    )


if __name__ == "__main__":
    main()
