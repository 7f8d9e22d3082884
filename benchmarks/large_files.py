"""Reading, resuming and reporting many rows, and the time to a usage message."""

import csv
import json
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

import click
from measure import COMMAND, print_table, run
from workload import read_jsonl, test_data

from stepeval_local import read_cases, read_results
from stepeval_local._util.units import MIB
from stepeval_local.protocol.case import RunPosition
from stepeval_local.protocol.prompt import numbered
from stepeval_local.protocol.verdict import Failure
from stepeval_local.records.result import Result

TINY = Path(__file__).parents[1] / "tests" / "data" / "tiny-qwen3"


def write_inputs(folder: Path, count: int) -> None:
    public = read_jsonl(test_data() / "data" / "cases.jsonl")
    rows = [
        public[n % 200] | {"goal": f"{public[n % 200]['goal']} ({n // 200})"} for n in range(count)
    ]
    (folder / "one.jsonl").write_text(json.dumps(rows[0]))
    (folder / "cases.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["goal", "reference", "candidate"])
        table.writerows(
            [r["goal"], numbered(r["reference_steps"]), numbered(r["candidate_steps"])]
            for r in rows
        )


def write_made_up_results(folder: Path) -> None:
    """As if the tiny model had judged every row, so that resuming has nothing left to judge."""
    first = folder / "first.jsonl"
    run(COMMAND, "judge", folder / "one.jsonl", "--model", TINY, "-o", first, allowed=(0, 3))
    judge, cases = read_results(first)[0].judge, read_cases(folder / "cases.jsonl")
    with (folder / "results.jsonl").open("w") as file:
        for row, case in enumerate(cases, 1):
            failures = [Failure("A step is lost. " * 6, [1], [])] * (row % 2)
            result = replace(
                Result.about(case, judge),
                verdict="has_failure" if failures else "no_failure",
                reasoning="The candidate keeps the essential actions. " * 12,
                critical_failures=failures,
                run=RunPosition("cases", "made up", row, len(cases)),
            )
            print(result.to_json(), file=file)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rows", default=100_000)
def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, rows)
        write_made_up_results(folder)
        cases, results = folder / "cases.jsonl", folder / "results.jsonl"
        commands: dict[str, list[object]] = {
            "Read JSON Lines (--dry-run)": ["judge", cases, "--dry-run"],
            "Read CSV with numbered text": ["judge", folder / "cases.csv", "--dry-run"],
            "Resume a finished run": ["judge", cases, "--model", TINY, "-o", results],
            "report --by topic": ["report", results, "--by", "topic"],
            "report --html": ["report", results, "--html", folder / "page.html"],
        }
        done = {title: run(COMMAND, *command) for title, command in commands.items()}
    table = [[title, f"{each.seconds:.1f}", each.peak_bytes // MIB] for title, each in done.items()]
    for title, argument in (("--help", "--help"), ("A usage error", "judge")):
        seconds = median(run(COMMAND, argument, allowed=(0, 2)).seconds for _ in range(9))
        table.append([title, f"{seconds:.3f}", ""])
    print_table([[f"{rows:,} rows", "Seconds", "Peak MiB"], *table])


if __name__ == "__main__":
    main()
