"""A prompt and its answer so far, as the scheduler sees them."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

Work = TypeVar("Work")


class SequenceState(Generic[Work]):
    def __init__(
        self, prompt: Sequence[int], max_tokens: int, work: Work, prefix: ArrayLike = ()
    ) -> None:
        self.tokens = list(prompt)
        self.prompt = np.array(self.tokens)
        self.max_tokens = max_tokens
        self.work = work
        self.in_prefix = self.common_with(prefix)  # Tokens whose cells are the shared prefix's.
        self.seq_id = 0
        self.computed = 0  # Tokens that are in the KV cache.
        self.reserved = 0  # Cells that are reserved for it, beside the prefix.

    @property
    def generated(self) -> int:
        return len(self.tokens) - len(self.prompt)

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.computed

    @property
    def own_tokens(self) -> int:
        return len(self.tokens) - self.in_prefix

    def common_with(self, tokens: ArrayLike) -> int:
        """Count the leading tokens shared with `tokens`, except the prompt's last."""
        # The last token must always be computed, because its logits are needed.
        other = np.asarray(tokens)[: len(self.prompt) - 1]
        differs = self.prompt[: len(other)] != other
        return int(differs.argmax()) if differs.any() else len(other)
