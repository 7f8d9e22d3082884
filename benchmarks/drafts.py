"""Time single cases with and without prompt-lookup drafts, on a real model's answers."""

import time
from unittest.mock import patch

import click
from cases import write_cases
from measure import print_table

from stepeval_local import Judge, read_cases


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
@click.option("--cases", "count", default=8)
def main(model: str, count: int) -> None:
    seconds, answers = {"With drafts": 0.0, "Without": 0.0}, set()
    with Judge(model, prompt="brief", max_tokens=160) as judge:

        def timed(side: str) -> None:
            start = time.perf_counter()
            answers.add(judge.evaluate(case).reasoning)
            seconds[side] += time.perf_counter() - start

        for case in read_cases(write_cases(count)):
            judge.evaluate(case)  # Both sides then reuse its prompt, so only decoding is timed.
            timed("With drafts")
            with patch("stepeval_local.engine.batcher.draft_for", return_value=[]):
                timed("Without")
    print_table([["Decoding", "s/case"], *([s, f"{t / count:.2f}"] for s, t in seconds.items())])
    print(f"\n{count} cases have {len(answers)} distinct reasonings.")


if __name__ == "__main__":
    main()
