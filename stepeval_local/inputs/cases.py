"""Turns a row into a case, or into one case for each of its samples."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stepeval_local._util import dotted
from stepeval_local._util.terminal import one_line
from stepeval_local.inputs.advice import path_to_steps
from stepeval_local.inputs.fields import Fields
from stepeval_local.inputs.replies import (
    Reply,
    is_broken_off,
    is_chat,
    question_in,
    replies_in,
    request_failed,
)
from stepeval_local.inputs.rows import Row
from stepeval_local.inputs.samples import is_blank, leads_to_plans, lists_hold_samples, samples_at
from stepeval_local.inputs.steps.markers import unnumbered
from stepeval_local.inputs.steps.values import data_in, read_reply, read_steps
from stepeval_local.protocol.case import AnyCase, BadCase, Case, LeftOut, checked
from stepeval_local.records.result import Result, is_nested

FIELDS = Fields("goal", "reference", "candidate")


@dataclass(frozen=True, slots=True)
class Entry:
    """A case, with details for messages about where it came from and how it was read."""

    case: AnyCase
    place: str
    sample: int | None = None  # The sample's number, if the row has several samples.
    is_broken_json: bool = False  # The candidate is broken JSON, and was read as text.


class RowReader:
    """Reads a row's goal, reference and candidate, and collects any problems with them."""

    def __init__(self, row: Row, fields: Fields, reply: Reply | None = None) -> None:
        """`reply` is the sample to use as the candidate, instead of the candidate field."""
        self._row, self._fields = row, fields
        self._reachable = row.reachable
        self._reply = reply or Reply(self._pick(fields.candidate))
        self._problems = [problem for problem in (row.problem, self._reply.problem) if problem]
        self._left_out: list[LeftOut] = []
        self._is_broken_json = False

    @property
    def id(self) -> Any:
        value = self._pick(self._fields.id)
        return self._row.key if value is None or value == "" else value

    @property
    def metadata(self) -> dict[str, Any]:
        fields = self._fields
        taken = (fields.goal, fields.reference, fields.candidate, fields.id)
        own = {name: value for name, value in self._row.fields.items() if name not in taken}
        own.update(self._reply.details)
        return own

    @property
    def goal_and_reference(self) -> tuple[Any, Any]:
        """The goal and the reference. One that is written as a chat or a message is unwrapped."""
        goal, reference = self._pick(self._fields.goal), self._pick(self._fields.reference)
        replies = replies_in(reference)
        return (
            question_in(goal) if is_chat(goal) else goal,
            replies[0].value if len(replies) == 1 else reference,
        )

    def entry(self, references: "RowReader | None" = None) -> Entry:
        """Build the case. Its goal and reference come from `references` if given, or this row."""
        goal, written_reference = (references or self).goal_and_reference
        reference = self._steps("reference", written_reference, references or self)
        candidate = self._candidate(reference)
        if thought := sum(map(len, self._reply.thoughts)):
            self._left_out.append(LeftOut(kind="trace", characters=thought))
        metadata = references.metadata | self.metadata if references else self.metadata
        case: AnyCase
        if self._problems or reference is None or candidate is None:
            goal = goal if isinstance(goal, str) else None
            case = BadCase(self._problems[0], goal, reference, candidate, self.id, metadata)
        else:
            case = checked(
                Case(goal, reference, candidate, self.id, metadata, left_out=self._left_out)
            )
        return Entry(case, self._row.place, is_broken_json=self._is_broken_json)

    def failed(self, problem: str) -> Entry:
        self._problems.append(problem)
        return self.entry()

    def _candidate(self, reference: list[str] | None) -> list[str] | None:
        whole, next_step = self._reply.value, self._pick(self._fields.next_step)
        if next_step in (None, "") and self._fields.candidate:
            return self._whole_candidate(whole)
        if whole not in (None, ""):
            self._problems.append(
                f"The row has both {self._fields.candidate} and {self._fields.next_step}. "
                "Choose one with --candidate-field."
            )
            return None
        steps = self._steps("next step" if self._fields.next_step else "candidate", next_step, self)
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

    def _whole_candidate(self, value: Any) -> list[str] | None:
        """Read the candidate. A blank reply is a plan with no steps, unless its request failed."""
        if value is None or is_blank(value):
            metadata = self.metadata
            ending = metadata.get("finish_reason")
            # In a known layout, failed requests were found earlier, so this error is another kind.
            if metadata.get("error") and "reply" not in self._row.found:
                self._problems.append(request_failed(metadata["error"]))
                return None
            if is_broken_off(ending):
                self._problems.append(request_failed(f"its finish_reason is {ending}"))
                return None
            is_null = self._reachable.get(self._fields.candidate or "", "") is None
            if is_null and (ending or metadata.get("refusal")):
                value = ""  # The user copied an API's null reply into this row.
        return self._steps("candidate", value, self)

    def _steps(self, name: str, value: Any, source: "RowReader") -> list[str] | None:
        """Read a value's steps, or note a problem and return None. `source` is the value's row."""
        try:
            found = read_steps(value) if name == "reference" else read_reply(value)
        except ValueError as error:
            self._problems.append(source._explained(name, value, str(error)))
            return None
        self._left_out += [
            replace(each, side="reference") if name == "reference" else each
            for each in found.left_out
        ]
        self._is_broken_json |= found.is_broken_json
        return found.steps

    def _pick(self, path: str | None) -> Any:
        return dotted.pick(self._reachable, path, data_in) if path else None

    def _explained(self, name: str, value: Any, reason: str) -> str:
        """Turn the step reader's error into a message, with a real path in place of its FIELD."""
        cause, _, advice = reason.partition(". ")
        path = getattr(self._fields, name, None)
        if "path" not in advice:
            return f"The {name} {reason}."
        if path and (inner := path_to_steps(self._row, path, value)):
            return (
                f"The {name} {cause}. Name its steps, as in --{name}-field {one_line(inner, 999)}."
            )
        return f"The {name} {cause}."


