"""Joins generated plans by id to references that are in another file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_local._util import dotted
from stepeval_local._util.terminal import one_line
from stepeval_local.inputs.cases import Entry, RowReader, entries_in
from stepeval_local.inputs.fields import FieldFinder, Fields
from stepeval_local.inputs.formats import read_bytes, reading, rows_of
from stepeval_local.inputs.rows import Row, Unreadable, limited

_PROBED_ROWS = 20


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
                f'for "{one_line(goals[key])}". Check that both files use the same ids.'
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
    """Read the references by id. Ids are compared as text, so that 7 and "7" match."""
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


class GoalCheck:
    """Checks that a row's own goal, if it has one, matches its reference's goal.

    A `prompt` field may contain the goal among other words, and a `task` may not be a goal at all.
    """

    def __init__(
        self, rows: Sequence[Row], names: Sequence[str], goal_path: str, goals: Iterable[object]
    ) -> None:
        self._goals = set(map(_words, goals)) - {""}
        self._exact = [goal_path, *(name for name in names if _words(name) == " goal ")]
        probes = rows[:_PROBED_ROWS]
        self._loose = [name for name in names if any(self._holds_goal(r, name) for r in probes)]

    def other_goal(self, row: Row, goal: object) -> str | None:
        """Return the row's own goal if it differs from `goal`, or else None."""
        wanted = _words(goal)
        for path in dict.fromkeys([*self._exact, *self._loose]):
            own = _words(written := dotted.pick(row.named, path))
            is_inside = wanted in own and own not in self._goals
            if own not in ("", wanted) and (_words(path) == " goal " or not is_inside):
                return str(written)
        return None

    def _holds_goal(self, row: Row, name: str) -> bool:
        own = _words(row.named.get(name))
        return any(goal in own for goal in self._goals)


def _words(text: object) -> str:
    """Return the words in lower case, with a space at each end so that `in` matches whole words."""
    plain = unicodedata.normalize("NFKC", text).casefold() if isinstance(text, str) else ""
    return f" {' '.join(words)} " if (words := re.findall(r"[^\W\u3040-\u9fff]+|\w", plain)) else ""
