"""`label`: draw a random sample of cases, and keep a person's verdict on each."""

import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal, get_args

from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.files import Source, replacing, sole_writer
from stepeval_local._util.terminal import log, spreadsheet_cell
from stepeval_local._util.units import counted
from stepeval_local.analysis.groups import as_text
from stepeval_local.analysis.labels.csv_text import CsvText
from stepeval_local.analysis.labels.gathering import POOL_COLUMN
from stepeval_local.analysis.labels.sheet import (
    Line,
    Matcher,
    checked_sheet,
    digest_of,
    likeness_to_labels,
)
from stepeval_local.analysis.labels.words import is_no_label
from stepeval_local.inputs.formats import decode, read_bytes, reading
from stepeval_local.inputs.table_rows import delimited_rows, find_csv_header
from stepeval_local.protocol.case import Case
from stepeval_local.protocol.prompt import numbered
from stepeval_local.records.result import Result
from stepeval_local.runs.run import RowKey, Run
from stepeval_local.runs.study import Records, Study
from stepeval_local.runs.unfinished import WHY_TOO_EARLY

Answer = Literal["pass", "fail", "skip", "back", "quit"]
# It gets a case that shows no verdict or generator, its number, and how many there are.
Ask = Callable[[Case, int, int], Answer]

_COLUMN = "label"


@dataclass(frozen=True)
class Labelling:
    """How far a labels file has come."""

    cases: int
    labelled: int

    def __str__(self) -> str:
        return f"{self.labelled:,} of {counted(self.cases, 'case')} have labels."


