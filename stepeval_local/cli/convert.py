from pathlib import Path

import click

import stepeval_local
from stepeval_local._util import defaults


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
    "--prompt", metavar="FILE|generic", help="The prompt to store, in place of the checkpoint's."
)
def convert(source: str, quants: tuple[str, ...], output: Path | None, prompt: str | None) -> None:
    """Convert a checkpoint to GGUF, and print each file's path.

    SOURCE is a hub repository (NAME or NAME@REVISION) or a checkpoint folder. The default is
    rahmanidashti/StepEval.
    """
    for path in stepeval_local.convert(source, output, quant=quants, prompt=prompt):
        print(path)
