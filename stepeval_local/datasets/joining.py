"""Generations joined by id to references that are kept in another file."""

from dataclasses import replace
from pathlib import Path

from stepeval_local._util.terminal import one_line
from stepeval_local.datasets.cases import Entry, RowReader, entries_in
from stepeval_local.datasets.fields import FieldFinder, Fields
from stepeval_local.datasets.goal_check import GoalCheck
from stepeval_local.datasets.limits import limited
from stepeval_local.datasets.rows import Row, Unreadable
from stepeval_local.datasets.sources import read_bytes, reading, rows_of


def joined_entries(rows: list[Row], chosen: Fields, path: str) -> tuple[list[Entry], Fields]:
    finder = FieldFinder(rows, Fields(candidate=chosen.candidate, id=chosen.id))
    fields = finder.for_generations()
    references, reference_fields = _references_by_id(path, chosen)
    ids = (RowReader(row, Fields(id=fields.id)).id for row in rows)
    answered = {str(each) for each in ids if each is not None}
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

    entries = limited(entries_in(rows, fields, joined))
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
        rows = rows_of(read_bytes(path), chosen)
        # The two files may name their ids differently.
        chosen_id = chosen.id if any(RowReader(r, chosen).id is not None for r in rows) else None
        finder = FieldFinder(rows, replace(chosen, candidate=None, id=chosen_id))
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
