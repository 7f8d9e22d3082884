"""Defines the verdict and the critical failures behind it."""

from collections.abc import Sized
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
