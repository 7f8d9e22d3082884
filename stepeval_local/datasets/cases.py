"""One row as a case."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from stepeval_local._util import dotted
from stepeval_local.datasets.fields import Fields
from stepeval_local.datasets.rows import Row
from stepeval_local.datasets.steps.embedded import data_in
from stepeval_local.datasets.steps.markers import unnumbered
from stepeval_local.datasets.steps.values import read_steps
from stepeval_local.protocol.case import AnyCase, BadCase, Case, LeftOut, checked
from stepeval_local.records.annotations import is_nested
from stepeval_local.records.result import Result


@dataclass(frozen=True, slots=True)
class Entry:
    """A case, with what a person needs to know about how it was read."""

    case: AnyCase
    place: str


class RowReader:
    """Reads a row's parts, and gathers what is wrong with them."""

    def __init__(self, row: Row, fields: Fields, document: bool = False) -> None:
        """In a `document`, what looks like a reasoning trace is the author's text, and stays."""
        self._row, self._fields, self._document = row, fields, document
        self._problems = [row.problem] if row.problem else []
        self._left_out: list[LeftOut] = []

    @property
    def id(self) -> Any:
        value = self._pick(self._fields.id)
        return self._row.key if value is None or value == "" else value

    @property
    def metadata(self) -> dict[str, Any]:
        fields = self._fields
        taken = (fields.goal, fields.reference, fields.candidate, fields.id)
        return {name: value for name, value in self._row.fields.items() if name not in taken}

    @property
    def goal_and_reference(self) -> tuple[Any, Any]:
        return self._pick(self._fields.goal), self._pick(self._fields.reference)

    def entry(self, references: "RowReader | None" = None) -> Entry:
        """The case, with its goal and reference from this row or from `references`."""
        goal, written_reference = (references or self).goal_and_reference
        reference = self._steps("reference", written_reference)
        candidate = self._candidate(reference)
        metadata = references.metadata | self.metadata if references else self.metadata
        case: AnyCase
        if self._problems or reference is None or candidate is None:
            goal = goal if isinstance(goal, str) else None
            case = BadCase(self._problems[0], goal, reference, candidate, self.id, metadata)
        else:
            case = checked(
                Case(goal, reference, candidate, self.id, metadata, left_out=self._left_out)
            )
        return Entry(case, self._row.place)

    def failed(self, problem: str) -> Entry:
        self._problems.append(problem)
        return self.entry()

    def _candidate(self, reference: list[str] | None) -> list[str] | None:
        whole, next_step = self._pick(self._fields.candidate), self._pick(self._fields.next_step)
        if next_step in (None, "") and self._fields.candidate:
            return self._steps("candidate", whole)
        if whole not in (None, ""):
            self._problems.append(
                f"The row has both {self._fields.candidate} and {self._fields.next_step}. "
                "Choose one with --candidate-field."
            )
            return None
        steps = self._steps("next step" if self._fields.next_step else "candidate", next_step)
        if steps is None or reference is None:
            return None
        position = re.fullmatch(r"([0-9]{1,5})(\.0)?", str(self._pick(self._fields.position)))
        if not position or not 1 <= int(position[1]) <= len(reference):
            self._problems.append(f"The position must be a number from 1 to {len(reference)}.")
        elif len(steps) > 1:
            self._problems.append(f"The next step holds {len(steps)} steps, not one.")
        else:
            steps = [unnumbered(step, int(position[1])) for step in steps]
            return [*reference[: int(position[1]) - 1], *steps, *reference[int(position[1]) :]]
        return None

    def _steps(self, name: str, value: Any) -> list[str] | None:
        try:
            steps, left_out, _ = read_steps(value, document=self._document)
        except ValueError as error:
            self._problems.append(f"The {name} {error}.")
            return None
        self._left_out += [
            replace(each, side="reference") if name == "reference" else each for each in left_out
        ]
        return steps

    def _pick(self, path: str | None) -> Any:
        return dotted.pick(self._row.fields, path, data_in) if path else None


def is_record(fields: Mapping[str, Any]) -> bool:
    return all(name in fields for name in ("format", "verdict", "judge", "metadata"))


def record_entry(row: Row) -> Entry:
    """A results file's case, exactly as it was judged."""
    try:
        result = Result.from_dict(row.fields)
    except ValueError as error:
        return Entry(BadCase(row.problem or f"The record is unreadable: {error}."), row.place)
    kept: dict[str, Any] = {name: getattr(result, name) for name in Case.__dataclass_fields__}
    # Labels and notes go on to the next judge's records. Those on one failure do not.
    kept["metadata"] = {n: v for n, v in result.annotations.items() if not is_nested(n)} | kept[
        "metadata"
    ]
    if result.error and result.error.kind == "input":
        return Entry(BadCase(result.error.message, **kept), row.place)
    return Entry(checked(Case(**kept)), row.place)
