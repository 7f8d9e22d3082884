from pathlib import Path

import click

from stepeval_local import defaults
from stepeval_local.cli.options import QUANT


@click.command()
@click.argument("source", default=defaults.MODEL)
@click.option(
    "--quant",
    "quants",
    type=QUANT,
    multiple=True,
    default=["q4_k_m", "q8_0"],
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
    from stepeval_local.models.source import Source
    from stepeval_local.protocol.prompt import load_prompt

    checkpoint, chosen = Source(source), load_prompt(prompt)
    if output:
        paths = checkpoint.convert_to(output, quants, chosen)
    else:
        paths = checkpoint.convert_to_cache(quants, chosen)
    for path in paths:
        print(path)
