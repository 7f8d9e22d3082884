"""How often quantization, and batching, change a real model's verdicts."""

import click
from measure import print_table
from workload import write_cases

from stepeval_local import Judge, Result, read_cases
from stepeval_local.scoring.agreement import Agreement


def row(title: str, first: list[Result], second: list[Result]) -> list[object]:
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if a.verdict and b.verdict]
    found = Agreement.of([(str(a.verdict), str(b.verdict)) for a, b in pairs])
    failing = [sum(pair[side].verdict == "has_failure" for pair in pairs) for side in (0, 1)]
    return [
        title,
        f"{len(pairs)} of {len(first)}",
        "{} and {}".format(*failing),
        sum(a.verdict != b.verdict for a, b in pairs),
        "n/a" if found.kappa is None else f"{found.kappa:.2f}",
        sum(a.reasoning == b.reasoning for a, b in pairs),
    ]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
@click.option("--cases", "count", default=80)
@click.option("--max-tokens", default=256)
def main(model: str, count: int, max_tokens: int) -> None:
    cases = read_cases(write_cases(count))
    batched = {}
    for quant in ("bf16", "q8_0", "q4_k_m"):
        with Judge(model, quant=quant, prompt="generic", max_tokens=max_tokens) as judge:
            batched[quant] = list(judge.evaluate_many(cases))
    with Judge(model, prompt="generic", max_tokens=max_tokens) as judge:
        alone = [judge.evaluate(case) for case in cases]
    print_table(
        [
            [model, "Both judged", "has_failure", "Flipped", "Kappa", "Same reasoning"],
            row("Q8_0 against BF16", batched["q8_0"], batched["bf16"]),
            row("Q4_K_M against BF16", batched["q4_k_m"], batched["bf16"]),
            row("Q4_K_M, batched against one at a time", batched["q4_k_m"], alone),
        ]
    )


if __name__ == "__main__":
    main()
