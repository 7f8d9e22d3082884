"""`label`: draw a random sample of cases, and keep a person's verdict on each."""

import hashlib
import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source, replacing, sole_writer
from stepeval_local.protocol.case import Case
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Records, Run, files_among, read_runs
from stepeval_local.records.summary import WHY_TOO_EARLY
from stepeval_local.scoring.formats import csv_table, spreadsheet_cell
from stepeval_local.scoring.groups import as_text
from stepeval_local.scoring.labels.sheet import column_name, digest_of, matches, read_sheet
from stepeval_local.scoring.labels.words import is_no_label

Answer = Literal["pass", "fail", "skip", "back", "quit"]
# It gets a case that shows no verdict or generator, its number, and how many there are.
Ask = Callable[[Case, int, int], Answer]
_Line = dict[str, Any]


@dataclass(frozen=True)
class Labelling:
    cases: int
    labelled: int


def label(
    *results: Records, output: Source, n: int = 50, seed: int = 0, ask: Ask = lambda *_: "quit"
) -> Labelling:
    """Write a sample of `n` cases to `output`, and `ask` for each label that it lacks."""
    path = Path(output)
    if path.suffix.lower() != ".csv" or n < 1:
        raise InputError("Labels need a file whose name ends in .csv, and at least one case.")
    runs = read_runs(results)
    for run in runs:
        # A sheet drawn from the other runs alone would fill up, and never take in this one.
        if run.summary.is_too_early and not path.exists():
            raise InputError(f"It is too early to draw cases from {run.name}. {WHY_TOO_EARLY}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with sole_writer(path):
        lines, cases = _earlier(path, runs)
        column = column_name(lines[0], "label") if lines else "label"
        taken = {id(result) for _, result in cases}
        for run, row in _draw(runs, n, seed):
            if len(cases) < n and id(run.by_row[row]) not in taken:
                lines.append(_line(run, row, column))
                cases.append((lines[-1], run.by_row[row]))
        if not cases:
            raise InputError("There is no verdict to label. Judge some cases first.")
        if len(cases) > len(taken):
            _save(path, lines, results)
        for line, answer in _answers(cases, column, ask):
            line[column] = answer
            _save(path, lines, results)
    return Labelling(len(cases), sum(_has_label(line, column) for line, _ in cases))


def _earlier(path: Path, runs: Sequence[Run]) -> tuple[list[_Line], list[tuple[_Line, Result]]]:
    """All lines of the file, with any columns that were added, and those about these runs."""
    if not path.exists() or not path.stat().st_size:
        return [], []
    rows = read_sheet(path)
    lines = {id(row): dict(row.fields) for row in rows}
    return list(lines.values()), [(lines[id(row)], r) for row, _, r in matches(path, rows, runs)]


def _draw(runs: Sequence[Run], n: int, seed: int) -> Iterator[tuple[Run, int]]:
    """As many rows from each run, in an order that hides whose it is. A larger `n` extends it."""

    def tickets(number: int, run: Run) -> list[tuple[bytes, int, int]]:
        eligible = {id(result) for result in run.sample if result.verdict}
        rows = (row for row, result in run.by_row.items() if id(result) in eligible)
        drawn = (
            (hashlib.sha256(repr((seed, run.name, row)).encode()).digest(), row) for row in rows
        )
        return [(ticket[16:], number, row) for ticket, row in heapq.nsmallest(n, drawn)]

    for turn in zip_longest(*(tickets(number, run) for number, run in enumerate(runs))):
        yield from ((runs[number], row) for _, number, row in sorted(filter(None, turn)))


def _line(run: Run, row: int, column: str) -> _Line:
    """What would give the generator away comes last, out of sight."""
    result = run.by_row[row]

    def numbered(steps: Sequence[str] | None) -> str:
        return "\n".join(f"{number}. {step}" for number, step in enumerate(steps or [], 1))

    return {
        "case": digest_of(result),
        column: "",
        "goal": result.goal,
        "reference": numbered(result.reference_steps),
        "candidate": numbered(result.candidate_steps),
        "row": row,
        "id": result.id,
        "run": run.name,
    }


def _has_label(line: _Line, column: str) -> bool:
    return not is_no_label(as_text(line.get(column)) or "")


def _answers(
    cases: Sequence[tuple[_Line, Result]], column: str, ask: Ask
) -> Iterator[tuple[_Line, Answer]]:
    waiting = [
        (number, line, result)
        for number, (line, result) in enumerate(cases, 1)
        if not _has_label(line, column)
    ]
    at = 0
    while at < len(waiting):
        number, line, result = waiting[at]
        blind = Case(result.goal or "", result.reference_steps or [], result.candidate_steps or [])
        answer = ask(blind, number, len(cases))
        if answer == "quit":
            return
        if answer in ("pass", "fail"):
            yield line, answer
        at = max(0, at - 1) if answer == "back" else at + 1


def _save(path: Path, lines: Sequence[_Line], made_from: Sequence[Records]) -> None:
    header = list(dict.fromkeys(name for line in lines for name in line))
    cells = ([as_text(line.get(name)) or "" for name in header] for line in lines)
    table = csv_table([[*map(spreadsheet_cell, row)] for row in (header, *cells)])
    with replacing(path.resolve(), files_among(made_from)) as scratch:
        # Without the byte order mark, Excel would not read it as UTF-8.
        scratch.write_text(f"{table}\n", encoding="utf-8-sig", newline="\n")
