"""What the words in a column of labels mean."""

import re
from collections.abc import Sequence

from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import one_line
from stepeval_local.protocol.verdict import Verdict

# Whether each means a pass: as a label, or as the whole name of a field of true and false.
_PASSES = (
    "pass passed valid is_valid correct is_correct success ok no_failure no_error no_deviation"
)
_FAILURES = "fail failed invalid incorrect has_failure has_error has_deviation"
_MEANINGS = dict.fromkeys(_PASSES.split(), True) | dict.fromkeys(_FAILURES.split(), False)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def verdicts_in(labels: Sequence[str], choice: str) -> list[Verdict]:
    """`choice` is FIELD, or FIELD=VALUE with the value that means no failure."""
    field, has_value, passing = choice.partition("=")
    passes = {
        label: _is_same(label, passing) if has_value else _means_pass(label, field)
        for label in dict.fromkeys(labels)
    }
    if has_value and not any(passes.values()):
        raise InputError(f"No judged case has the label {passing} in {field}.")
    return ["no_failure" if passes[label] else "has_failure" for label in labels]


def _means_pass(label: str, field: str) -> bool:
    word = _word(label)
    passes = _MEANINGS.get(_word(field.rpartition(".")[2]) if word in _TRUTH else word)
    if passes is not None and word in _TRUTH:
        passes = passes == _TRUTH[word]
    if passes is None:
        raise InputError(
            f"Cannot tell whether the label {one_line(label)} in {field} is a pass or a failure. "
            f"Correct it, or name the only value that means no failure: --label {field}=VALUE."
        )
    return passes


def _is_same(label: str, other: str) -> bool:
    one, two = (_TRUTH.get(word, word) for word in map(_word, (label, other)))
    return one == two


def _word(text: str) -> str:
    joined = re.sub(r"\b[\s-]+\b", "_", text.strip().casefold())
    return joined.removesuffix(".0")  # A data frame's 1.
