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
    help="Write the results to this file, or to DIR/NAME.jsonl for each run. "
    "Run the same command again to resume.",
)
@json_option("Print each result as one line of JSON, in input order.")
@option(
    "--goal",
    group="Documents",
    metavar="TEXT",
    help="State what the procedure must achieve. [default: the reference's title or file name]",
)
@option(
    "--reference",
    group="Documents",
    metavar="PATH",
    help="Compare against this correct document, or folder of documents.",
)
@option(
    "--candidate",
    group="Documents",
    metavar="PATH",
    help="Judge this document, or folder of documents.",
)
@option(
    "--exclude",
    group="Documents",
    metavar="GLOB",
    multiple=True,
    help="In both folders, skip files that match this .gitignore pattern. May be repeated.",
)
@judge_options()
@option(
    "--goal-field",
    group="Input",
    metavar="PATH",
    help="Read the goal from this field. A nested field is written as a.b.",
)
@option(
    "--reference-field", group="Input", metavar="PATH", help="Read the reference from this field."
)
@option(
    "--candidate-field", group="Input", metavar="PATH", help="Read the candidate from this field."
)
@option("--id-field", group="Input", metavar="PATH", help="Read the id from this field.")
@option(
    "--references",
    group="Input",
    metavar="FILE",
    help="Take goals and references from this file, matching rows by id.",
)
@option(
    "--dry-run",
    group="Input",
    is_flag=True,
    help="Show how the input is understood and how much is left to judge. No model is loaded.",
)
@option(
    "--name",
    group="Run",
    metavar="NAME",
    multiple=True,
    help="Name the run. Give it once for each FILE.",
)
@option(
    "--time-limit",
    group="Run",
    metavar="8h",
    help="Start no new goal once this much time has nearly passed.",
)
@option(
    "--sample",
    group="Run",
    type=click.IntRange(1),
    metavar="N",
    help="Judge only a random sample of N goals.",
)
@option(
    "--seed",
    group="Run",
    type=int,
    default=0,
    show_default=True,
    help="Use this seed for the sample and for the order in which goals are judged.",
)
@option(
    "--shard",
    group="Run",
    metavar="I/N",
    help="Split the input into N parts, and judge only part I, counting from 1.",
)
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
        raise click.UsageError(
            "--fail-under needs the whole run, and a shard is only part of it. "
            "Pass it to `report` with all the shards instead."
        )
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
