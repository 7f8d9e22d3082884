"""Time reading, resuming and reporting on many rows, and printing a usage message."""

import csv
import json
import tempfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from random import Random
from statistics import median

import click
from measure import COMMAND, print_table, run
from workload import read_jsonl, test_data

from stepeval_local import read_cases, read_results
from stepeval_local._util.units import MIB
from stepeval_local.protocol.prompt import numbered
from stepeval_local.protocol.verdict import Failure
from stepeval_local.records.result import Result
from stepeval_local.records.run_spec import RunPosition

TINY = Path(__file__).parents[1] / "tests" / "data" / "tiny-qwen3"


def write_inputs(folder: Path, count: int) -> None:
    public = read_jsonl(test_data() / "data" / "cases.jsonl")
    rows = []
    for n in range(count):  # Five generators for each goal.
        (copy, goal), generator = divmod(n // 5, len(public)), f"generator {n % 5}"
        row = public[goal] | {
            "goal": f"{public[goal]['goal']} ({copy}.{goal})",
            "generator": generator,
        }
        rows.append(row | {"candidate_steps": [*row["candidate_steps"], f"Thank {generator}."]})
    (folder / "one.jsonl").write_text(json.dumps(rows[0]))
    (folder / "cases.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    with (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["goal", "reference", "candidate"])
        table.writerows(
            [r["goal"], numbered(r["reference_steps"]), numbered(r["candidate_steps"])]
            for r in rows
        )


def write_documents(folder: Path, count: int) -> None:
    """Write two folders, in which one document in ten differs."""
    public = read_jsonl(test_data() / "data" / "cases.jsonl")
    for name in ("old", "new"):
        (folder / name).mkdir()
        for n, row in zip(range(count), cycle(public)):
            steps = row["reference_steps" if name == "old" or n % 10 else "candidate_steps"]
            (folder / name / f"{n}.md").write_text(f"# {row['goal']}\n\n{numbered(steps)}", "utf-8")


def write_made_up_results(folder: Path) -> None:
    """Write results as if the tiny model had judged every row, so that a resume has no work."""
    first, random = folder / "first.jsonl", Random(0)
    run(COMMAND, "judge", folder / "one.jsonl", "--model", TINY, "-o", first, allowed=(0, 3))
    judge, cases = read_results(first)[0].judge, read_cases(folder / "cases.jsonl")
    with (folder / "results.jsonl").open("w") as file:
        for row, case in enumerate(cases, 1):
            failures = [Failure("A step is lost. " * 6, [1], [])] * random.randrange(2)
            result = replace(
                Result.about(case, judge),
                verdict="has_failure" if failures else "no_failure",
                reasoning="The candidate keeps the essential actions. " * 12,
                critical_failures=failures,
                run=RunPosition(name="cases", input_sha256="made up", row=row, rows=len(cases)),
            )
            print(result.to_json(), file=file)
    (folder / "labels.csv").write_text("row,label\n" + "".join(f"{n},pass\n" for n in range(1, 51)))


def time_commands(folder: Path, rows: int) -> dict[str, str]:
    write_inputs(folder, rows)
    write_documents(folder, rows)
    write_made_up_results(folder)
    cases, results = folder / "cases.jsonl", folder / "results.jsonl"
    folders = ["--reference", folder / "old", "--candidate", folder / "new"]
    commands: dict[str, list[object]] = {
        "Read JSON Lines (--dry-run)": ["judge", cases, "--dry-run"],
        "Read CSV with numbered text": ["judge", folder / "cases.csv", "--dry-run"],
        "Read two folders": ["judge", *folders, "--dry-run"],
        "Resume a finished run": ["judge", cases, "--model", TINY, "-o", results],
        "report --columns topic": ["report", results, "--by", "generator", "--columns", "topic"],
        "report --failures": ["report", results, "--failures"],
        "report --labels": ["report", results, "--labels", folder / "labels.csv"],
        "report --html": ["report", results, "--html", folder / "page.html"],
        "compare --by generator": ["compare", results, "--by", "generator"],
        "label, to its first case": ["label", results, "-o", folder / "sample.csv"],
    }
    done = {title: run(COMMAND, *command) for title, command in commands.items()}
    return {title: f"{d.seconds:.1f} s, {d.peak_bytes // MIB:,} MiB" for title, d in done.items()}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rows", multiple=True, default=[1000, 100_000])
def main(rows: list[int]) -> None:
    columns = []
    for count in rows:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(time_commands(Path(folder), count))
    table = [[title, *(column[title] for column in columns)] for title in columns[0]]
    print_table([["Command", *(f"{count:,} rows" for count in rows)], *table])
    for title, argument in (("--help", "--help"), ("A usage error", "judge")):
        seconds = median(run(COMMAND, argument, allowed=(0, 2)).seconds for _ in range(9))
        print(f"{title}: {seconds:.3f} s")


if __name__ == "__main__":
    main()
