"""Predicts an answer's length from those of recent answers."""

from bisect import bisect_right
from collections import deque

TYPICAL_ANSWER = 256  # The length to assume until some answers have finished.
_LEAST_REMAINING = 16


class AnswerLengths:
    def __init__(self) -> None:
        self._latest = deque([TYPICAL_ANSWER], maxlen=128)
        self._sorted = [TYPICAL_ANSWER]

    def add(self, tokens: int) -> None:
        self._latest.append(tokens)
        self._sorted = sorted(self._latest)

    def remaining(self, generated: int, max_tokens: int) -> int:
        """Estimate an answer's remaining tokens, from the median of answers that were longer."""
        shorter = bisect_right(self._sorted, generated)
        longer = self._sorted[(shorter + len(self._sorted)) // 2 :][:1]
        return min(max([*longer, generated + _LEAST_REMAINING]), max_tokens) - generated
