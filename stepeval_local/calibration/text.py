"""What a model is calibrated on: its prompt, the cases that ship with us, and its own answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

# How much a token's error counts. The answers hold the verdict, and the prefix is only read.
_PREFIX_WEIGHT, _CASE_WEIGHT, _ANSWER_WEIGHT = 0.25, 0.5, 1.0


@dataclass(frozen=True)
class Exchange:
    prompt: list[int]  # What follows the shared prefix.
    answer: list[int]


@dataclass(frozen=True)
class CalibrationText:
    """Its arrays have a row for each token: the prefix once, and then every exchange."""

    prefix: list[int]
    exchanges: list[Exchange]

    @cached_property
    def tokens(self) -> NDArray[np.intp]:
        own = (token for each in self.exchanges for token in each.prompt + each.answer)
        return np.array([*self.prefix, *own], np.intp)

    @cached_property
    def positions(self) -> NDArray[np.intp]:
        return np.concatenate(
            [shared + np.arange(len(rows)) for shared, rows in self.sequences()], dtype=np.intp
        )

    @cached_property
    def weights(self) -> NDArray[np.float32]:
        weights = [_PREFIX_WEIGHT] * len(self.prefix)
        for each in self.exchanges:
            weights += [_CASE_WEIGHT] * len(each.prompt) + [_ANSWER_WEIGHT] * len(each.answer)
        return np.array(weights, np.float32)

    def sequences(self) -> Iterator[tuple[int, range]]:
        """How many tokens of the prefix come before each sequence, and its own rows."""
        rows = range(len(self.prefix))
        if rows:
            yield 0, rows
        for each in self.exchanges:
            rows = range(rows.stop, rows.stop + len(each.prompt) + len(each.answer))
            yield len(self.prefix), rows
