"""Measure whether attention takes more CPU time on more threads, with waiting threads asleep.

This also works on a machine with fewer cores than threads. It needs a build with OpenMP.
"""

import os

os.environ["GOMP_SPINCOUNT"] = "0"  # Before OpenMP loads.

import resource
from statistics import median
from unittest.mock import patch

import click
from batches import opened
from measure import print_table
from workload import Workload, workload_options

from stepeval_local.native.attention import CascadeAttention


def cpu_ms(workload: Workload, threads: int, decode: int, prefill: int) -> float:
    """Return one layer's user CPU time, which leaves out the cost of sleeping and waking."""
    run, spent = CascadeAttention.run, []

    def timed(attention: CascadeAttention, layer: int, operands: list[int]) -> None:
        start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
        for _ in range(5):
            run(attention, layer, operands)
        spent.append((resource.getrusage(resource.RUSAGE_SELF).ru_utime - start) / 5)

    with opened(workload, threads) as bench, patch.object(CascadeAttention, "run", timed):
        for _ in range(2):
            bench.seconds(decode, prefill)
    return 1000 * median(spent)


@click.command(help=__doc__)
@workload_options
def main(workload: Workload) -> None:
    counts = (2, 4, 8, 16)
    rows = [
        [
            f"{decode} decode, {prefill} prefill",
            *(f"{cpu_ms(workload, n, decode, prefill):.1f}" for n in counts),
        ]
        for decode, prefill in ((16, 0), (26, 54), (0, 256))
    ]
    print_table([["CPU ms a layer", *(f"{n} threads" for n in counts)], *rows])


if __name__ == "__main__":
    main()
