"""One case from the start of a new process: us, and `llama_cpp.Llama`."""

import click
import sides
from measure import print_ratios
from workload import random_workload, write_cases


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--layers", default=4, help="Of the random model. Qwen3-8B has 36.")
@click.option("--prefix", default=2600, help="Tokens that every prompt shares.")
@click.option("--rounds", default=3, help="The sides take turns, and each one's median counts.")
def main(layers: int, prefix: int, rounds: int) -> None:
    workload, case = random_workload(layers, prefix), write_cases(1)
    sides.ours(workload, case, "--max-tokens", 1)  # Saves the prefix, as a first run does.
    turns = [
        (sides.ours(workload, case), sides.bindings(workload, case, from_start=True))
        for _ in range(rounds)
    ]
    ranked = [sorted(side, key=lambda run: run.seconds) for side in zip(*turns, strict=True)]
    print_ratios([runs[rounds // 2] for runs in ranked])


if __name__ == "__main__":
    main()
