"""Who runs next, in a fixed pool of KV cells. It makes no native call and reads no clock."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

# What is assumed of an answer's length until some have finished.
TYPICAL_ANSWER = 256
_MIN_HEADROOM = 16

Work = TypeVar("Work")


class Pool(Protocol):
    """The real cells, which the scheduler keeps in step with its own count of them."""

    def share(self, source: int, target: int, length: int) -> None: ...
    def release(self, slot: int) -> None: ...


class Sequence(Generic[Work]):
    """A prompt and the tokens written after it. The first `len(cells)` are in the pool."""

    def __init__(self, prompt: Iterable[int], max_tokens: int, work: Work) -> None:
        self.tokens = list(prompt)
        self.prompt = np.array(self.tokens)
        self.max_tokens = max_tokens
        self.work = work
        self.slot = 0
        self.cells: list[int] = []
        self.shared = 0  # How many of those it has lent or borrowed, and so may not free.

    @property
    def written(self) -> int:
        return len(self.tokens) - len(self.prompt)

    @property
    def pending(self) -> int:
        return len(self.tokens) - len(self.cells)

    def common_prefix(self, other: "Sequence[Work]") -> int:
        length = min(len(self.prompt), len(other.prompt))
        differs = self.prompt[:length] != other.prompt[:length]
        return int(differs.argmax()) if differs.any() else length


Span = tuple[Sequence[Work], range]  # A sequence, and the positions of it that a batch runs.


class Scheduler(Generic[Work]):
    """A batch is part of one prompt, or one token of every running sequence.

    Those are the two shapes in which llama.cpp attends to each sequence's own cells only.
    No sequence may hold more tokens than the pool has cells.
    """

    def __init__(
        self, pool: Pool, cells: int, max_sequences: int, batch_rows: int, tile: int = 1
    ) -> None:
        """A step costs as much for the first row of a `tile` as for all of it."""
        self.waiting: deque[Sequence[Work]] = deque()
        self.running: list[Sequence[Work]] = []
        self._pool = pool
        self._max_sequences = max_sequences
        self._batch_rows = batch_rows
        self._tile = tile
        self._holders = np.zeros(cells, np.int16)
        self._free_cells = list(range(cells))
        self._free_slots = list(range(max_sequences, -1, -1))
        # The last sequence to finish stays while nothing runs, for the next one to share.
        self._parked: Sequence[Any] | None = None
        self._answer_lengths = deque([TYPICAL_ANSWER], maxlen=64)

    def park(self, tokens: Iterable[int]) -> None:
        """Begin with tokens that the caller has already put in slot 0."""
        self._parked = Sequence(tokens, 0, None)
        self._free_slots.remove(0)
        self._extend(self._parked, self._parked.pending)

    def next_batch(self) -> list[Span[Work]]:
        if not self.running or self.running[-1].pending == 1:
            self._admit()
        youngest = self.running[-1]
        if youngest.pending > 1:
            return [self._extend(youngest, self._first_part(youngest.pending))]
        while len(self._free_cells) < len(self.running):
            self._put_back(self.running.pop())
        return [self._extend(sequence, 1) for sequence in self.running]

    def remove(self, sequence: Sequence[Work]) -> None:
        if sequence not in self.running:
            self.waiting.remove(sequence)
            return
        self.running.remove(sequence)
        self._answer_lengths.append(sequence.written)
        if self.running:
            self._release(sequence)
        else:
            self._parked = sequence

    def _first_part(self, tokens: int) -> int:
        """Even parts of whole tiles, so that the last is not too short for the tiled kernels."""
        parts = math.ceil(tokens / self._batch_rows)
        tiles = math.ceil(tokens / parts / self._tile)
        return min(tiles * self._tile, tokens, self._batch_rows)

    def _admit(self) -> None:
        if not self.waiting or len(self.running) == self._max_sequences:
            return
        sequence = self.waiting[0]
        donors = [self._parked] if self._parked else self.running
        shares = [min(sequence.common_prefix(donor), len(donor.cells)) for donor in donors]
        # The last token always runs, since its logits are needed.
        shared = min(max(shares, default=0), len(sequence.tokens) - 1)
        needed = len(sequence.tokens) - shared
        if self.running and not self._has_room(needed):
            return
        sequence.slot, sequence.shared = self._free_slots.pop(), shared
        if shared:
            donor = donors[shares.index(max(shares))]
            self._pool.share(donor.slot, sequence.slot, shared)
            sequence.cells, donor.shared = donor.cells[:shared], max(donor.shared, shared)
            self._holders[sequence.cells] += 1
        if self._parked:
            self._release(self._parked)
            self._parked = None
        self.running.append(self.waiting.popleft())

    def _has_room(self, needed: int) -> bool:
        """Whether the next in line fits, with as many more as its tile needs to be worth having."""
        full_tiles, in_tile = divmod(len(self.running), self._tile)
        lacking = self._tile * 3 // 4 - in_tile if full_tiles else 1
        free_slots = self._max_sequences - len(self.running)
        joining = list(islice(self.waiting, max(1, min(lacking, free_slots))))
        needed += sum(len(b.tokens) - b.common_prefix(a) for a, b in pairwise(joining))
        return self._will_last(len(self._free_cells) - needed, len(self.running) + len(joining))

    def _will_last(self, free_cells: int, writers: int) -> bool:
        """Whether the cells suffice until each running sequence is likely to give its own back."""
        typical = sum(self._answer_lengths) // len(self._answer_lengths)
        ends = sorted(
            (min(typical, each.max_tokens) - each.written, len(each.tokens) - each.shared)
            for each in self.running
        )
        for steps, own_cells in ends:
            if max(steps, _MIN_HEADROOM) * writers > free_cells:
                return False
            free_cells, writers = free_cells + own_cells, writers - 1
        return True

    def _extend(self, sequence: Sequence[Work], count: int) -> Span[Work]:
        start = len(sequence.cells)
        for _ in range(count):
            sequence.cells.append(self._free_cells.pop())
            self._holders[sequence.cells[-1]] = 1
        return sequence, range(start, start + count)

    def _put_back(self, sequence: Sequence[Work]) -> None:
        """It keeps the tokens that it wrote, and is first in line. So the oldest always ends."""
        self._release(sequence)
        self.waiting.appendleft(sequence)

    def _release(self, sequence: Sequence[Work]) -> None:
        cells = np.array(sequence.cells, np.intp)
        self._holders[cells] -= 1
        self._free_cells += cells[self._holders[cells] == 0].tolist()
        self._pool.release(sequence.slot)
        self._free_slots.append(sequence.slot)
        sequence.cells = []
