"""A whole file as cases, joined to its references if they are kept apart."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.terminal import one_line
from stepeval_local._util.units import counted
from stepeval_local.datasets.cases import Entry, RowReader, is_record, record_entry
from stepeval_local.datasets.fields import FieldFinder, Fields
from stepeval_local.datasets.formats import read_rows
from stepeval_local.datasets.goal_check import GoalCheck
from stepeval_local.datasets.rows import Row, Unreadable
from stepeval_local.datasets.steps.values import FILE_ENDING
from stepeval_local.protocol.case import AnyCase, Case, goal_key


@dataclass(frozen=True)
class Dataset:
    name: str
    sha256: str
    entries: list[Entry]
    fields: Fields

    @cached_property
    def cases(self) -> list[AnyCase]:
        return [entry.case for entry in self.entries]

    @cached_property
    def absent_rows(self) -> int:
        """If this is a results file, the rows of its run that it lacks."""
        run = self.cases[0].run
        return max(0, run.rows - len(self.cases)) if run and run.rows else 0

    @property
    def is_size_known(self) -> bool:
        return all(case.run.rows for case in self.cases if case.run)

    def notes(self) -> list[str]:
        """How the file was understood."""
        notes = [f"Read {counted(len(self.entries), 'row')}. Fields: {self.fields}."]
        if self.absent_rows:
            notes.append(f"Their run has {self.absent_rows:,} more, which will count as missing.")
        if trimmed := sum(bool(entry.case.left_out) for entry in self.entries):
            notes.append(
                f"In {counted(trimmed, 'row')}, a reasoning trace, a title or a courtesy came off."
            )
        return notes


def read_cases(
    path: Source,
    *,
    goal_field: str | None = None,
    reference_field: str | None = None,
    candidate_field: str | None = None,
    id_field: str | None = None,
    references: Source | None = None,
) -> list[AnyCase]:
    """A file's rows as `judge` reads them. A row that cannot be judged is a BadCase."""
    chosen = Fields(goal_field, reference_field, candidate_field, id_field)
    return load_dataset(path, chosen, references).cases


def load_dataset(
    path: Source, chosen: Fields, references: Source | None = None, content: bytes | None = None
) -> Dataset:
    """`content` is the file's, if the caller has already read it."""
    name = "stdin" if path == "-" else str(path)
    content = read_bytes(path) if content is None else content
    with reading(name):
        rows = _rows(content, chosen)
        if references:
            entries, fields = _joined(rows, chosen, str(references))
        else:
            entries, fields = entries_of(rows, chosen)
        _refuse_misread(rows, entries, fields)
        problems = {getattr(entry.case, "problem", None) for entry in entries}
        if len(problems) == 1 and None not in problems and (entries[2:] or chosen != Fields()):
            raise Unreadable(f"every row has the same fault. {problems.pop()} Fields: {fields}")
    digest = hashlib.sha256(content).hexdigest()
    return Dataset(Path(name).stem, digest, entries, fields)


def entries_of(rows: list[Row], chosen: Fields) -> tuple[list[Entry], Fields]:
    if chosen == Fields() and any(is_record(row.fields) for row in rows[:20]):
        return [*map(record_entry, rows)], Fields(
            "goal", "reference_steps", "candidate_steps", "id"
        )
    fields = _finder(rows, chosen).for_cases()
    return [RowReader(row, fields).entry() for row in rows], fields


def read_bytes(path: Source) -> bytes:
    try:
        return standard_input().read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def standard_input() -> BinaryIO:
    # Not sys.stdin, whose lock a waiting thread would still hold when the interpreter exits.
    return open(sys.stdin.fileno(), "rb", closefd=False)


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise InputError(f"Cannot read {name}: {error}.") from error


def _rows(content: bytes, chosen: Fields) -> list[Row]:
    rows = read_rows(content, chosen.likeness)
    if not rows:
        raise Unreadable("it has no rows")
    if all(row.problem for row in rows):
        raise Unreadable(f"no row is readable. At {rows[0].place}: {rows[0].problem}".rstrip("."))
    return rows


