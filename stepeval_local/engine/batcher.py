"""Generates the answers, one batch at a time. Only the engine's thread may drive it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepeval_local.engine.capacity import Sizing
from stepeval_local.engine.drafts import MOST_DRAFTED, draft_for
from stepeval_local.engine.kv_cache import KVCache
from stepeval_local.engine.lengths import AnswerLengths
from stepeval_local.engine.memory import Plan
from stepeval_local.engine.prefix_cache import PrefixCache
from stepeval_local.engine.request import Activity, FinishReason, Request
from stepeval_local.engine.sampler import Sampler
from stepeval_local.engine.scheduler import Scheduler
from stepeval_local.engine.sequence import SequenceState
from stepeval_local.model_format.shape import ModelShape
from stepeval_local.native.context import Capacity, Context, Span, StopFlag
from stepeval_local.native.model import Model

_CPU_TILE = 16  # ggml's quantized products work on this many tokens at a time, full or not.
_DECODE_COST = 2  # A generated token takes about as long as this many of a prompt.

Answer = SequenceState[Sampler]


@dataclass(frozen=True)
class Setup:
    model: Model
    shape: ModelShape
    plan: Plan
    threads: int
    end_tokens: frozenset[int]
    prefix: PrefixCache


class _Open(NamedTuple):
    context: Context
    scheduler: Scheduler[Sampler]


class Batcher:
    def __init__(self, setup: Setup, stop: StopFlag) -> None:
        self.answers: list[Answer] = []  # Oldest first.
        self._setup, self._stop = setup, stop
        self._prefix = np.array(setup.prefix.tokens)
        self._sizing = Sizing(setup.plan, len(self._prefix))
        self._lengths = AnswerLengths()
        self._open: _Open | None = None

    def add(self, request: Request) -> None:
        sampler = Sampler(request, self._setup.model, self._setup.end_tokens)
        answer = SequenceState(request.prompt, request.max_tokens, sampler, self._prefix)
        if reason := self._lacks_room(answer):
            request.deliver(sampler.close(reason))
            return
        self.answers.append(answer)
        if self._open:
            self._open.scheduler.waiting.append(answer)

    def step(self) -> None:
        """Run one batch. A failure ends the answers that were in it, and no others."""
        for answer in [each for each in self.answers if each.work.request.is_abandoned()]:
            self._end(answer, FinishReason.ERROR)
        if not self.answers:
            return
        at_risk = list(self.answers)
        capacity = self._sizing.fitting(self.answers, self._open and self._open.context.capacity)
        try:
            context, scheduler = self._opened(capacity)
            with self._drafting(capacity) as draft:
                batch = scheduler.next_batch()
                spans = [_span(*each, draft) for each in batch]
                at_risk = [answer for answer, _ in batch]
            for answer in at_risk:
                if not answer.generated:
                    answer.work.request.on_start()
            logits = context.run(spans)
        except MemoryError as error:
            self._close_context()
            if not self._sizing.shrink(capacity, self.answers):
                longest = max(self.answers, key=lambda answer: answer.own_tokens)
                self._end(longest, FinishReason.ERROR, str(error) or "memory ran out")
        except RuntimeError as error:
            self._close_context()  # Its KV cache may no longer match the scheduler's records.
            for answer in at_risk:
                self._end(answer, FinishReason.ERROR, str(error))
        else:
            if draft:
                self._verify(self.answers[0], draft, logits, context)
                return
            for answer, row in zip([a for a in at_risk if not a.pending], logits, strict=True):
                self._sample(answer, row)

    def activity(self) -> Activity:
        """Report the engine's progress. This is safe to call from any thread."""
        answers, under_way = list(self.answers), 0.0
        for each in answers:
            remaining = self._lengths.remaining(each.generated, each.max_tokens)
            done = max(0, each.computed - each.in_prefix) + (_DECODE_COST - 1) * each.generated
            total = done + min(each.pending, each.own_tokens) + _DECODE_COST * remaining
            under_way += done / total
        return Activity(
            self._setup.prefix.done, under_way, answers[0].work.text if answers else b""
        )

    def close(self) -> None:
        self._close_context()
        for answer in self.answers:
            answer.work.close(FinishReason.ERROR)
        self.answers.clear()

    @contextmanager
    def _drafting(self, capacity: Capacity) -> Iterator[list[int]]:
        """If only one answer is running, add a draft to its tokens while the batch is scheduled."""
        answer, draft = self.answers[0], []
        if len(self.answers) == 1 and answer.generated and answer.pending == 1:
            room = min(
                capacity.cells - len(self._prefix) - answer.own_tokens, capacity.batch_tokens - 1
            )
            draft = draft_for(answer.tokens)[:room]
        length = len(answer.tokens)
        answer.tokens += draft
        try:
            yield draft
        finally:
            del answer.tokens[length:]

    def _verify(
        self, answer: Answer, draft: list[int], logits: NDArray[np.float32], context: Context
    ) -> None:
        """Sample each position in turn, and stop at the first token that differs from the draft."""
        for row, drafted in zip(logits, [*draft, None], strict=True):
            answer.computed = len(answer.tokens)
            self._sample(answer, row)
            if not self.answers or answer.tokens[-1] != drafted:
                break
        context.kv.truncate(answer.seq_id, answer.computed)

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
        if reason := self._lacks_room(answer):
            self._end(answer, reason)
        elif answer.generated == answer.max_tokens:
            self._end(answer, FinishReason.LENGTH)

    def _lacks_room(self, answer: Answer) -> FinishReason | None:
        if len(answer.tokens) >= self._setup.shape.context:
            return FinishReason.CONTEXT_FULL
        fits = len(self._prefix) + answer.own_tokens <= self._setup.plan.max_cells
        return None if fits else FinishReason.OUT_OF_MEMORY

    def _end(self, answer: Answer, reason: FinishReason, detail: str = "") -> None:
        self.answers.remove(answer)
        if self._open:
            self._open.scheduler.remove(answer)
        if reason != FinishReason.ERROR:
            self._lengths.add(answer.generated)
        answer.work.request.deliver(answer.work.close(reason, detail))

    def _opened(self, capacity: Capacity) -> _Open:
        """Return a context of this capacity. A resized one must recompute its KV cache."""
        if self._open and self._open.context.capacity == capacity:
            return self._open
        self._close_context()
        setup, on_cpu = self._setup, self._setup.plan.device == "cpu"
        context = Context(
            setup.model,
            capacity,
            setup.threads,
            setup.shape if on_cpu else None,
            self._stop,
            MOST_DRAFTED + 1,
        )
        cache = KVCache(context.kv, capacity.cells - len(self._prefix), capacity.sequences)
        tile = _CPU_TILE if on_cpu else None
        self._open = _Open(context, Scheduler(cache, self._lengths, capacity.batch_tokens, tile))
        self._open.scheduler.waiting.extend(self.answers)
        setup.prefix.restore(context)
        return self._open

    def _close_context(self) -> None:
        if self._open:
            self._open.context.close()
            self._open = None
        for answer in self.answers:
            answer.computed = answer.reserved = 0


def _span(answer: Answer, positions: range, draft: list[int]) -> Span:
    tokens = answer.tokens[positions.start : positions.stop]
    return Span(answer.seq_id, positions.start, tokens, 0 if answer.pending else 1 + len(draft))
