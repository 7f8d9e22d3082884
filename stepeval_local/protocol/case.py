"""Defines a case, and checks whether one can be judged."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from stepeval_local._util.errors import InputError

MAX_CHARACTERS = 1_000_000
MAX_STEPS = 9_999

LeftOutKind = Literal["trace", "front_matter", "title", "courtesy", "markup"]

# Either the row is invalid, or a file has a change that only a person can check.
BadCaseKind = Literal["input", "needs_review"]

_KINDS_IN_WORDS = {
    "trace": "reasoning",
    "front_matter": "front matter",
    "courtesy": "greeting or sign-off",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True, kw_only=True)
class LeftOut:
    """Text that was removed from a procedure. For a reasoning trace, only the length is kept."""

    side: Literal["reference", "candidate"] = "candidate"
    kind: LeftOutKind
    text: str | None = None
    characters: int

    def __str__(self) -> str:
        what = f"of {self.characters:,} characters" if self.text is None else f'"{self.text}"'
        return f"the {self.side}'s {_KINDS_IN_WORDS.get(self.kind, self.kind)} {what}"


@dataclass(frozen=True, slots=True)
class Case:
    """A goal, a reference procedure that reaches it, and the candidate procedure to judge."""

    goal: str
    reference_steps: Sequence[str]
    candidate_steps: Sequence[str]
    id: Any = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    left_out: Sequence[LeftOut] = field(default=(), compare=False, kw_only=True)
    # For a case read from a results file, the record's `run` field. Its new result keeps it.
    origin: Any = field(default=None, compare=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        # Copy them, because the caller may change its own lists while this case waits.
        for name in ("reference_steps", "candidate_steps", "metadata"):
            object.__setattr__(self, name, _copied(getattr(self, name)))


@dataclass(frozen=True, slots=True)
class BadCase:
    """A row that cannot be judged, with whatever could be read. It becomes an error record."""

    problem: str
    goal: str | None = None
    reference_steps: Sequence[str] | None = None
    candidate_steps: Sequence[str] | None = None
    id: Any = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    left_out: Sequence[LeftOut] = field(default=(), compare=False, kw_only=True)
    origin: Any = field(default=None, compare=False, repr=False, kw_only=True)
    kind: BadCaseKind = field(default="input", kw_only=True)


class HasProcedures(Protocol):
    """Anything with a goal and two procedures, such as a case or a result."""

    @property
    def goal(self) -> str | None: ...
    @property
    def reference_steps(self) -> Sequence[str] | None: ...
    @property
    def candidate_steps(self) -> Sequence[str] | None: ...


AnyCase = Case | BadCase
GoalKey = tuple[str | None, tuple[str, ...] | None]
CaseKey = tuple[str | None, tuple[str, ...] | None, tuple[str, ...] | None]


def snapshot(case: AnyCase) -> AnyCase:
    """Return a checked copy of a case, which later changes to the original do not affect."""
    if not isinstance(case, Case | BadCase):
        raise InputError(
            f"A case must be a Case, not a {type(case).__name__}. "
            "Write Case(goal, reference_steps, candidate_steps), or use read_cases."
        )
    return checked(replace(case))


def checked(case: AnyCase) -> AnyCase:
    """Return the case if it is valid, or else a BadCase that says why it cannot be judged."""
    if isinstance(case, BadCase):
        return case
    problem = (
        _text_problem("goal", case.goal)
        or _steps_problem("reference", case.reference_steps)
        or _steps_problem("candidate", case.candidate_steps, may_be_empty=True)
    )
    if not problem:
        return case
    return BadCase(
        problem,
        case.goal if isinstance(case.goal, str) else None,
        case.reference_steps if _is_steps(case.reference_steps) else None,
        case.candidate_steps if _is_steps(case.candidate_steps) else None,
        case.id,
        case.metadata,
        origin=case.origin,
    )


def goal_key(case: HasProcedures) -> GoalKey:
    """Return a key that is equal for cases with the same goal and reference."""
    return case.goal, _frozen(case.reference_steps)


def case_key(case: HasProcedures) -> CaseKey:
    """Return a key that is equal for cases that would get the same prompt."""
    return *goal_key(case), _frozen(case.candidate_steps)


def by_goal(cases: Sequence[AnyCase]) -> list[tuple[int, AnyCase]]:
    """Return (index, case) pairs grouped by goal, so that each goal's tokens are computed once."""
    groups: dict[GoalKey, list[tuple[int, AnyCase]]] = {}
    for index, case in enumerate(cases):
        groups.setdefault(goal_key(case), []).append((index, case))
    return [pair for group in groups.values() for pair in group]


def size_problem(case: Case) -> str | None:
    """Return a message if the case is over the size limits, or else None."""
    steps = max(len(case.reference_steps), len(case.candidate_steps))
    if steps > MAX_STEPS:
        return f"A procedure has {steps:,} steps, and the limit is {MAX_STEPS:,}."
    size = sum(map(len, (case.goal, *case.reference_steps, *case.candidate_steps)))
    if size > MAX_CHARACTERS:
        return f"The case has {size:,} characters, and the limit is {MAX_CHARACTERS:,}."
    return None


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [item if type(item) is str else _copied(item) for item in value]
    if isinstance(value, dict):
        return {name: _copied(item) for name, item in value.items()}
    return value


def _frozen(steps: Sequence[str] | None) -> tuple[str, ...] | None:
    return None if steps is None else tuple(steps)


def _is_steps(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(step, str) for step in value)


def _steps_problem(name: str, steps: Sequence[str], may_be_empty: bool = False) -> str | None:
    if steps is None:
        return f"The {name} is missing."
    if not _is_steps(steps):
        return f"The {name} must be a list of strings, one for each step."
    return None if may_be_empty and not steps else _text_problem(name, "".join(steps))


def _text_problem(name: str, text: object) -> str | None:
    if text is None:
        return f"The {name} is missing."
    if not isinstance(text, str):
        return f"The {name} must be text."
    if not text.strip():
        return f"The {name} is empty."
    if not text.isascii() and _SURROGATE.search(text):
        return (
            f"The {name} is not valid Unicode: it has a lone surrogate or bytes that are not UTF-8."
        )
    return None
