"""Counts each sequence's cells in the KV cache. A cell holds one token's keys and values.

The shared prefix is held once. Anything else that two sequences have in common is computed once,
but counted for each, because on a CPU it is copied.
"""

from typing import Any, Protocol

from stepeval_local.engine.sequence import SequenceState

AnySequence = SequenceState[Any]


class Memory(Protocol):
    """The storage behind the cache, which `KVCache` keeps in step with its counts."""

    block: int

    def open(self, seq_id: int, in_prefix: int) -> None: ...
    def reserve(self, seq_id: int, cells: int) -> None: ...
    def copy(self, source: int, target: int, positions: range) -> None: ...
    def release(self, seq_id: int) -> None: ...


class KVCache:
    def __init__(self, memory: Memory, cells: int, sequences: int) -> None:
        """`cells` and `sequences` do not count the prefix, which is sequence 0."""
        self.cells = self.free_cells = cells
        self.block, self.sequences = memory.block, sequences
        self._memory = memory
        # The extra id is for a finished sequence that is kept so that the next can reuse its cells.
        self._free_ids = list(range(sequences + 1, 0, -1))

    def lacking(self, sequence: AnySequence) -> int:
        """Return how many more cells the sequence must reserve to hold all of its tokens."""
        whole_blocks = sequence.own_tokens + -sequence.own_tokens % self.block
        return max(0, min(whole_blocks, self.cells) - sequence.reserved)

    def can_allocate(self, sequence: AnySequence) -> bool:
        return self.lacking(sequence) <= self.free_cells

    def allocate(self, sequence: AnySequence) -> None:
        sequence.seq_id, sequence.computed = self._free_ids.pop(), sequence.in_prefix
        self._memory.open(sequence.seq_id, sequence.in_prefix)
        self.extend(sequence)

    def extend(self, sequence: AnySequence) -> None:
        if more := self.lacking(sequence):
            self.free_cells -= more
            sequence.reserved += more
            self._memory.reserve(sequence.seq_id, sequence.reserved)

    def reuse(self, donor: AnySequence, sequence: AnySequence, tokens: int) -> None:
        """Give a new sequence its first `tokens` from one that has computed them."""
        self._memory.copy(donor.seq_id, sequence.seq_id, range(sequence.in_prefix, tokens))
        sequence.computed = tokens

    def free(self, sequence: AnySequence) -> None:
        self._memory.release(sequence.seq_id)
        self._free_ids.append(sequence.seq_id)
        self.free_cells += sequence.reserved
        sequence.computed = sequence.reserved = 0
