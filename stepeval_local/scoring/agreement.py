"""How often two sets of verdicts agree: a judge's against labels, or two judges'."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from stepeval_local._util.errors import InputError
from stepeval_local._util.statistics import kappa
from stepeval_local._util.terminal import one_line
from stepeval_local.records.result import Result
from stepeval_local.scoring.groups import field_values

VERDICTS = ("no_failure", "has_failure")

# Whether each means a pass: as a label, or as the whole name of a field of true and false.
_PASSES = (
    "pass passed valid is_valid correct is_correct success ok no_failure no_error no_deviation"
)
_FAILURES = "fail failed invalid incorrect has_failure has_error has_deviation"
_MEANINGS = dict.fromkeys(_PASSES.split(), True) | dict.fromkeys(_FAILURES.split(), False)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Agreement:
    cases: int
    agreement: float
    kappa: float | None
    confusion: dict[str, dict[str, int]]  # The first side's verdict, then the second's.

    @classmethod
    def of(cls, pairs: Sequence[tuple[str, str]]) -> Self:
        counts = Counter(pairs)
        table = {
            first: {second: counts[first, second] for second in VERDICTS} for first in VERDICTS
        }
        same = sum(counts[verdict, verdict] for verdict in VERDICTS)
        return cls(len(pairs), same / len(pairs), kappa(pairs), table)

    def __str__(self) -> str:
        score = "undefined" if self.kappa is None else f"{self.kappa:.2f}"
        return f"{self.agreement:.1%} agreement on {self.cases:,} cases, Cohen's kappa {score}"

    def table(self, first: str, second: str) -> list[list[str]]:
        header = ["", *(f"{second} {verdict}" for verdict in VERDICTS)]
        rows = self.confusion.items()
        return [header, *([f"{first} {name}", *map(str, row.values())] for name, row in rows)]


def label_agreement(results: Sequence[Result], choice: str) -> Agreement:
    """`choice` is FIELD, or FIELD=VALUE with the value that means no failure."""
    field, has_value, passing = choice.partition("=")
    pairs = []
    for result, label in zip(results, field_values(results, field), strict=True):
        if result.verdict and label is not None:
            passes = _is_same(label, passing) if has_value else _means_pass(label, field)
            pairs.append((VERDICTS[not passes], str(result.verdict)))
    if not pairs:
        raise InputError(f"No judged case has a label in {field}.")
    if has_value and all(label != VERDICTS[0] for label, _ in pairs):
        raise InputError(f"No judged case has the label {passing} in {field}.")
    return Agreement.of(pairs)


def _means_pass(label: str, field: str) -> bool:
    word = _word(label)
    passes = _MEANINGS.get(_word(field.rpartition(".")[2]) if word in _TRUTH else word)
    if passes is not None and word in _TRUTH:
        passes = passes == _TRUTH[word]
    if passes is None:
        raise InputError(
            f"Cannot tell whether the label {one_line(label)} in {field} is a pass or a failure. "
            f"Name the value that means no failure: --label {field}=VALUE."
        )
    return passes


def _is_same(label: str, other: str) -> bool:
    one, two = (_TRUTH.get(word, word) for word in map(_word, (label, other)))
    return one == two


def _word(text: str) -> str:
    return re.sub(r"\b[\s-]+\b", "_", text.strip().casefold()).removesuffix(
        ".0"
    )  # A data frame's 1.
