"""Time one case from the start of a new process, for stepeval-local and `llama_cpp.Llama`."""

import click
import sides
from cases import write_cases
from measure import print_ratios
from workload import Workload, workload_options


@click.command(help=__doc__, context_settings={"show_default": True})
@workload_options
@click.option("--rounds", default=3, help="Run each this many times, and take the median.")
def main(workload: Workload, rounds: int) -> None:
    case = write_cases(1)
    sides.ours(workload, case, "--max-tokens", 1)  # Saves the prefix, as a first run does.
    turns = [
        (sides.ours(workload, case), sides.bindings(workload, case, from_start=True))
        for _ in range(rounds)
    ]
    ranked = [sorted(side, key=lambda run: run.seconds) for side in zip(*turns, strict=True)]
    print_ratios([runs[rounds // 2] for runs in ranked])


if __name__ == "__main__":
    main()
