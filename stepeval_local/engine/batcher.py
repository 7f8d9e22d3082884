"""The answers being written, and a KV pool that grows to fit them. One thread uses it."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stepeval_local.engine.memory import CELL_BLOCK, Plan
from stepeval_local.engine.prefix_cache import PrefixCache
from stepeval_local.engine.request import Completion, FinishReason, Request
from stepeval_local.engine.sampler import Sampler
from stepeval_local.engine.scheduler import TYPICAL_ANSWER, Scheduler
from stepeval_local.engine.sequence import SequenceState
from stepeval_local.native.context import BatchToken, Context, StopFlag
from stepeval_local.native.model import Model

# Outgrowing a pool means computing its cells again, which can double a lone case's time.
_LONG_ANSWER = 1024

Answer = SequenceState[Sampler]


@dataclass(frozen=True)
class Setup:
    model: Model
    plan: Plan
    threads: int
    context_length: int
    end_tokens: frozenset[int]
    prefix: PrefixCache


@dataclass(frozen=True)
class _Pool:
    cells: int
    sequences: int
    context: Context
    scheduler: Scheduler[Sampler]


class Batcher:
    def __init__(self, setup: Setup, stop: StopFlag) -> None:
        self.answers: list[Answer] = []  # Oldest first.
        self._setup = setup
        self._stop = stop
        self._pool: _Pool | None = None
        self._has_new_answers = False

    def add(self, request: Request) -> None:
        if reason := self._lacks_room(len(request.prompt)):
            request.deliver(Completion(reason))
            return
        sampler = Sampler(request, self._setup.model, self._setup.end_tokens)
        answer = SequenceState(request.prompt, request.max_tokens, sampler)
        self.answers.append(answer)
        self._has_new_answers = True
        if self._pool:
            self._pool.scheduler.waiting.append(answer)

    def step(self) -> None:
        """Run one batch. A failure ends the answers that were in it, and no others."""
        for answer in [each for each in self.answers if each.work.request.is_abandoned()]:
            self._end(answer, FinishReason.ERROR)
        if not self.answers:
            return
        at_risk = list(self.answers)
        try:
            pool = self._fitting_pool()
            spans = pool.scheduler.next_batch()
            at_risk = [answer for answer, _ in spans]
            rows = [
                BatchToken(answer.seq_id, at, answer.tokens[at], at == len(answer.tokens) - 1)
                for answer, positions in spans
                for at in positions
            ]
            logits = pool.context.run(rows)
        except (RuntimeError, MemoryError) as error:
            self._close_pool()  # Its cells may no longer be what the scheduler thinks.
            for answer in at_risk:
                self._end(answer, FinishReason.ERROR, str(error))
            return
        ready = [answer for answer in at_risk if not answer.pending]
        for answer, row in zip(ready, logits, strict=True):
            self._sample(answer, row)

    def close(self) -> None:
        self._close_pool()
        for answer in self.answers:
            answer.work.close(FinishReason.ERROR)
        self.answers.clear()

    def _sample(self, answer: Answer, logits: NDArray[np.float32]) -> None:
        try:
            token = answer.work.sample(logits)
        except ArithmeticError as error:
            self._end(answer, FinishReason.ERROR, str(error))
            return
        if isinstance(token, FinishReason):
            self._end(answer, token)
            return
        answer.tokens.append(token)
        if reason := self._lacks_room(len(answer.tokens)):
            self._end(answer, reason)
        elif answer.generated == answer.max_tokens:
            self._end(answer, FinishReason.LENGTH)

    def _lacks_room(self, tokens: int) -> FinishReason | None:
        if tokens >= self._setup.context_length:
            return FinishReason.CONTEXT_FULL
        return FinishReason.OUT_OF_MEMORY if tokens > self._setup.plan.max_cells else None

    def _end(self, answer: Answer, reason: FinishReason, detail: str = "") -> None:
        self.answers.remove(answer)
        if self._pool:
            self._pool.scheduler.remove(answer)
        answer.work.request.deliver(answer.work.close(reason, detail))

    def _fitting_pool(self) -> _Pool:
        """A pool cannot grow in place, so a larger one starts over from the tokens written."""
        plan, pool = self._setup.plan, self._pool
        longest = max(len(answer.tokens) for answer in self.answers)
        if pool and longest <= pool.cells and not self._has_new_answers:
            return pool
        self._has_new_answers = False
        sequences = min(len(self.answers), plan.max_sequences)
        cells = min(max(longest, _likely_cells(self.answers[:sequences])), plan.max_cells)
        if pool:
            has_slots = sequences <= pool.sequences
            # Starting over has a price, so a pool that is a little tight stays.
            if has_slots and max(longest, cells * 3 // 4) <= pool.cells:
                return pool
            more = min(max(sequences, 2 * pool.sequences), plan.max_sequences)
            sequences = pool.sequences if has_slots else more
            cells = max(cells, 2 * pool.cells)
        elif sequences == plan.max_sequences:
            cells += cells // 2  # A long job's later cases may be longer than its first.
        self._close_pool()
        cells = min(math.ceil(cells / CELL_BLOCK) * CELL_BLOCK, plan.max_cells)
        return self._open_pool(cells, sequences)

    def _open_pool(self, cells: int, sequences: int) -> _Pool:
        setup = self._setup
        rows = min(setup.plan.batch_rows, cells)
        context = Context(
            setup.model,
            cells=cells,
            slots=sequences + 1,
            batch_rows=rows,
            threads=setup.threads,
            on_cpu=setup.plan.device == "cpu",
            flash=setup.plan.wants_flash(cells, sequences),
            stop=self._stop,
        )
        scheduler: Scheduler[Sampler] = Scheduler(context, cells, sequences, rows, setup.plan.tile)
        self._pool = pool = _Pool(cells, sequences, context, scheduler)
        if 0 < len(setup.prefix.tokens) <= cells:
            setup.prefix.restore(context)
            pool.scheduler.park(setup.prefix.tokens)
        pool.scheduler.waiting.extend(self.answers)
        return pool

    def _close_pool(self) -> None:
        if self._pool:
            self._pool.context.close()
            self._pool = None
        for answer in self.answers:
            answer.cells = []


def _likely_cells(answers: list[Answer]) -> int:
    """What running these together would take, if each shares what it can with the one before."""
    shared = sum(answer.common_prefix(before) for before, answer in pairwise(answers))
    lengths = (len(answer.tokens) + min(answer.max_tokens, TYPICAL_ANSWER) for answer in answers)
    one_long_answer = max(0, min(answers[0].max_tokens, _LONG_ANSWER) - TYPICAL_ANSWER)
    return sum(lengths) - shared + one_long_answer
