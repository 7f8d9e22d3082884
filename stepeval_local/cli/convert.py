from pathlib import Path
from typing import Any

import click

import stepeval_local
from stepeval_local._util import defaults
from stepeval_local.cli.options import judge_options


@click.command()
@click.argument("source", default=defaults.MODEL)
@click.option(
    "--quant",
    "quants",
    type=click.Choice(defaults.QUANTS, case_sensitive=False),
    multiple=True,
    default=defaults.CONVERTED_QUANTS,
    show_default=True,
    help="A quantization to write. Repeat it for several.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder to write to. [default: the cache, where judge looks]",
)
@click.option(
    "--prompt",
    metavar="FILE|generic|brief",
    help="The prompt to store, in place of the checkpoint's.",
)
@judge_options("calibration", "device", "threads", "memory")
def convert(source: str, quants: tuple[str, ...], output: Path | None, **options: Any) -> None:
    """Convert a checkpoint to GGUF, and print each file's path.

    SOURCE is a hub repository (NAME or NAME@REVISION) or a checkpoint folder. The default is
    rahmanidashti/StepEval. Q4_K_M is calibrated, which runs the model on this machine. If that is
    interrupted, the same command goes on.
    """
    for path in stepeval_local.convert(source, output, quant=quants, **options):
        print(path)
