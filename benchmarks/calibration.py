"""Measure calibration's time, memory and disk, with random weights in Qwen3-8B's shape.

The model's answers all run to calibration's limit, so no real model with this prompt takes longer.
"""

import tempfile
from pathlib import Path

import click
from measure import COMMAND, print_table, run
from workload import Workload, workload_options

from stepeval_local._util.units import GIB


@click.command(help=__doc__)
@workload_options
@click.option("--memory", default=6.4, help="In GiB. The default is what an 8 GB laptop can give.")
def main(workload: Workload, memory: float) -> None:
    source = workload.checkpoint or workload.model.name
    with tempfile.TemporaryDirectory() as folder:
        options = "--quant", "q4_k_m", "--prompt", workload.prompt, "--memory", memory
        done = run(COMMAND, "convert", source, *options, "-o", folder)
        size = Path(done.output.strip()).stat().st_size
    figures = f"{done.seconds / 60:.1f}", f"{done.peak_bytes / GIB:.2f}", f"{size / GIB:.2f}"
    print_table([["Minutes", "Peak GiB", "GiB on disk"], figures])


if __name__ == "__main__":
    main()
