"""The `judge` command."""

import json
from typing import Any

import click

import stepeval_local
from stepeval_local._util.terminal import log
from stepeval_local.cli.options import (
    GroupedCommand,
    Status,
    fail_under_option,
    json_option,
    judge_options,
    option,
    status_of,
)


@click.command(cls=GroupedCommand)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@option(
    "-o",
    "--output",
    metavar="RESULTS.jsonl|DIR",
    help="Keep each record in this file, or in DIR/NAME.jsonl. The same command again resumes.",
)
@json_option("Print one record a line, in input order.")
@option(
    "--goal",
    group="Documents",
    metavar="TEXT",
    help="What to achieve. [default: the reference's title, or its file's name]",
)
@option(
    "--reference",
    group="Documents",
    metavar="PATH",
    help="A document that achieves it, or a folder.",
)
@option(
    "--candidate", group="Documents", metavar="PATH", help="The document to judge, or a folder."
)
@option(
    "--exclude",
    group="Documents",
    metavar="GLOB",
    multiple=True,
    help="Skip what matches this in both folders, as in .gitignore. May be repeated.",
)
@judge_options()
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
    help="Show how the input is understood and how much is left to judge. No model is loaded.",
)
@option(
    "--name", group="Run", metavar="NAME", multiple=True, help="The run's name, once for each FILE."
)
@option("--time-limit", group="Run", metavar="8h", help="Start no new goal once this is nearly up.")
@option("--sample", group="Run", type=click.IntRange(1), metavar="N", help="Judge only N goals.")
@option(
    "--seed",
    group="Run",
    type=int,
    default=0,
    show_default=True,
    help="Picks the sample, and the order of goals.",
)
@option("--shard", group="Run", metavar="I/N", help="Judge part I of N, counting from 1.")
@option("--ray", group="Run", metavar="ADDRESS", help="Judge on this Ray cluster.")
@fail_under_option("Run")
def judge(
    files: tuple[str, ...],
    output: str | None,
    as_json: bool,
    fail_under: float | None,
    **options: Any,
) -> Status:
    """Judge the cases in each FILE, or documents against their references.

    FILE is JSON, JSON Lines, CSV, TSV, xlsx or Parquet, gzipped or not, and - is standard input.
    A case has a goal, reference_steps and candidate_steps.
    """
    if not files and not options["reference"]:
        raise click.UsageError("Give either FILE, or --reference and --candidate.")
    if options["shard"] and fail_under is not None:
        raise click.UsageError("A shard is not the whole run. Use --fail-under with `report`.")
    if output == "-":
        output, as_json = None, True
    from stepeval_local.render import terminal

    def show(result: "stepeval_local.Result") -> None:
        print(result.to_json() if as_json else terminal.as_it_comes(result, len(files) > 1))

    study = stepeval_local.judge_dataset(files, output, on_result=show, ordered=as_json, **options)
    if isinstance(study, stepeval_local.DryRun):
        print(json.dumps(study.to_dict(), default=str) if as_json else study)
        return Status.INCOMPLETE if study.bad_rows else Status.DONE
    if not as_json:
        print(terminal.conclusion(study))
    elif study.summary.cases != 1:
        log.info(str(study))
    return status_of([run.summary for run in study.runs], fail_under)
