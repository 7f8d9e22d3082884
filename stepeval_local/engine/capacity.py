"""Chooses the size of the context. A GPU allocates its whole cache, so that is sized to the job."""

from collections.abc import Sequence

from stepeval_local.engine.kv_cache import AnySequence
from stepeval_local.engine.lengths import TYPICAL_ANSWER
from stepeval_local.engine.memory import CELL_BLOCK, Plan
from stepeval_local.native.context import Capacity

# Outgrowing a context means computing its cells again, which can double a lone case's time.
_LONG_ANSWER = 1024


class Sizing:
    def __init__(self, plan: Plan, prefix: int) -> None:
        self._prefix, self._grows = prefix, plan.device != "cpu"
        self._most = Capacity(plan.max_cells, plan.max_sequences, plan.batch_tokens)
        self._planned_cells = plan.max_cells

    def fitting(self, jobs: Sequence[AnySequence], present: Capacity | None) -> Capacity:
        """Return the capacity for these jobs. Keep `present` unless a larger one is worth it."""
        least, most = self._least_cells(jobs), self._most
        sequences, cells = most.sequences, most.cells
        if self._grows:
            sequences = min(len(jobs), sequences)
            answers = (min(job.max_tokens, TYPICAL_ANSWER) for job in jobs[1:sequences])
            likely = sum(job.own_tokens for job in jobs[:sequences]) + sum(answers)
            cells = min(self._prefix + likely + min(jobs[0].max_tokens, _LONG_ANSWER), cells)
        if present:
            if sequences <= present.sequences and max(least, cells * 3 // 4) <= present.cells:
                return present
            if sequences > present.sequences:
                sequences = max(sequences, 2 * present.sequences)
            else:
                sequences = present.sequences
            cells = max(cells, 2 * present.cells)
        elif sequences == most.sequences:
            cells += cells // 2  # A long job's later cases may be longer than its first.
        cells = max(least, min(self._whole_blocks(cells), most.cells))
        return Capacity(cells, min(sequences, most.sequences), min(most.batch_tokens, cells))

    def shrink(self, failed: Capacity, jobs: Sequence[AnySequence]) -> bool:
        """Lower the limits after a failed allocation. False means the longest job cannot run."""
        has_fewest_cells = failed.cells <= self._least_cells(jobs)
        if has_fewest_cells and failed.sequences == 1:
            return False
        self._most = Capacity(
            cells=failed.cells // 2 // CELL_BLOCK * CELL_BLOCK,
            sequences=max(1, failed.sequences // 2 if has_fewest_cells else failed.sequences),
            batch_tokens=min(failed.batch_tokens, CELL_BLOCK),
        )
        return True

    def _least_cells(self, jobs: Sequence[AnySequence]) -> int:
        return self._whole_blocks(self._prefix + max(job.own_tokens for job in jobs))

    def _whole_blocks(self, cells: int) -> int:
        return min(cells + -cells % CELL_BLOCK, self._planned_cells)
