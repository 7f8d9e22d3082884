"""What the words in a column of labels mean."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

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
_NO_LABEL = (
    "n/a #n/a n.a na <na> nan null nil none not_applicable no_label unlabelled unlabeled unrated "
    "not_rated ungraded skip skipped tbd todo pending unsure not_sure uncertain unclear unknown "
    "undecided maybe idk don't_know dont_know can't_tell cant_tell cannot_tell"
)
_NO_LABEL_WORDS = frozenset(_NO_LABEL.split())
# Dashes and question marks, or a spreadsheet's error, such as #REF!.
_NO_LABEL_MARKS = re.compile(r"[-?_\u2013\u2014]*|#(?:ref|value|name|num|null|div/0)[!?]")
_REMARK = re.compile(r"(?s)\s*(?:[(,;:]|\s[-\u2013\u2014]\s).*")  # As in "unsure (ask Ann)".
_SHORTEST_DISTINCT_WORD = 6  # Shorter ones are a letter from other words, as skip is from slip.
_MOST_LISTED = 20
_SHORTEST_WORD = 3  # Any grade, such as B or 4, is one key from the others.
_ENDINGS = ("ed", "es", "ing")
_NEGATIONS = ("a", "n", "!")  # As in atypical.


@dataclass(frozen=True)
class LabelValues:
    """Each value in a column, with its number of cases, by what it was taken to mean."""

    passes: dict[str, int]
    failures: dict[str, int]
    no_label: dict[str, int]
    typos: dict[str, int]  # So close to the passing value that they could mean either.

    @classmethod
    def of(cls, labels: Iterable[str], choice: str) -> Self:
        """`choice` is FIELD, or FIELD=VALUE with the value that means no failure."""
        field, has_value, passing = choice.partition("=")
        counts, found = Counter(labels), cls({}, {}, {}, {})
        for label, count in counts.most_common():
            if has_value and _is_same(label, passing):
                kind = found.passes
            elif has_value and _is_known_failure(label, passing):
                kind = found.failures
            elif is_no_label(label):
                kind = found.no_label
            elif not has_value:
                kind = found.passes if _means_pass(label, field) else found.failures
            elif _is_near(label, passing):
                kind = found.typos
            else:
                kind = found.failures
            kind[label] = count
        if not found.passes and (has_value or not found.failures):
            wanted = f"the label {passing}" if has_value else "a label"
            values = (
                f" Its values are: {listed_values(dict(counts.most_common()))}." if counts else ""
            )
            raise InputError(f"No judged case has {wanted} in {field}.{values}")
        return found

    def verdict_of(self, label: str) -> Verdict | None:
        if label in self.passes:
            return "no_failure"
        return "has_failure" if label in self.failures else None


def is_no_label(label: str) -> bool:
    """Whether it says that nobody has decided, as N/A and unsure do."""
    word = _without_remark(label)
    if word in _NO_LABEL_WORDS or _NO_LABEL_MARKS.fullmatch(word):
        return True
    distinct = (each for each in _NO_LABEL_WORDS if len(each) >= _SHORTEST_DISTINCT_WORD)
    return any(_is_typo_of(word, each) for each in distinct)


def listed_values(counts: dict[str, int]) -> str:
    shown = [f'"{one_line(label, 40)}" ({count:,})' for label, count in counts.items()]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED:] = [f"and {len(shown) - _MOST_LISTED:,} more"]
    return ", ".join(shown)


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


def _is_known_failure(label: str, passing: str) -> bool:
    """Beside clear, unclear is a verdict. And fail is no typo, though it is a letter from fair."""
    opposites = [negation + _word(passing) for negation in ("un", "not_")]
    return _word(label) in (*_FAILURES.split(), *opposites)


def _is_near(label: str, passing: str) -> bool:
    """A remark, as in "good, but slow", may or may not take the pass back."""
    return any(_is_typo_of(each, _word(passing)) for each in (_word(label), _without_remark(label)))


def _is_same(label: str, other: str) -> bool:
    one, two = (_TRUTH.get(word, word) for word in map(_word, (label, other)))
    return one == two


def _without_remark(label: str) -> str:
    return _word(_REMARK.sub("", label) or label)


def _word(text: str) -> str:
    joined = re.sub(r"\b[\s-]+\b", "_", text.strip().casefold().replace("\u2019", "'"))
    return joined.removesuffix(".0").removesuffix(".")  # A data frame writes 1 as 1.0.


def _is_typo_of(typed: str, meant: str) -> bool:
    """Whether one word is off by a key or an ending. Words are joined by underscores."""
    if typed.replace("_", "") == meant.replace("_", ""):
        return True
    typed_words, meant_words = typed.split("_"), meant.split("_")
    if len(typed_words) != len(meant_words):
        return False
    differing = [(a, b) for a, b in zip(typed_words, meant_words, strict=True) if a != b]
    return len(differing) == 1 and _is_slip(*differing[0])


def _is_slip(typed: str, meant: str) -> bool:
    if len(meant) < _SHORTEST_WORD or not meant.isalpha():
        return False
    shorter, longer = sorted([typed, meant], key=len)
    if any(longer == negation + shorter for negation in _NEGATIONS):
        return False
    return any(longer == shorter + ending for ending in _ENDINGS) or _is_one_key_off(typed, meant)


def _is_one_key_off(typed: str, meant: str) -> bool:
    while typed and meant and typed[0] == meant[0]:
        typed, meant = typed[1:], meant[1:]
    is_added, is_dropped = typed[1:] == meant, typed == meant[1:]
    is_replaced = typed[1:] == meant[1:]
    is_swapped = typed == meant[1:2] + meant[:1] + meant[2:]
    return is_added or is_dropped or is_replaced or is_swapped
