"""What StepEval finds."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["no_failure", "has_failure"]


@dataclass(frozen=True, slots=True)
class Failure:
    """A critical failure, with one-based step numbers in the reference (L1) and candidate (L2)."""

    failure: str
    L1_steps: list[int]
    L2_steps: list[int]


def verdict_of(failures: Sized) -> Verdict:
    return "has_failure" if len(failures) else "no_failure"


def cited_steps(steps: Sequence[str] | None, numbers: Iterable[int]) -> dict[int, str]:
    """Each step once, by its number. A record that was edited may cite one that it lacks."""
    return {n: steps[n - 1] for n in numbers if steps and 1 <= n <= len(steps)}
