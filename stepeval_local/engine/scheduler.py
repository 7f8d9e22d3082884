"""Chooses each batch for a fixed-size KV cache. It makes no native call and reads no clock."""

from collections import deque
from typing import Generic

from stepeval_local.engine.kv_cache import KVCache
from stepeval_local.engine.lengths import AnswerLengths
from stepeval_local.engine.sequence import SequenceState, Work

# A new sequence waits if a running one is about to compute this many tokens that it can reuse.
_WORTH_WAITING_FOR = 16

# A sequence, and the positions of it that a batch runs.
Scheduled = tuple[SequenceState[Work], range]


class Scheduler(Generic[Work]):
    """Admits, batches and preempts sequences. Each must fit in the cache by itself."""

    def __init__(
        self, cache: KVCache, lengths: AnswerLengths, batch_tokens: int, tile: int | None
    ) -> None:
        """With a `tile`, prefill is chunked and shares batches with decode, to fill whole tiles.

        Without, a batch is one prefill or one decode step: llama.cpp's attention is slow on a mix.
        """
        self.waiting: deque[SequenceState[Work]] = deque()
        self.running: list[SequenceState[Work]] = []
        self._cache, self._lengths = cache, lengths
        self._batch_tokens, self._tile = batch_tokens, tile
        # The last sequence to finish stays while nothing runs, for the next one to reuse.
        self._parked: SequenceState[Work] | None = None

    def next_batch(self) -> list[Scheduled[Work]]:
        self._extend_or_preempt()
        is_full = self._admit()
        decode = [each for each in self.running if each.pending == 1]
        prefill = [each for each in self.running if each.pending > 1]
        if not self._tile:
            decode, prefill = ([], prefill[:1]) if prefill else (decode, [])
        size = self._batch_tokens
        if self._tile and is_full and len(decode) >= self._tile:
            # A tile costs the same full or not. So while nothing more can be admitted, the youngest
            # prompt takes only the spare rows.
            urgent = len(decode) + sum(each.pending for each in prefill[:-1])
            size = min(size, urgent + -urgent % self._tile)
        batch = []
        for sequence in decode + prefill:
            if count := min(sequence.pending, size):
                batch.append((sequence, range(sequence.computed, sequence.computed + count)))
                sequence.computed, size = sequence.computed + count, size - count
        return batch

    def remove(self, sequence: SequenceState[Work]) -> None:
        if sequence not in self.running:
            self.waiting.remove(sequence)
            return
        self.running.remove(sequence)
        if self.running:
            self._cache.free(sequence)
        else:
            self._parked = sequence

    def _extend_or_preempt(self) -> None:
        """Reserve cells for new tokens, and preempt the youngest sequence if they run out.

        A preempted sequence keeps its tokens and is first in line, so the oldest always finishes.
        """
        for sequence in self.running:
            while sequence.reserved and self._cache.lacking(sequence) > self._cache.free_cells:
                self._cache.free(youngest := self.running.pop())
                self.waiting.appendleft(youngest)
            if sequence.reserved:
                self._cache.extend(sequence)

    def _admit(self) -> bool:
        """Start enough sequences for the next batch, plus one. Return whether room ran out."""
        while self.waiting and sum(each.pending for each in self.running[:-1]) < self._batch_tokens:
            sequence = self.waiting[0]
            if self._parked and not self._cache.can_allocate(sequence):
                self._unpark()
            if self.running and not self._has_room(sequence):
                return True
            donors = [self._parked] if self._parked else self.running
            common = {
                d: sequence.common_with(d.prompt)
                for d in donors
                if d.in_prefix == sequence.in_prefix
            }
            ready = {donor: min(tokens, donor.computed) for donor, tokens in common.items()}
            reused = max(ready.values(), default=0)
            if self.running and max(common.values(), default=0) >= reused + _WORTH_WAITING_FOR:
                break
            self._cache.allocate(sequence)
            if reused > sequence.in_prefix:
                self._cache.reuse(max(ready, key=ready.__getitem__), sequence, reused)
            self._unpark()
            self.running.append(self.waiting.popleft())
        return False

    def _unpark(self) -> None:
        if self._parked:
            self._cache.free(self._parked)
            self._parked = None

    def _has_room(self, newcomer: SequenceState[Work]) -> bool:
        """Whether the cells suffice now, and at each moment when a sequence is likely to finish."""
        if len(self.running) == self._cache.sequences or not self._cache.can_allocate(newcomer):
            return False
        spare = self._cache.block // 2
        ends = sorted(
            (self._lengths.remaining(each.generated, each.max_tokens), each.own_tokens + spare)
            for each in [*self.running, newcomer]
        )
        held = sum(cells for _, cells in ends)
        for finished, (steps, cells) in enumerate(ends):
            if held + steps * (len(ends) - finished) > self._cache.cells:
                return False
            held -= cells
        return True
