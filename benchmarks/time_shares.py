"""Where a run's time goes, and how near it is to the limit that llama.cpp's matrix products set."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any

import click
from measure import THREADS, print_table
from workload import ANSWER_TOKENS, Workload, random_workload, real_workload, write_cases

from stepeval_local import Judge, read_cases
from stepeval_local.engine.sampler import Sampler
from stepeval_local.engine.scheduler import Scheduler
from stepeval_local.native.attention import CascadeAttention, PrefillAttention
from stepeval_local.native.context import BatchToken, Context
from stepeval_local.native.grammar import Grammar
from stepeval_local.native.model import Model

seconds: dict[str, float] = Counter()  # type: ignore[assignment]
rows: Counter[str] = Counter()


def timed(owner: type, method: str, name: str | Callable[..., str]) -> None:
    original = getattr(owner, method)

    def wrapper(self: object, *arguments: Any) -> Any:
        start = time.perf_counter()
        try:
            return original(self, *arguments)
        finally:
            label = name if isinstance(name, str) else name(*arguments)
            seconds[label] += time.perf_counter() - start

    setattr(owner, method, wrapper)


def batch_kind(batch: list[BatchToken]) -> str:
    kind = "decoding" if all(row.wants_logits for row in batch) else "prompts"
    rows[kind] += len(batch)
    rows[f"{kind} batches"] += 1
    return kind


def best_seconds_a_row(workload: Workload, wants_logits: bool) -> float:
    """A full batch with next to no context: all matrix products, and no attention."""
    size = 128 if wants_logits else 256
    with closing(Model(workload.model.path)) as model:
        options: Any = {"cells": 256, "slots": 128, "batch_rows": 256, "threads": THREADS}
        with closing(Context(model, **options, on_cpu=True)) as context:
            timings = []
            for _ in range(5):
                start = time.perf_counter()
                context.run(
                    [BatchToken(0, position, 1000, wants_logits) for position in range(size)]
                )
                timings.append(time.perf_counter() - start)
                context.release(0)
    return min(timings) / size


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--real", metavar="MODEL", help="Use this model's own answers.")
@click.option("--prefix", default=2600)
@click.option("--cases", "count", default=96)
def main(real: str | None, prefix: int, count: int) -> None:
    workload = real_workload(real, prefix) if real else random_workload(4, prefix)
    best = {
        "prompts": best_seconds_a_row(workload, False),
        "decoding": best_seconds_a_row(workload, True),
    }
    cases = read_cases(write_cases(count))
    options: Any = {"prompt": workload.prompt, "memory": workload.memory_gib, "device": "cpu"}
    with Judge(workload.model.path, max_tokens=ANSWER_TOKENS, **options) as judge:
        timed(Context, "run", batch_kind)
        timed(PrefillAttention, "__call__", "  of prompts, attention")
        timed(CascadeAttention, "__call__", "  of decoding, attention")
        timed(Sampler, "sample", "choosing tokens")
        for method in ("__init__", "accept", "allowed"):
            timed(Grammar, method, "  the grammar")
        timed(Scheduler, "next_batch", "scheduling")
        start = time.perf_counter()
        for _ in judge.evaluate_many(cases):
            pass
        total = time.perf_counter() - start

    limit = sum(best[kind] * rows[kind] for kind in best)
    parts = [*seconds.items(), ("whole run", total), ("matrix products alone, at best", limit)]
    table = [[name, f"{spent / count:.3f}", f"{spent / total:.1%}"] for name, spent in parts]
    print_table([["Part", "s/case", "Share"], *table])
    print(f"\n{rows['decoding'] / rows['decoding batches']:.1f} sequences a decoding step;")
    print(f"{rows['prompts'] / count:.0f} prompt tokens computed a case.")


if __name__ == "__main__":
    main()
