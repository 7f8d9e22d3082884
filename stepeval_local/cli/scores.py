"""The commands that score results."""

import json
from pathlib import Path
from typing import Any

import click

import stepeval_local
from stepeval_local._util.terminal import log
from stepeval_local.cli.options import Status, fail_under_option, json_option, status_of


@click.command()
@click.argument("results", nargs=-1, required=True)
@click.option(
    "--by",
    metavar="FIELD",
    multiple=True,
    help="Show a row for each value of this field. May be repeated.",
)
@click.option("--columns", metavar="FIELD", help="Show a column for each value of this field.")
@click.option("--failures", is_flag=True, help="List each failure with the steps that it cites.")
@click.option(
    "--labels",
    metavar="FILE",
    multiple=True,
    help="Compare the verdicts with the labels in this file, and correct the VPR for the judge's "
    "mistakes. May be repeated.",
)
@click.option(
    "--label",
    metavar="FIELD[=VALUE]",
    help="Compare the verdicts with the labels in this field of the results. "
    "VALUE is the label that means no failure.",
)
@click.option(
    "--format",
    "style",
    type=click.Choice(["markdown", "csv", "latex"]),
    default="markdown",
    show_default=True,
    help="Print the report in this format.",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write an HTML page with a chart and every case.",
)
@fail_under_option()
@json_option()
def report(
    results: tuple[str, ...], style: str, fail_under: float | None, as_json: bool, **options: Any
) -> Status:
    """Give the valid-plan rate (VPR) of one or more runs.

    RESULTS are files that `judge -o` wrote, or their folder. The shards of a run are merged.
    """
    if options["failures"] and (style == "latex" or options["columns"]):
        raise click.UsageError(
            "--failures cannot be used with --format latex or --columns. Remove one of them."
        )
    from stepeval_local.render.report import notes_beside_csv, report_text

    built = stepeval_local.report(*results, **options)
    if style == "csv" and not as_json:
        log.info(notes_beside_csv(built))
    print(json.dumps(built.to_dict()) if as_json else report_text(built, style))
    return status_of([run.summary for run in built.runs], fail_under)


@click.command()
@click.argument("results", nargs=-1, required=True)
@click.option("--by", metavar="FIELD", help="Compare the values of this field, such as generator.")
@click.option("--baseline", metavar="NAME", help="Compare each run with this one only.")
@json_option()
def compare(results: tuple[str, ...], as_json: bool, **options: Any) -> Status:
    """Rank generators, or compare two judges on the same cases.

    RESULTS are files that `judge -o` wrote, or their folder. Records are paired by goal and
    reference. For two runs A and B, a difference is B's rate minus A's.
    """
    found = stepeval_local.compare(*results, **options)
    print(json.dumps(found.to_dict()) if as_json else found)
    return status_of(list(found.runs.values()))
