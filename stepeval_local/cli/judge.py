import re
from pathlib import Path
from typing import Any

import click

from stepeval_local import defaults
from stepeval_local.cli.options import (
    QUANT,
    GroupedCommand,
    Number,
    fail_under_option,
    json_option,
    model_option,
    option,
)
from stepeval_local.cli.status import Status

_POSITIVE = click.IntRange(1)


def _shard(_: click.Context, __: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    parts = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", value)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise click.BadParameter("write it as I/N with I from 1 to N, such as 1/4.")
    return int(parts[1]), int(parts[2])


@click.command(cls=GroupedCommand)
@click.argument("file", required=False)
@option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="RESULTS.jsonl",
    help="Keep each record in this file. The same command again resumes.",
)
@json_option("Print one record a line, in input order.")
@option("--goal", group="One case", metavar="TEXT", help="What the procedure must achieve.")
@option("--reference", group="One case", metavar="FILE", help="Steps that achieve it.")
@option("--candidate", group="One case", metavar="FILE", help="The steps to judge.")
@model_option("Model")
@option("--quant", group="Model", type=QUANT, help=f"[default: {defaults.QUANT}]")
@option(
    "--prompt",
    group="Model",
    metavar="FILE|generic",
    help="Use this prompt in place of the model's own.",
)
@option(
    "--max-tokens",
    group="Model",
    type=_POSITIVE,
    metavar="N",
    default=defaults.MAX_TOKENS,
    show_default=True,
    help="The longest answer.",
)
@option(
    "--device",
    group="Machine",
    type=click.Choice(defaults.DEVICES),
    default="auto",
    show_default=True,
)
@option(
    "--threads",
    group="Machine",
    type=click.IntRange(1, 512),
    metavar="N",
    help="[default: one for each core]",
)
@option(
    "--memory",
    group="Machine",
    type=Number(0, min_open=True),
    metavar="GIB",
    help="The most that the process may use, weights included. [default: 3/4 of the machine]",
)
@option("--goal-field", group="Input", metavar="PATH", help="A field's name, or a dotted path.")
@option("--reference-field", group="Input", metavar="PATH")
@option("--candidate-field", group="Input", metavar="PATH")
@option("--id-field", group="Input", metavar="PATH")
@option(
    "--references",
    group="Input",
    metavar="FILE",
    help="Take goals and references from this file, by id.",
)
@option(
    "--dry-run",
    group="Input",
    is_flag=True,
    help="Show how the input is understood, and load no model.",
)
@option("--sample", group="Run", type=_POSITIVE, metavar="N", help="Judge only N goals.")
@option("--seed", group="Run", type=int, default=0, show_default=True, help="Picks the sample.")
@option(
    "--shard",
    group="Run",
    metavar="I/N",
    callback=_shard,
    help="Judge part I of N, counting from 1.",
)
@option("--ray", group="Run", metavar="ADDRESS", help="Judge on this Ray cluster.")
@fail_under_option("Run")
def judge(**options: Any) -> Status:
    """Judge the cases in FILE, or one case.

    FILE is JSON, JSON Lines, CSV, TSV, xlsx or Parquet, and - is standard input. A case has a
    goal, reference_steps and candidate_steps.
    """
    _check_usage(options)
    from stepeval_local.cli.judging import JudgeCommand

    return JudgeCommand(**options).run()


def _check_usage(options: dict[str, Any]) -> None:
    given = [options[name] is not None for name in ("goal", "reference", "candidate")]
    if any(given) if options["file"] else not all(given):
        raise click.UsageError("Give either FILE, or all of --goal, --reference and --candidate.")
    for name in ("goal_field", "reference_field", "candidate_field", "id_field", "references"):
        if options[name] and not options["file"]:
            raise click.UsageError(f"--{name.replace('_', '-')} needs FILE.")
    files = [options[name] for name in ("file", "references", "reference", "candidate")]
    if "" in files:
        raise click.UsageError("A file's name is empty.")
    if files.count("-") > 1:
        raise click.UsageError("Only one file can be standard input.")
    if options["shard"] and options["fail_under"] is not None:
        raise click.UsageError("A shard is not the whole run. Use --fail-under with `report`.")
    if str(options["output"]) == "-":
        options.update(output=None, as_json=True)
    inputs, output = [name for name in files if name and Path(name).is_file()], options["output"]
    if output and output.is_file() and any(map(output.samefile, inputs)):
        raise click.UsageError("-o names the input file. Choose another.")
