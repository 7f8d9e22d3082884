"""Which cells of the KV cache each sequence holds. A cell is one token's keys and values."""

from typing import Any, Protocol

import numpy as np

from stepeval_local.engine.sequence import SequenceState


class Memory(Protocol):
    """llama.cpp's cache, which is kept in step with this account of it."""

    def share(self, source: int, target: int, length: int) -> None: ...
    def release(self, seq_id: int) -> None: ...


class KVCache:
    def __init__(self, memory: Memory, cells: int, sequences: int) -> None:
        self._memory = memory
        self._ref_counts = np.zeros(cells, np.int16)
        self._free_cells = list(range(cells))
        self._free_ids = list(reversed(range(sequences)))

    @property
    def free_cells(self) -> int:
        return len(self._free_cells)

    def add(
        self, sequence: SequenceState[Any], donor: SequenceState[Any] | None = None, shared: int = 0
    ) -> None:
        """Give a sequence an id, and the first `shared` cells of `donor`."""
        sequence.seq_id, sequence.shared = self._free_ids.pop(), shared
        if donor and shared:
            self._memory.share(donor.seq_id, sequence.seq_id, shared)
            sequence.cells, donor.shared = donor.cells[:shared], max(donor.shared, shared)
            self._ref_counts[sequence.cells] += 1

    def allocate(self, sequence: SequenceState[Any], count: int) -> range:
        """Room for a sequence's next tokens. Return their positions."""
        start = len(sequence.cells)
        sequence.cells += [self._free_cells.pop() for _ in range(count)]
        self._ref_counts[sequence.cells[start:]] = 1
        return range(start, start + count)

    def free(self, sequence: SequenceState[Any]) -> None:
        cells = np.array(sequence.cells, np.intp)
        self._ref_counts[cells] -= 1
        self._free_cells += cells[self._ref_counts[cells] == 0].tolist()
        self._memory.release(sequence.seq_id)
        self._free_ids.append(sequence.seq_id)
        sequence.cells = []