def label(
    *results: Records, output: Source, n: int = 50, seed: int = 0, ask: Ask = lambda *_: "quit"
) -> Labelling:
    """Write a sample of `n` cases to `output`, and `ask` for each label that it lacks."""
    path = Path(output)
    if path.suffix.lower() != ".csv" or n < 1:
        raise InputError("Labels need a file whose name ends in .csv, and at least one case.")
    study = Study.read(*results)
    for run in study.runs:
        # A sheet drawn from the other runs alone would fill up, and never take in this one.
        if run.summary.is_too_early and not path.exists():
            raise InputError(f"It is too early to draw cases from {run.name}. {WHY_TOO_EARLY}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with sole_writer(path):
        sheet = _Sheet(path, study)
        keys = _fill(sheet, study.runs, n, seed)
        _ask_for_labels(sheet, keys, ask)
        if sheet.answers.keys() - sheet.labelled():
            sheet.save_answers()
        return Labelling(len(keys), len(sheet.labelled().intersection(keys)))


class _Sheet:
    """The labels file. It is read before each change, since a spreadsheet may have it open."""

    def __init__(self, path: Path, study: Study) -> None:
        self._path, self._made_from = path, study.files
        self._runs, self._matcher = {run.id: run for run in study.runs}, Matcher(study.runs)
        self.answers: dict[RowKey, str] = {}  # Those given since it was opened.

    def result_at(self, key: RowKey) -> Result:
        return self._runs[key.run_id].rows[key.row]

    def lines(self) -> list[Line]:
        return self._read()[1]

    def labelled(self) -> set[RowKey]:
        return {line.key for line in self.lines() if line.key and _has_label(line)}

    def add(self, keys: Iterable[RowKey]) -> None:
        text, _ = self._read()
        for key in keys:
            text.append(self._new_line(key))
        self._write(text)

    def answer(self, key: RowKey, answer: str) -> None:
        self.answers[key] = answer
        self.save_answers(latest=key)

    def save_answers(self, latest: RowKey | None = None) -> None:
        """Earlier answers are restored if a spreadsheet has saved its older copy over them."""
        text, lines = self._read()
        for line in lines:
            if line.key in self.answers and (line.key == latest or not line.cell(_COLUMN)):
                text.set_cell(line.cells.place, _COLUMN, self.answers[line.key])
        listed = {line.key for line in lines}
        for lost in (each for each in self.answers if each not in listed):
            text.append(self._new_line(lost))
        self._write(text)

    def _read(self) -> tuple[CsvText, list[Line]]:
        likeness = likeness_to_labels(_COLUMN)
        with reading(self._path):
            text = decode(read_bytes(self._path)) if self._path.exists() else ""
            rows = checked_sheet(delimited_rows(text, likeness), _COLUMN) if text else []
        return CsvText(text, find_csv_header(text, likeness)), self._matcher.lines(self._path, rows)

    def _write(self, text: CsvText) -> None:
        try:
            with replacing(self._path.resolve(), self._made_from) as scratch:
                # Without the byte order mark, Excel would not read it as UTF-8.
                scratch.write_text(str(text), encoding="utf-8-sig", newline="")
        except PermissionError as error:
            raise StepEvalError(
                f"Cannot write {self._path}. If a spreadsheet has it open, close that and run the "
                "same command again. All labels but the last are saved."
            ) from error

    def _new_line(self, key: RowKey) -> dict[str, str]:
        """What would give the generator away comes last, out of sight."""
        run, result = self._runs[key.run_id], self.result_at(key)
        cells = {
            "case": digest_of(result),
            _COLUMN: self.answers.get(key),
            "goal": result.goal,
            "reference": numbered(result.reference_steps or []),
            "candidate": numbered(result.candidate_steps or []),
            "row": key.row,
            "id": result.id,
            "run": run.name,
            POOL_COLUMN: len(run.rated),
        }
        return {name: spreadsheet_cell(as_text(value) or "") for name, value in cells.items()}


def _has_label(line: Line) -> bool:
    return not is_no_label(line.cell(_COLUMN))


def _fill(sheet: _Sheet, runs: Sequence[Run], n: int, seed: int) -> list[RowKey]:
    """Add a line for each case that was edited, then draw more up to `n`. List all the cases."""
    lines = sheet.lines()
    keys = dict.fromkeys(line.key for line in lines if line.key)
    listed = len(keys)
    for line in (each for each in lines if each.problem):
        edited = line.run.key_of(line.changed_row) if line.changed_row in line.run.rated else None
        if edited not in keys and _has_label(line):
            again = " The new case is offered in its place." if edited else ""
            log.warning("Skipped the label at %s: %s.%s", line.cells.place, line.problem, again)
        keys.update({edited: None} if edited else {})
    for key in _draw(runs, n, seed):
        if len(keys) < n:
            keys.setdefault(key)
    if not keys:
        raise InputError("There is no verdict to label. Judge some cases first.")
    if len(keys) > listed:
        sheet.add(list(keys)[listed:])
    return list(keys)


def _draw(runs: Sequence[Run], n: int, seed: int) -> Iterator[RowKey]:
    """Draw as many rows from each run, mixed to hide whose each is. A larger `n` adds to them."""

    def tickets(run: Run) -> list[tuple[bytes, RowKey]]:
        drawn = (
            (hashlib.sha256(repr((seed, run.name, row)).encode()).digest(), row)
            for row in run.rated
        )
        return [(ticket[16:], run.key_of(row)) for ticket, row in heapq.nsmallest(n, drawn)]

    turns = (sorted(filter(None, turn)) for turn in zip_longest(*map(tickets, runs)))
    return (key for _, key in chain.from_iterable(turns))


def _ask_for_labels(sheet: _Sheet, keys: Sequence[RowKey], ask: Ask) -> None:
    asked: list[int] = []  # For going back.
    at = 0
    while True:
        done = sheet.labelled() - sheet.answers.keys()  # An answer from this time can be changed.
        while at < len(keys) and keys[at] in done:
            at += 1
        if at == len(keys):
            return
        result = sheet.result_at(keys[at])
        blind = Case(result.goal or "", result.reference_steps or [], result.candidate_steps or [])
        answer = ask(blind, at + 1, len(keys))
        if answer not in get_args(Answer):
            raise InputError(f"ask must return one of {get_args(Answer)}, not {answer!r}.")
        if answer == "quit":
            return
        if answer == "back":
            at = asked.pop() if asked else at
            continue
        if answer != "skip":
            sheet.answer(keys[at], answer)
        asked.append(at)
        at += 1
