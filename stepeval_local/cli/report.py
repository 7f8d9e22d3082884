import json
from pathlib import Path
from typing import Any

import click

import stepeval_local
from stepeval_local._util.terminal import log
from stepeval_local.cli.options import fail_under_option, json_option
from stepeval_local.cli.status import Status, status_of


@click.command()
@click.argument("results", nargs=-1, required=True)
@click.option("--by", metavar="FIELD", multiple=True, help="A row for each value. May be repeated.")
@click.option("--columns", metavar="FIELD", help="A column for each value.")
@click.option("--failures", is_flag=True, help="List each failure with the steps that it cites.")
@click.option(
    "--labels", metavar="FILE", help="Compare the verdicts with these labels, and correct the VPR."
)
@click.option(
    "--label",
    metavar="FIELD[=VALUE]",
    help="Compare the verdicts with the labels in this field. VALUE is the label for no failure.",
)
@click.option(
    "--format",
    "style",
    type=click.Choice(["markdown", "csv", "latex"]),
    default="markdown",
    show_default=True,
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page with a chart and every case.",
)
@fail_under_option()
@json_option()
def report(
    results: tuple[str, ...], style: str, fail_under: float | None, as_json: bool, **options: Any
) -> Status:
    """Give the valid-plan rate (VPR) of one or more runs.

    RESULTS are files that `judge -o` wrote. The shards of a run are merged.
    """
    if options["failures"] and (style == "latex" or options["columns"]):
        raise click.UsageError(
            "--failures is a list in Markdown or CSV: not LaTeX, and no --columns."
        )
    from stepeval_local.scoring import failure_tables, tables

    built = stepeval_local.report(*results, **options)
    failures, notes = built.failures, built.notes() + built.label_notes()
    if as_json:
        print(json.dumps(built.to_dict()))
    elif style == "csv":
        log.info("\n".join([failure_tables.overview(failures), "", *notes] if failures else notes))
        print(failure_tables.as_csv(failures) if failures else tables.as_csv(built))
    elif failures:
        print(failure_tables.as_markdown(failures, notes))
    else:
        print(tables.as_latex(built) if style == "latex" else tables.as_markdown(built))
    return status_of([run.summary for run in built.runs], fail_under)
