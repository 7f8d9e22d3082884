"""Judge: cases in, results out. The one place that joins the protocol and the engine."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Self

from stepeval_local import defaults
from stepeval_local.engine.batcher import Setup
from stepeval_local.engine.machine import choose_gpus, default_threads, plan_for
from stepeval_local.engine.preamble import Preamble
from stepeval_local.engine.request import Request
from stepeval_local.engine.worker import Worker
from stepeval_local.errors import InputError, StepEvalError
from stepeval_local.models import cache
from stepeval_local.models.locate import locate
from stepeval_local.native.library import build_description
from stepeval_local.native.model import Model
from stepeval_local.outcome import Outcomes
from stepeval_local.protocol.answer import verdict_offset
from stepeval_local.protocol.case import AnyCase, BadCase, by_goal, checked, size_problem
from stepeval_local.protocol.encoding import Encoder
from stepeval_local.protocol.grammar import grammar_for
from stepeval_local.result import Result, in_order

_READ_AHEAD = 256


class Judge:
    """A loaded model. Calls from any number of threads and coroutines share its batches.

    The arguments are the options of `stepeval-local judge`. `memory` is in GiB.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        quant: str | None = None,
        prompt: str | os.PathLike[str] | None = None,
        max_tokens: int = defaults.MAX_TOKENS,
        device: str = "auto",
        threads: int | None = None,
        memory: float | None = None,
    ) -> None:
        _check_options(quant, max_tokens, device, threads, memory)
        choose_gpus(device)  # A missing device is refused before a long download.
        self.model_file = file = locate(model, quant, prompt)
        self.plan, gpus = plan_for(file.shape, device, memory)
        self.info = file.judge_info(max_tokens, self.plan.device)
        self._outcomes = Outcomes(self.info, file.shape.context, self.plan)
        self._jobs: set[Future[Any]] = set()

        weights = Model(file.path, gpus, self.plan.gpu_layers)
        self._encoder = Encoder(file.required_prompt, file.chat, file.token_rules, weights.tokenize)
        stat = file.path.stat()
        key = file.fingerprint, stat.st_mtime_ns, self.plan.gpu_layers, build_description()
        preamble = Preamble(self._encoder.preamble(), cache.prompt_states(), ascii(key))
        threads = threads or default_threads()
        self._worker = Worker(
            Setup(weights, self.plan, threads, file.shape.context, file.end_tokens, preamble)
        )
        self._worker.ended.add_done_callback(partial(_fail_all, self._jobs))
        self._close = weakref.finalize(self, self._worker.close)

    def evaluate(self, case: AnyCase) -> Result:
        """Judge one case. A case that cannot be judged gives a result with an `error`."""
        future = self.submit(case)
        try:
            return future.result()
        finally:
            future.cancel()

    async def evaluate_async(self, case: AnyCase) -> Result:
        import asyncio  # Slow to import, and already loaded wherever this is awaited.

        return await asyncio.wrap_future(self.submit(case))

    def evaluate_many(self, cases: Iterable[AnyCase]) -> Generator[Result, None, None]:
        """Yield results in input order. An iterator is read only a few batches ahead."""
        if isinstance(cases, Sequence):
            with closing(self.evaluate_unordered(cases)) as results:
                yield from in_order(results)
            return
        ahead: deque[Future[Result]] = deque()
        try:
            for case in cases:
                ahead.append(self.submit(case))
                while ahead and (ahead[0].done() or len(ahead) >= _READ_AHEAD):
                    yield ahead[0].result()
                    ahead.popleft()
            while ahead:
                yield ahead[0].result()
                ahead.popleft()
        finally:
            for future in ahead:
                future.cancel()

    def evaluate_unordered(
        self, cases: Sequence[AnyCase]
    ) -> Generator[tuple[int, Result], None, None]:
        """Yield each case's index and result as soon as it is judged."""
        finished: SimpleQueue[tuple[int, Result] | None] = SimpleQueue()
        job = self._start(
            by_goal([*map(checked, cases)]), lambda _, index, result: finished.put((index, result))
        )
        job.add_done_callback(lambda _: finished.put(None))
        try:
            for _ in range(len(cases)):
                yield finished.get() or job.result()
        finally:
            job.cancel()

    def submit(self, case: AnyCase) -> Future[Result]:
        """Start on one case and return at once. Cancelling the future stops the work."""

        def deliver(job: Future[Result], _: int, result: Result) -> None:
            with suppress(InvalidStateError):
                job.set_result(result)

        return self._start([(0, checked(case))], deliver)

    def close(self) -> None:
        """Stop all work and give the memory back."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(
        self,
        cases: Iterable[tuple[int, AnyCase]],
        deliver: Callable[[Future[Any], int, Result], None],
    ) -> Future[Any]:
        job: Future[Any] = Future()

        def requests() -> Iterator[Request]:
            for index, case in cases:
                if job.done():
                    return
                if request := self._request(case, partial(deliver, job, index), job.done):
                    yield request

        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        self._worker.submit(requests())
        if self._worker.ended.done():
            _fail_all(self._jobs, self._worker.ended)
        return job

    def _request(
        self, case: AnyCase, deliver: Callable[[Result], None], is_abandoned: Callable[[], bool]
    ) -> Request | None:
        """The engine's request for a case, or None once an error has been delivered instead."""
        if isinstance(case, BadCase):
            deliver(self._outcomes.error(case, "input", case.problem))
        elif problem := size_problem(case):
            deliver(self._outcomes.error(case, "too_long", problem))
        else:
            try:
                prompt = self._encoder.encode(case)
            except ValueError as error:
                deliver(
                    self._outcomes.error(case, "runtime", f"The model cannot be asked: {error}.")
                )
                return None
            return Request(
                prompt=prompt,
                grammar=grammar_for(len(case.reference_steps), len(case.candidate_steps)),
                max_tokens=self.info.max_tokens,
                may_override_end=lambda text: verdict_offset(text) is not None,
                deliver=lambda done: deliver(self._outcomes.of(case, len(prompt), done)),
                is_abandoned=is_abandoned,
            )
        return None


def _fail_all(jobs: set[Future[Any]], ended: Future[None]) -> None:
    for job in list(jobs):
        with suppress(InvalidStateError):
            job.set_exception(ended.exception() or StepEvalError("The judge is closed."))


def _check_options(
    quant: str | None, max_tokens: int, device: str, threads: int | None, memory: float | None
) -> None:
    if quant is not None and quant.lower() not in defaults.QUANTS:
        raise InputError(f"quant must be one of {', '.join(defaults.QUANTS)}, not {quant!r}.")
    if device not in defaults.DEVICES:
        raise InputError(f"device must be one of {', '.join(defaults.DEVICES)}, not {device!r}.")
    limits = {
        "max_tokens": (max_tokens, 2**31),
        "threads": (threads, 512),
        "memory": (memory, 2**20),
    }
    for name, (value, most) in limits.items():
        if value is not None and not 0 < value <= most:
            raise InputError(f"{name} must be above 0 and at most {most:,}, not {value}.")
