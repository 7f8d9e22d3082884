"""A prompt and its answer so far, as the scheduler sees them."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import numpy as np

Work = TypeVar("Work")


class SequenceState(Generic[Work]):
    """The first `len(cells)` of its tokens are in the KV cache."""

    def __init__(self, prompt: Iterable[int], max_tokens: int, work: Work) -> None:
        self.tokens = list(prompt)
        self.prompt = np.array(self.tokens)
        self.max_tokens = max_tokens
        self.work = work
        self.seq_id = 0
        self.cells: list[int] = []
        self.shared = 0  # How many of those it has in common with another, and so may not free.

    @property
    def generated(self) -> int:
        return len(self.tokens) - len(self.prompt)

    @property
    def pending(self) -> int:
        return len(self.tokens) - len(self.cells)

    def common_prefix(self, other: "SequenceState[Any]") -> int:
        length = min(len(self.prompt), len(other.prompt))
        differs = self.prompt[:length] != other.prompt[:length]
        return int(differs.argmax()) if differs.any() else length
