"""How often two sets of verdicts agree: a judge's against labels, or two judges'."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from stepeval_local.errors import InputError
from stepeval_local.result import Result
from stepeval_local.scoring.groups import field_values
from stepeval_local.scoring.statistics import kappa
from stepeval_local.terminal import one_line

VERDICTS = ("no_failure", "has_failure")

_GOOD = re.compile(r"(is_)?(pass(ed)?|valid|correct|success(ful)?|ok|good)")
_BAD = re.compile(
    r"(is_|has_)?(critical_)?(fail(ed|ures?)?|errors?|deviations?|invalid|incorrect|bad)"
)
_NEGATIONS = {"no", "not", "non", "never", "without", "free", "zero"}
_TRUTH = {"true": True, "yes": True, "1": True, "1.0": True}
_TRUTH |= {"false": False, "no": False, "0": False, "0.0": False}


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
            passes = _word(label) == _word(passing) if has_value else _means_pass(label, field)
            pairs.append((VERDICTS[not passes], str(result.verdict)))
    if not pairs:
        raise InputError(f"No judged case has a label in {field}.")
    if has_value and all(label != VERDICTS[0] for label, _ in pairs):
        raise InputError(f"No judged case has the label {passing} in {field}.")
    return Agreement.of(pairs)


def _means_pass(label: str, field: str) -> bool:
    """A word speaks for itself. True and false mean what the field's name says."""
    word = _word(label)
    if word in _TRUTH:
        name = _word(field.rpartition(".")[2]).split("_")
        readings = (_sense("_".join(name[start:])) for start in range(len(name)))
        sense = next((reading for reading in readings if reading is not None), None)
        if _sense("_".join(name)) is None and _NEGATIONS & set(name):
            sense = None  # As in no_major_errors.
        passes = None if sense is None else sense == _TRUTH[word]
    else:
        passes = _sense(word)
    if passes is None:
        raise InputError(
            f"Cannot tell whether the label {one_line(label)} in {field} is a pass or a failure. "
            f"Name the value that means no failure: --label {field}=VALUE."
        )
    return passes


def _sense(word: str) -> bool | None:
    plain = re.sub(r"^(no|not)_", "", word)
    if _GOOD.fullmatch(plain) or _BAD.fullmatch(plain):
        return bool(_GOOD.fullmatch(plain)) == (plain == word)
    return None


def _word(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().casefold())
