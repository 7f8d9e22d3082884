"""The commands that convert, list and remove models."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import stepeval_local
from stepeval_local._util import defaults
from stepeval_local._util.terminal import printable
from stepeval_local._util.units import size_text
from stepeval_local.cli.options import json_option, judge_options

if TYPE_CHECKING:
    from stepeval_local.models.inventory import Stored


@click.command()
@click.argument("source", default=defaults.MODEL)
@click.option(
    "--quant",
    "quants",
    type=click.Choice(defaults.QUANTS, case_sensitive=False),
    multiple=True,
    default=defaults.CONVERTED_QUANTS,
    show_default=True,
    help="Write a file with this quantization. May be repeated.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the files to this folder. [default: the cache, where `judge` looks]",
)
@click.option(
    "--prompt",
    metavar="FILE|generic|brief",
    help="Store this prompt in the file, in place of the checkpoint's own.",
)
@judge_options("calibration", "device", "threads", "memory")
def convert(source: str, quants: tuple[str, ...], output: Path | None, **options: Any) -> None:
    """Convert a checkpoint to GGUF, and print each file's path.

    SOURCE is a hub repository (NAME or NAME@REVISION) or a checkpoint folder. The default is
    rahmanidashti/StepEval. Q4_K_M is calibrated, which runs the model on this machine. If that is
    interrupted, run the same command again to resume.
    """
    for path in stepeval_local.convert(source, output, quant=quants, **options):
        print(path)


@click.group(invoke_without_command=True)
@json_option()
def models(as_json: bool) -> None:
    """List the converted models and their downloads."""
    if click.get_current_context().invoked_subcommand:
        return
    from stepeval_local.models.inventory import stored_models

    found = stored_models()
    if as_json:
        listed = [{"name": model.name, "files": [*map(vars, model.files)]} for model in found]
        print(json.dumps({"models": listed}, default=str))
        return
    for model in found:
        _print_files(model.name, model.files)
    total = sum(file.bytes for model in found for file in model.files)
    print(f"{size_text(total)} in all." if found else "No model has been converted yet.")


@models.command()
@click.argument("name")
@click.option(
    "--download-only",
    is_flag=True,
    help="Delete only the download. Judging needs only the converted files.",
)
def remove(name: str, download_only: bool) -> None:
    """Delete a model's converted files and its download, and list them."""
    from stepeval_local.models.inventory import remove_model

    deleted = remove_model(name, download_only)
    if deleted:
        _print_files("Deleted:", deleted)
    print(f"Freed {size_text(sum(file.bytes for file in deleted))}.")


def _print_files(title: str, files: Iterable["Stored"]) -> None:
    from stepeval_local.records.result import quant_in_words

    print(printable(title))
    for file in files:
        kind = quant_in_words(file.kind, file.calibrated)
        print(printable(f"  {kind:23}{size_text(file.bytes):>9}  {file.path}"))
