"""Loads a whole file as cases, with references from a second file if one is given."""

import gc
import hashlib
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from stepeval_local._util.files import Source
from stepeval_local._util.terminal import log, one_line
from stepeval_local._util.units import counted
from stepeval_local.inputs.advice import items_skipped
from stepeval_local.inputs.cases import Entry, entries_in, is_record, record_entry
from stepeval_local.inputs.fields import FieldFinder, Fields
from stepeval_local.inputs.formats import read_bytes, reading, rows_of
from stepeval_local.inputs.joining import joined_entries
from stepeval_local.inputs.replies import is_cut_off
from stepeval_local.inputs.rows import Row, Unreadable, limited
from stepeval_local.inputs.steps.values import FILE_ENDING
from stepeval_local.protocol.case import AnyCase, Case, goal_key


@dataclass(frozen=True)
class Dataset:
    """The cases in one input."""

    name: str
    sha256: str
    entries: list[Entry]
    fields: Fields
    made_from: Sequence[Source]  # The files that it was read from.
    unchanged: int | None = None  # For two folders, how many documents are the same in both.
    documents: Container[str] = ()  # The paths of all documents, changed or not.

    @cached_property
    def cases(self) -> list[AnyCase]:
        return [entry.case for entry in self.entries]

    def notes(self) -> list[str]:
        """Return the notices that tell the user how the file was read."""
        notes = [f"Read {counted(len(self.entries), 'row')}. Fields: {self.fields}."]
        if self.unchanged is not None:
            notes = [
                f"Read {counted(len({entry.place for entry in self.entries}), 'changed file')} "
                f"and {self.unchanged:,} unchanged."
            ]
        if cut := sum(is_cut_off(case.metadata.get("finish_reason")) for case in self.cases):
            notes.append(f"In {counted(cut, 'row')}, the generator ran out of tokens.")
        if sampled := sum(entry.sample == 1 for entry in self.entries):
            notes.append(
                f"The file has several samples in {counted(sampled, 'row')}. "
                "Each sample counts as a row of its own."
            )
        if blank := sum(isinstance(case, Case) and not case.candidate_steps for case in self.cases):
            notes.append(
                f"In {counted(blank, 'row')}, the candidate has no steps. "
                "It is judged as an empty plan."
            )
        if broken := sum(entry.is_broken_json for entry in self.entries):
            notes.append(
                f"In {counted(broken, 'row')}, the candidate is broken or unfinished JSON. "
                "It is judged as text."
            )
        if trimmed := sum(bool(entry.case.left_out) for entry in self.entries):
            notes.append(
                f"In {counted(trimmed, 'row')}, text that is not part of the procedure was "
                "removed, such as a title, a greeting or the generator's reasoning. "
                "--dry-run lists it."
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
    """Read a file's cases as `judge` does. A row that cannot be judged becomes a BadCase."""
    chosen = Fields(goal_field, reference_field, candidate_field, id_field)
    return load_dataset(path, chosen, references).cases


def load_dataset(
    path: Source, chosen: Fields, references: Source | None = None, content: bytes | None = None
) -> Dataset:
    """Load a file's cases. Pass `content` if the file has already been read."""
    name = "stdin" if path == "-" else str(path)
    content = read_bytes(path) if content is None else content
    with reading(name), _collector_paused():
        rows = rows_of(content, chosen)
        if references:
            entries, fields = joined_entries(rows, chosen, str(references))
        else:
            entries, fields = entries_of(rows, chosen)
        _refuse_misread(rows, entries, fields)
        _warn_of_skipped_items(rows, fields)
        problems = {getattr(entry.case, "problem", None) for entry in entries}
        if len(problems) == 1 and None not in problems and (len(entries) > 2 or chosen != Fields()):
            raise Unreadable(f"every row has the same problem. {problems.pop()} Fields: {fields}")
    digest = hashlib.sha256(content).hexdigest()
    stem, earlier_run = Path(name.removesuffix(".gz")).stem, entries[0].case.origin
    made_from = [path, references] if references else [path]
    return Dataset(earlier_run.name if earlier_run else stem, digest, entries, fields, made_from)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would rescan all rows many times and find no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def entries_of(rows: list[Row], chosen: Fields) -> tuple[list[Entry], Fields]:
    if chosen == Fields() and any(is_record(row.fields) for row in rows[:20]):
        return [*map(record_entry, rows)], Fields(
            "goal", "reference_steps", "candidate_steps", "id"
        )
    fields = FieldFinder(rows, chosen).for_cases()
    return limited(entries_in(rows, fields)), fields


def _warn_of_skipped_items(rows: list[Row], fields: Fields) -> None:
    """Warn if the only row takes its goal from a list, which is probably the real list of rows."""
    others = items_skipped(rows[0].reachable, fields.goal or "") if len(rows) == 1 else 0
    if others:
        path, items = one_line(fields.goal), counted(others, "other item")
        log.warning("The file is read as one row, and the path %s skips %s.", path, items)


def _refuse_misread(rows: list[Row], entries: list[Entry], fields: Fields) -> None:
    cases = [entry.case for entry in entries if isinstance(entry.case, Case)]
    for side in ("reference", "candidate"):
        cells = [getattr(case, f"{side}_steps") for case in cases]
        if len(cells) > 1 and all(len(cell) == 1 and FILE_ENDING.search(cell[0]) for cell in cells):
            raise Unreadable(
                f"each {side} seems to be the name of a file, such as {one_line(cells[0][0])}. "
                "Replace each name with the file's text"
            )
    is_text = all(isinstance(row.fields.get(fields.reference or ""), str) for row in rows)
    if len(cases) > 2 and is_text and all(len(case.reference_steps) == 1 for case in cases):
        continued = sum(a.goal == b.goal and goal_key(a) != goal_key(b) for a, b in pairwise(cases))
        if 2 * continued >= len(cases):
            raise Unreadable(
                "it seems to have one row for each step. A row needs a whole reference and a "
                "whole candidate, so put each procedure's steps into one cell"
            )
