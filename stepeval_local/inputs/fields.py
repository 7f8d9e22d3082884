"""Finds which of a file's fields hold the goal, the reference and the candidate."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from stepeval_local._util import dotted
from stepeval_local._util.terminal import one_line
from stepeval_local.inputs.advice import nested_paths, suits
from stepeval_local.inputs.rows import Row, Unreadable

# For each role, groups of names in order of preference. Two names from one group are ambiguous.
_NAMES = {
    "goal": [
        "goal",
        "task query question objective instruction input prompt",
        "messages.user prompt.raw request.contents",  # layouts.py makes the names with dots.
    ],
    "reference": [
        "reference_steps",
        "reference reference_plan reference_procedure ref ref_steps gold gold_steps gold_plan "
        "ground_truth ground_truth_steps ground_truth_plan expected expected_steps target "
        "L1 L1_steps",
    ],
    "candidate": [
        "candidate_steps",
        "predicted_steps",
        "candidate candidate_plan candidate_procedure prediction predicted predicted_plan "
        "generation generated generated_steps generated_plan completion model_completion "
        "response model_response output model_output L2 L2_steps",
        "completions responses generations outputs",
        "messages.assistant",
    ],
    "id": [
        "id",
        "source_example_id",
        "example_id instance_id case_id task_id question_id uid",
        "custom_id doc_id",
    ],
    "next_step": ["next_step"],
    "position": ["position"],
    "steps": ["steps"],
}
_OPTIONS = ("goal", "reference", "candidate", "id")
_MOST_SUGGESTED = 8


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


_RANKS = {
    role: [set(map(_plain, rank.split())) for rank in ranks] for role, ranks in _NAMES.items()
}
_ROLES = {name: role for role, ranks in _RANKS.items() for rank in ranks for name in rank}


@dataclass(frozen=True)
class Fields:
    """A dotted path for each role, either chosen by the user or found in the file."""

    goal: str | None = None
    reference: str | None = None
    candidate: str | None = None
    id: str | None = None
    next_step: str | None = None
    position: str | None = None

    def __str__(self) -> str:
        return ", ".join(f"{role} = {one_line(path)}" for role, path in vars(self).items() if path)

    def likeness(self, row: Mapping[str, Any]) -> int:
        """Score a row: 1 for each role that it fills, 1 if its goal is text, and 1 for a chat."""
        chosen = {role: path for role, path in vars(self).items() if path}
        known = _ROLES | {_plain(path): role for role, path in chosen.items()}
        roles = {known.get(_plain(name)): value for name, value in row.items()}
        for role, path in chosen.items():
            if dotted.head(path) in row:
                roles[role] = dotted.pick(row, path)
        return len(roles.keys() - {None}) + isinstance(roles.get("goal"), str) + ("messages" in row)


class FieldFinder:
    def __init__(self, rows: Sequence[Row], chosen: Fields) -> None:
        self._names = dict.fromkeys(name for row in rows for name in row.named)
        self._has_replies = "reply" in self._names and any("reply" in row.found for row in rows)
        self._rows, self._chosen = rows, chosen

    def for_cases(self) -> Fields:
        reference, candidate, steps = map(self.find, ("reference", "candidate", "steps"))
        has_candidate = candidate or self.find("next_step")
        if steps and not reference and not has_candidate:
            raise self._refusal(
                f"{steps} could be the reference or the candidate, and the other is missing. "
                "Name both with --reference-field and --candidate-field, or add --references FILE"
            )
        goal, reference = self.find("goal"), reference or (steps if has_candidate else None)
        self._require(goal=goal, reference=reference, candidate=has_candidate or steps)
        return self._with_candidate(goal, reference)

    def for_generations(self) -> Fields:
        """Find the fields of a file whose references are in another file."""
        candidate = self.find("candidate") or self.find("next_step") or self.find("steps")
        self._require(id=self._joining_id(), candidate=candidate)
        return self._with_candidate(None, None)

    def for_references(self, has_keys: bool) -> Fields:
        goal, reference = self.find("goal"), self.find("reference") or self.find("steps")
        self._require(goal=goal, reference=reference, id=self._joining_id() or has_keys)
        return Fields(goal, reference, id=self.find("id"))

    def find(self, role: str) -> str | None:
        if path := getattr(self._chosen, role, None):
            return self._existing(role, path)
        if role == "candidate" and self._has_replies:
            return "reply"  # A known layout is more reliable than a field's name.
        taken = {_plain(path) for path in vars(self._chosen).values() if path}
        for rank in _RANKS[role]:
            wanted = rank if role == "next_step" else rank - taken
            found = [name for name in self._names if _plain(name) in wanted]
            if len(found) > 1:  # Ignore a field that is blank in every row.
                found = [
                    n for n in found if any(r.named.get(n) not in (None, "") for r in self._rows)
                ] or found
            if len(found) == 1:
                return found[0]
            if found and role != "id":  # An id is optional, and both stay in the metadata.
                option = f"Choose with --{role}-field" if role in _OPTIONS else "Rename one"
                raise self._refusal(f"the {role} could be {' or '.join(found)}. {option}")
        return None

    def named_like(self, role: str) -> list[str]:
        return [name for name in self._names if _ROLES.get(_plain(name)) == role]

    def _joining_id(self) -> str | None:
        """Find the id to join on. Refuse to guess, as a wrong one pairs plans with other goals."""
        found = [name for name in self.named_like("id") if name not in ("custom_id", "doc_id")]
        if len(found) > 1 and not self._chosen.id:
            raise self._refusal(f"the id could be {' or '.join(found)}. Choose with --id-field")
        return self.find("id")

    def _with_candidate(self, goal: str | None, reference: str | None) -> Fields:
        candidate, next_step = self.find("candidate"), self.find("next_step")
        if candidate == next_step:
            candidate = None
        elif self._chosen.candidate:
            next_step = None
        position = self.find("position") if next_step else None
        if next_step and not position:
            if not candidate:
                raise self._refusal(
                    f"{next_step} needs a position field, with the number of the step to replace"
                )
            next_step = None
        if not candidate and not next_step:
            candidate = self.find("steps")
        return Fields(goal, reference, candidate, self.find("id"), next_step, position)

    def _existing(self, role: str, path: str) -> str:
        parts = dotted.parts_of(path) or (path,)
        for fields in (row.reachable for row in self._rows):
            if path in fields or dotted.first_name(fields, parts)[0] in fields:
                return path
        alike = [name for name in self._names if _plain(name) == _plain(path)]
        if len(alike) != 1:
            raise self._refusal(f"it has no field {path}, which --{role}-field names")
        return alike[0]

    def _require(self, **found: object) -> None:
        if missing := [role for role, field in found.items() if not field]:
            options = " and ".join(f"--{role}-field" for role in missing)
            joining = ", or add --references FILE" if "reference" in missing else ""
            raise self._refusal(
                f"no field is recognised as the {' or the '.join(missing)}. Pass {options}{joining}"
                f"{self._suggestions(missing)}"
            )

    def _suggestions(self, roles: list[str]) -> str:
        """Suggest nested paths whose last name fits a role, or else any that lead to text."""
        nested = nested_paths(self._rows)
        named = ((_ROLES.get(_plain(path.rpartition(".")[2]), ""), path) for path in nested)
        fitting = (
            f"--{role}-field {path}"
            for role, path in named
            if role in roles and suits(self._rows, path, role)
        )
        if listed := _first_few(fitting):
            return f". Try {listed}"
        usable = (path for path in nested if any(suits(self._rows, path, role) for role in roles))
        listed = _first_few(usable)
        return f". These nested fields hold text: {listed}" if listed else ""

    def _refusal(self, reason: str) -> Unreadable:
        listed = one_line(", ".join(one_line(name, 40) for name in self._names), 600)
        return Unreadable(f"{reason}. Its fields are: {listed or 'none'}")


def _first_few(paths: Iterable[str]) -> str:
    """List the first few paths, without any that would be shortened or escaped for display."""
    whole = (path for path in paths if one_line(path, 200) == path)
    return ", ".join(islice(whole, _MOST_SUGGESTED))
