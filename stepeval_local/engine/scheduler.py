"""Who runs next, in a KV cache of a fixed size. It makes no native call and reads no clock."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any, Generic

from stepeval_local.engine.kv_cache import KVCache, Memory
from stepeval_local.engine.sequence import SequenceState, Work

# What is assumed of an answer's length until some have finished.
TYPICAL_ANSWER = 256
_MIN_HEADROOM = 16

Span = tuple[SequenceState[Work], range]  # A sequence, and the positions of it that a batch runs.


class Scheduler(Generic[Work]):
    """A batch is the prefill of part of one prompt, or a decode step of every running sequence.

    Those are the two shapes in which llama.cpp attends to each sequence's own cells only.
    No sequence may hold more tokens than the pool has cells.
    """

    def __init__(
        self, memory: Memory, cells: int, max_sequences: int, batch_rows: int, tile: int = 1
    ) -> None:
        """A step costs as much for the first row of a `tile` as for all of it."""
        self.waiting: deque[SequenceState[Work]] = deque()
        self.running: list[SequenceState[Work]] = []
        self._cache = KVCache(memory, cells, max_sequences + 1)
        self._max_sequences = max_sequences
        self._batch_rows = batch_rows
        self._tile = tile
        # The last sequence to finish stays while nothing runs, for the next one to share.
        self._parked: SequenceState[Any] | None = None
        self._answer_lengths = deque([TYPICAL_ANSWER], maxlen=64)

    def park(self, tokens: Iterable[int]) -> None:
        """Begin with tokens that the caller has already put in sequence 0."""
        self._parked = SequenceState(tokens, 0, None)
        self._cache.add(self._parked)
        self._extend(self._parked, self._parked.pending)

    def next_batch(self) -> list[Span[Work]]:
        if not self.running or self.running[-1].pending == 1:
            self._admit()
        youngest = self.running[-1]
        if youngest.pending > 1:
            return [self._extend(youngest, self._first_part(youngest.pending))]
        while self._cache.free_cells < len(self.running):
            self._preempt(self.running.pop())
        return [self._extend(sequence, 1) for sequence in self.running]

    def remove(self, sequence: SequenceState[Work]) -> None:
        if sequence not in self.running:
            self.waiting.remove(sequence)
            return
        self.running.remove(sequence)
        self._answer_lengths.append(sequence.generated)
        if self.running:
            self._cache.free(sequence)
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
        self._cache.add(sequence, donors[shares.index(max(shares))] if shared else None, shared)
        if self._parked:
            self._cache.free(self._parked)
            self._parked = None
        self.running.append(self.waiting.popleft())

    def _has_room(self, needed: int) -> bool:
        """Whether the next in line fits, with as many more as its tile needs to be worth having."""
        full_tiles, in_tile = divmod(len(self.running), self._tile)
        lacking = self._tile * 3 // 4 - in_tile if full_tiles else 1
        free_slots = self._max_sequences - len(self.running)
        joining = list(islice(self.waiting, max(1, min(lacking, free_slots))))
        needed += sum(len(b.tokens) - b.common_prefix(a) for a, b in pairwise(joining))
        return self._will_last(self._cache.free_cells - needed, len(self.running) + len(joining))

    def _will_last(self, free_cells: int, writers: int) -> bool:
        """Whether the cells suffice until each running sequence is likely to give its own back."""
        typical = sum(self._answer_lengths) // len(self._answer_lengths)
        ends = sorted(
            (min(typical, each.max_tokens) - each.generated, len(each.tokens) - each.shared)
            for each in self.running
        )
        for steps, own_cells in ends:
            if max(steps, _MIN_HEADROOM) * writers > free_cells:
                return False
            free_cells, writers = free_cells + own_cells, writers - 1
        return True

    def _extend(self, sequence: SequenceState[Work], count: int) -> Span[Work]:
        return sequence, self._cache.allocate(sequence, count)

    def _preempt(self, sequence: SequenceState[Work]) -> None:
        """It keeps its tokens, and is first in line. So the oldest always ends."""
        self._cache.free(sequence)
        self.waiting.appendleft(sequence)
