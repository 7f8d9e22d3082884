import json
from pathlib import Path
from typing import Any

import click

import stepeval_local
from stepeval_local._util.terminal import log, printable
from stepeval_local.cli.options import (
    GroupedCommand,
    fail_under_option,
    json_option,
    judge_options,
    option,
)
from stepeval_local.cli.status import Status, status_of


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
    help="Show how the input is understood, and load no model.",
)
@option("--sample", group="Run", type=click.IntRange(1), metavar="N", help="Judge only N goals.")
@option("--seed", group="Run", type=int, default=0, show_default=True, help="Picks the sample.")
@option("--shard", group="Run", metavar="I/N", help="Judge part I of N, counting from 1.")
@option("--ray", group="Run", metavar="ADDRESS", help="Judge on this Ray cluster.")
@fail_under_option("Run")
def judge(
    file: str | None, output: Path | None, as_json: bool, fail_under: float | None, **options: Any
) -> Status:
    """Judge the cases in FILE, or one case.

    FILE is JSON, JSON Lines, CSV, TSV, xlsx or Parquet, and - is standard input. A case has a
    goal, reference_steps and candidate_steps.
    """
    if not file and not options["reference"]:
        raise click.UsageError("Give either FILE, or all of --goal, --reference and --candidate.")
    if options["shard"] and fail_under is not None:
        raise click.UsageError("A shard is not the whole run. Use --fail-under with `report`.")
    if str(output) == "-":
        output, as_json = None, True
    from stepeval_local.cli import display, dry_run

    def show(result: "stepeval_local.Result") -> None:
        if as_json or not (result.run and result.run.rows == 1):
            print(result.to_json() if as_json else display.verdict_line(result))

    done = stepeval_local.judge_dataset(file, output, on_result=show, ordered=as_json, **options)
    if not isinstance(done, stepeval_local.Study):
        shown = printable("\n".join(dry_run.describe(done)))
        print(json.dumps(done.to_dict(), default=str) if as_json else shown)
        return Status.INCOMPLETE if done.bad_rows else Status.DONE
    [run] = done.runs
    conclusion = "\n".join(display.conclusion(run))
    if not as_json:
        print(conclusion)
    elif run.summary.cases > 1:
        log.info(conclusion.strip())
    return status_of([run.summary], fail_under)