def _finder(rows: list[Row], chosen: Fields) -> FieldFinder:
    return FieldFinder(dict.fromkeys(name for row in rows for name in row.fields), chosen)


def _joined(rows: list[Row], chosen: Fields, path: str) -> tuple[list[Entry], Fields]:
    finder = _finder(rows, Fields(candidate=chosen.candidate, id=chosen.id))
    fields = finder.for_generations()
    references, reference_fields = _references_by_id(path, chosen)
    readers = [RowReader(row, fields) for row in rows]
    answered = {str(reader.id) for reader in readers if reader.id is not None}
    if not answered & references.keys():
        raise Unreadable(f"none of its ids ({fields.id}) is in {path}. Check --id-field")
    goals = {key: reader.goal_and_reference[0] for key, reader in references.items()}
    check = GoalCheck(rows, finder.named_like("goal"), reference_fields.goal or "", goals.values())

    def joined(row: Row, reader: RowReader) -> Entry:
        if reader.id is None or (key := str(reader.id)) not in references:
            return reader.failed(f"No reference has the id {one_line(reader.id)}.")
        if own := check.other_goal(row, goals[key]):
            return reader.failed(
                f'Its goal is "{one_line(own)}", but the reference with the id {one_line(key)} is '
                f'for "{one_line(goals[key])}". Check that both files count their ids alike.'
            )
        return reader.entry(references[key])

    entries = [*map(joined, rows, readers)]
    for key, reader in references.items():
        if key not in answered:
            entry = reader.failed("This reference has no generation.")
            entries.append(replace(entry, place=f"{entry.place} of {Path(path).name}"))
    return entries, replace(
        fields, goal=reference_fields.goal, reference=reference_fields.reference
    )


def _references_by_id(path: str, chosen: Fields) -> tuple[dict[str, RowReader], Fields]:
    """Ids are compared as text, since a CSV file's 7 is a JSON file's "7" too."""
    with reading(path):
        rows = _rows(read_bytes(path), chosen)
        # The two files may name their ids differently.
        chosen_id = chosen.id if any(RowReader(r, chosen).id is not None for r in rows) else None
        finder = _finder(rows, replace(chosen, candidate=None, id=chosen_id))
        fields = finder.for_references(has_keys=rows[0].key is not None)
        by_id: dict[str, RowReader] = {}
        for row in rows:
            reader = RowReader(row, fields)
            if row.problem or reader.id is None:
                raise Unreadable(
                    f"at {row.place}: {row.problem or 'the id is missing'}".rstrip(".")
                )
            first = by_id.setdefault(str(reader.id), reader)
            if first is not reader and first.goal_and_reference != reader.goal_and_reference:
                raise Unreadable(
                    f"at {row.place}, the id {reader.id} has a second, different reference"
                )
    return by_id, fields


def _refuse_misread(rows: list[Row], entries: list[Entry], fields: Fields) -> None:
    cases = [entry.case for entry in entries if isinstance(entry.case, Case)]
    for side in ("reference", "candidate"):
        cells = [getattr(case, f"{side}_steps") for case in cases]
        if cells[1:] and all(len(cell) == 1 and FILE_ENDING.search(cell[0]) for cell in cells):
            raise Unreadable(
                f"each {side} seems to be the name of a file, such as {one_line(cells[0][0])}. "
                "Put the files' text in their place"
            )
    is_text = all(isinstance(row.fields.get(fields.reference or ""), str) for row in rows)
    if len(cases) > 2 and is_text and all(len(case.reference_steps) == 1 for case in cases):
        runs_on = sum(a.goal == b.goal and goal_key(a) != goal_key(b) for a, b in pairwise(cases))
        if 2 * runs_on >= len(cases):
            raise Unreadable(
                "it seems to have one row for each step. A row needs a whole reference and a "
                "whole candidate, so gather each procedure's steps into one cell"
            )
