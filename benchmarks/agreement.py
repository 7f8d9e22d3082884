"""How far quantization and our attention move a real model's next-token distributions.

BF16's own answers are fed to every side, so one changed token does not change all that follows.
"""

from contextlib import closing

import click
import numpy as np
from cases import write_cases
from measure import THREADS, print_table
from numpy.typing import NDArray
from scipy.special import log_softmax

from stepeval_local import Case, Judge, read_cases
from stepeval_local.model_format.model_file import ModelFile
from stepeval_local.models.locate import locate
from stepeval_local.native.context import Capacity, Context, Span
from stepeval_local.native.model import Model

Exchange = tuple[list[int], list[int]]  # A prompt and its answer.


def exchanges(model: str, quant: str, count: int) -> list[Exchange]:
    with Judge(model, quant=quant, prompt="generic", max_tokens=160) as judge:
        cases = [case for case in read_cases(write_cases(count)) if isinstance(case, Case)]
        traces = [future.result() for future in [*map(judge.trace, cases)]]
    return [(prompt, [choice.token for choice in done.trace]) for prompt, done in traces]


def log_probabilities(
    file: ModelFile, given: list[Exchange], shared: int, cascade: bool
) -> list[NDArray[np.float32]]:
    """For each token after the shared prefix."""
    found = []
    with closing(Model(file.path)) as model:
        context = Context(
            model, Capacity(2048, 1, 2048), THREADS, file.shape if cascade else None, outputs=2048
        )
        context.kv.open(0, 0)
        context.kv.reserve(0, shared)
        context.run([Span(0, 0, given[0][0][:shared], 0)])
        for prompt, answer in given:
            tokens = (prompt + answer)[shared:-1]
            context.kv.open(1, shared)
            context.kv.reserve(1, len(tokens))
            found.append(log_softmax(context.run([Span(1, shared, tokens, len(tokens))]), axis=1))
            context.kv.release(1)
        context.close()
    return found


def distance(
    base: list[NDArray[np.float32]], other: list[NDArray[np.float32]], parts: list[slice]
) -> list[str]:
    p, q = (
        np.vstack([each[part] for each, part in zip(side, parts, strict=True)])
        for side in (base, other)
    )
    return [
        f"{(p.argmax(1) == q.argmax(1)).mean():.2%}",
        f"{(np.exp(p) * (p - q)).sum(1).mean():.6f}",
    ]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
@click.option("--cases", "count", default=12)
def main(model: str, count: int) -> None:
    given = exchanges(model, "bf16", count)
    shared = next(
        n
        for n, tokens in enumerate(zip(*(p for p, _ in given), strict=False))
        if len(set(tokens)) > 1
    )
    in_answers = [slice(-len(answer), None) for _, answer in given]
    in_cases = [slice(-len(answer)) for _, answer in given]
    base = log_probabilities(locate(model, "bf16", "generic"), given, shared, cascade=False)
    table = [
        ["Against BF16 with llama.cpp's attention", "Answers: top-1", "KL", "Cases: top-1", "KL"]
    ]
    for quant, cascade in (("bf16", True), ("q8_0", False), ("q4_k_m", False)):
        other = log_probabilities(locate(model, quant, "generic"), given, shared, cascade)
        name = "Our attention" if cascade else quant.upper()
        table.append([name, *distance(base, other, in_answers), *distance(base, other, in_cases)])
    print_table(table)
    answers = sum(len(answer) for _, answer in given)
    print(f"\n{answers:,} tokens of answers and {sum(map(len, base)) - answers:,} of cases.")


if __name__ == "__main__":
    main()