def entries_in(
    rows: Sequence[Row], fields: Fields, read: Callable[[Row, RowReader], Entry] | None = None
) -> Iterator[Entry]:
    """Yield an entry for each sample of each row. If given, `read` builds each entry."""
    path = fields.candidate
    in_lists = path is not None and lists_hold_samples(rows, path)
    path_works = path is not None and leads_to_plans(rows, path)
    for row in rows:
        replies = samples_at(row, path, in_lists) if path else [Reply(None)]
        for number, reply in enumerate(replies, 1):
            if path_works and reply.instead_of_json:
                reply = replace(reply, value=reply.instead_of_json)
            reader = RowReader(row, fields, reply=reply)
            entry = read(row, reader) if read else reader.entry()
            if len(replies) > 1:
                case = replace(entry.case, metadata={"sample": number, **entry.case.metadata})
                entry = replace(
                    entry, case=case, place=f"{entry.place}, sample {number}", sample=number
                )
            yield entry


def is_record(fields: Mapping[str, Any]) -> bool:
    return all(name in fields for name in ("format", "verdict", "judge", "metadata"))


def record_entry(row: Row) -> Entry:
    """Return the case in a record of a results file, exactly as it was judged."""
    try:
        result = Result.from_dict(row.fields)
    except ValueError as error:
        return Entry(BadCase(row.problem or f"The record is unreadable: {error}."), row.place)
    # Top-level labels and notes are copied to the new record. Nested ones are about the old result.
    notes = {name: value for name, value in result.annotations.items() if not is_nested(name)}
    kept: dict[str, Any] = {
        "goal": result.goal,
        "reference_steps": result.reference_steps,
        "candidate_steps": result.candidate_steps,
        "id": result.id,
        "metadata": {**notes, **result.metadata},
        "left_out": result.left_out,
        "origin": result.run,
    }
    if result.error and result.is_about_bad_case:
        kept["kind"] = result.error.kind
        return Entry(BadCase(result.error.message, **kept), row.place)
    return Entry(checked(Case(**kept)), row.place)


def case_from_values(goal: Any, reference: Any, candidate: Any, place: str = "the case") -> Entry:
    """Build a case from three values. Steps may be in any form that a file's cell allows."""
    values = {"goal": goal, "reference": reference, "candidate": candidate}
    return RowReader(Row(place, values), FIELDS).entry()
