"""Measure where a run's time goes, and compare it with the matrix products alone."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import click
from answer_lengths import end_answers_as_told
from cases import write_cases
from measure import THREADS, print_table
from workload import Workload, workload_options

from stepeval_local import Judge, read_cases
from stepeval_local.engine.sampler import Sampler
from stepeval_local.engine.scheduler import Scheduler
from stepeval_local.native.attention import CascadeAttention
from stepeval_local.native.context import Capacity, Context, Span
from stepeval_local.native.host_kv import Segment
from stepeval_local.native.library import llama
from stepeval_local.native.model import Model

seconds: dict[str, float] = defaultdict(float)
counts: Counter[str] = Counter()


def timed(owner: Any, method: str, name: str) -> None:
    original = getattr(owner, method)

    def wrapper(*arguments: Any) -> Any:
        start = time.perf_counter()
        try:
            return original(*arguments)
        finally:
            seconds[name] += time.perf_counter() - start

    setattr(owner, method, wrapper)


def count_tokens() -> None:
    run = Context.run

    def counting(context: Context, spans: Sequence[Span]) -> Any:
        outputs, tokens = sum(s.outputs for s in spans), sum(len(s.tokens) for s in spans)
        counts.update(batches=1, decode=outputs, prefill=tokens - outputs)
        return run(context, spans)

    setattr(Context, "run", counting)  # noqa: B010


def best_seconds_a_token(workload: Workload, outputs: int) -> float:
    """Time a full batch with almost no context, which is all matrix products and no attention."""
    size, timings = outputs or 256, []
    with closing(Model(workload.model.path)) as model:
        context = Context(model, Capacity(256, 128, 256), THREADS)
        for _ in range(5):
            start = time.perf_counter()
            context.run([Span(0, 0, [1000] * size, outputs)])
            timings.append(time.perf_counter() - start)
            context.kv.release(0)
        context.close()
    return min(timings) / size


@click.command(help=__doc__, context_settings={"show_default": True})
@workload_options
@click.option("--cases", "count", default=96)
def main(workload: Workload, count: int) -> None:
    best = {
        "prefill": best_seconds_a_token(workload, 0),
        "decode": best_seconds_a_token(workload, 128),
    }
    if workload.checkpoint:
        end_answers_as_told()
    with Judge(**workload.judge_options, device="cpu") as judge:
        judge.trace(read_cases(write_cases(1))[0], [0]).result()  # type: ignore[arg-type]
        count_tokens()
        timed(llama, "llama_decode", "Batches")
        timed(CascadeAttention, "run", "  of which attention")
        timed(CascadeAttention, "__init__", "  of which writing attention's graph")
        timed(Sampler, "sample", "Sampling, with the grammar")
        timed(Scheduler, "next_batch", "Scheduling")
        timed(Segment, "grow", "  of which growing the KV cache")
        start = time.perf_counter()
        for _ in judge.evaluate_many(read_cases(write_cases(count))):
            pass
        total = time.perf_counter() - start

    limit = sum(best[kind] * counts[kind] for kind in best)
    alone = total - seconds["Batches"] + seconds["  of which writing attention's graph"]
    parts = [*seconds.items(), ("Whole run", total), ("Python, on one thread", alone)]
    parts.append(("The same tokens at llama.cpp's best matrix throughput", limit))
    table = [[name, f"{spent / count:.3f}", f"{spent / total:.1%}"] for name, spent in parts]
    print_table([["Part", "s/case", "Share"], *table])
    print(f"\n{counts['decode'] / counts['batches']:.1f} sequences decode in a batch;")
    print(
        f"a case has {counts['prefill'] // count} prefill and {counts['decode'] // count} decode."
    )


if __name__ == "__main__":
    main()
