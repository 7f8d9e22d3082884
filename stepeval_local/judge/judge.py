"""The public `Judge` class, which loads a model and judges cases with it."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from queue import Queue
from typing import Any, Protocol, Self

from stepeval_local._util import defaults
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.waiting import next_from, result_of
from stepeval_local.engine.gpus import choose_gpus
from stepeval_local.engine.request import Activity, Completion, Request
from stepeval_local.engine.worker import Worker
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.judge.outcome import Outcomes
from stepeval_local.models import cache
from stepeval_local.models.locate import locate
from stepeval_local.models.source import Conversion
from stepeval_local.protocol.case import AnyCase, BadCase, Case, by_goal, size_problem, snapshot
from stepeval_local.protocol.prompt import PromptChoice
from stepeval_local.records.result import Result, in_order
from stepeval_local.runtime.fit import Resources
from stepeval_local.runtime.runtime import Runtime

Job = Future[Any]  # One call's work. The engine drops it once the future is done or cancelled.
Jobs = dict[Job, "Judge"]  # The engine's thread holds this, so a pending job keeps its judge alive.


class Gate(Protocol):
    """Lets a caller stop a job early without losing the work under way.

    The engine's thread calls both methods with a case's index.
    """

    def start(self, index: int) -> None: ...

    def admits(self, index: int) -> bool:
        """Whether the case may run: always if it has started, and never again once refused."""


class Judge:
    """A loaded model that judges cases. Use it in a `with` block, or call `close()` when done.

    Calls from any number of threads and coroutines share its batches. A case that cannot be judged
    raises nothing: its result has an `error`. If the model cannot run, StepEvalError is raised.

    Args:
        model: A hub repository, a checkpoint folder, a GGUF file or a folder of them. A checkpoint
            is downloaded and converted on first use. The default is $STEPEVAL_MODEL, or StepEval.
        quant: "q4_k_m" (the default), "q8_0" or "bf16".
        calibration: Whether to use a calibrated Q4_K_M file, which takes longer to convert.
        prompt: A file, "generic" or "brief", to use in place of the model's own prompt.
        max_tokens: The most tokens that an answer may have. A longer one is an error.
        device: "auto", "cpu", "metal", "cuda" or "vulkan".
        threads: The number of CPU threads. The default is one for each performance core.
        memory: The most GiB to use, weights included. The default is 3/4 of the machine.
        held_bytes: How many bytes of `memory` to leave for the caller's own data.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        quant: str | None = None,
        calibration: bool = True,
        prompt: PromptChoice = None,
        max_tokens: int = defaults.MAX_TOKENS,
        device: str = "auto",
        threads: int | None = None,
        memory: float | None = None,
        held_bytes: int = 0,
    ) -> None:
        chosen = JudgeOptions(
            model, quant, calibration, prompt, max_tokens, device, threads, memory
        )
        choose_gpus(chosen.device)  # A missing device is refused before a long download.
        resources = Resources(chosen.device, chosen.threads, chosen.memory, held_bytes)
        check_fit = partial(resources.plan, max_tokens=chosen.max_tokens)
        conversion = Conversion(chosen.calibration, resources, check_fit)
        file = locate(model, chosen.quant, chosen.prompt, conversion)
        self._runtime = Runtime(file, resources, chosen.max_tokens, cache.prompt_states())
        self.info = file.judge_info(chosen.max_tokens, self._runtime.plan.device)
        self._outcomes = Outcomes(self.info, file.shape.context, self._runtime.plan)
        self._process = os.getpid()
        self._jobs: Jobs = {}
        self._worker = self._runtime.worker
        self._worker.ended.add_done_callback(partial(_fail_all, self._jobs))
        self._close = weakref.finalize(self, _shut_down, self._worker, self._jobs, self._process)

    def evaluate(self, case: AnyCase) -> Result:
        """Judge one case and return its result."""
        future = self.submit(case)
        try:
            return result_of(future)
        finally:
            future.cancel()

    async def evaluate_async(self, case: AnyCase) -> Result:
        """Judge one case without blocking the event loop."""
        import asyncio  # Slow to import, and already loaded wherever this is awaited.

        return await asyncio.wrap_future(self.submit(case))

    def evaluate_many(self, cases: Iterable[AnyCase]) -> Generator[Result, None, None]:
        """Judge the cases in batches, and yield their results in input order.

        An iterator is read at most 256 cases ahead. Closing the generator stops the work.
        """
        if isinstance(cases, Sequence) and all(isinstance(case, AnyCase) for case in cases):
            with closing(self.evaluate_unordered(cases)) as results:
                yield from in_order(results)
            return
        ahead: deque[Future[Result]] = deque()
        try:
            for future in self.submit_each(cases):
                ahead.append(future)
                while ahead and (ahead[0].done() or len(ahead) >= defaults.READ_AHEAD):
                    yield result_of(ahead[0])
                    ahead.popleft()
            while ahead:
                yield result_of(ahead[0])
                ahead.popleft()
        finally:
            for future in ahead:
                future.cancel()

    def evaluate_unordered(
        self, cases: Sequence[AnyCase], gate: Gate | None = None
    ) -> Generator[tuple[int, Result], None, None]:
        """Yield `(index, result)` as each case finishes. Skip any that `gate` does not admit."""
        job: Job = Future()
        finished: Queue[tuple[int, Result | None] | None] = Queue()
        job.add_done_callback(lambda _: finished.put(None))

        def deliver(index: int, result: Result | None) -> None:
            finished.put((index, None if gate and not gate.admits(index) else result))

        def requests(ordered: list[tuple[int, AnyCase]]) -> Iterator[Request]:
            for index, case in ordered:
                if job.done():
                    return
                if gate and not gate.admits(index):
                    deliver(index, None)
                    continue
                for request in self._requests(job, case, partial(deliver, index)):
                    yield _gated(request, gate, index) if gate else request

        try:
            self._start(job, requests(by_goal([*map(snapshot, cases)])))
            for _ in range(len(cases)):
                index, result = next_from(finished) or job.result()
                if result:
                    yield index, result
        finally:
            job.cancel()

    def submit(self, case: AnyCase) -> Future[Result]:
        """Start judging one case, and return a future. Cancelling it stops the work."""
        job: Job = Future()
        return self._start(job, self._requests(job, snapshot(case), partial(_settle, job)))

    def submit_each(self, cases: Iterable[AnyCase]) -> Iterator[Future[Result]]:
        """Submit each case and yield its future. If `cases` raises, yield a failed future."""
        try:
            yield from map(self.submit, cases)
        except Exception as error:
            failed: Future[Result] = Future()
            failed.set_exception(error)
            yield failed

    def trace(self, case: Case, start: Sequence[int] = ()) -> Future[tuple[list[int], Completion]]:
        """Generate one answer for inspection. The future gives the prompt's ids and a Completion.

        The completion's `trace` says how far each token's logit led the others. If `start` is
        given, those tokens are replayed as the answer, and nothing more is generated.
        """
        job: Job = Future()

        def requests() -> Iterator[Request]:
            prompt = self._runtime.encoder.encode(case)
            request = self._runtime.request(
                case, prompt, lambda done: _settle(job, (prompt, done)), job.done
            )
            yield replace(request, trace_from=start, max_tokens=len(start) or request.max_tokens)

        return self._start(job, requests())

    def activity(self) -> Activity:
        """Report what the engine is doing now, for a progress display."""
        return self._worker.activity()

    def __repr__(self) -> str:
        return f"<Judge: {self.info} on {self.info.device}>"

    def close(self) -> None:
        """Stop all work and free the model. Unfinished calls raise StepEvalError."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, job: Job, requests: Iterator[Request]) -> Job:
        if os.getpid() != self._process:
            raise StepEvalError(
                "A Judge cannot be used after a fork. Open one in the child process, or share "
                "this one between threads, which is faster."
            )
        self._jobs[job] = self
        job.add_done_callback(self._jobs.pop)
        self._worker.submit(requests)
        if self._worker.ended.done() or not self._close.alive:
            _fail_all(self._jobs, self._worker.ended)
        return job

    def _requests(
        self, job: Job, case: AnyCase, deliver: Callable[[Result], None]
    ) -> Iterator[Request]:
        """Yield the case's request, or deliver an error instead. Runs on the engine's thread."""
        if isinstance(case, BadCase):
            return deliver(Result.about(case, self.info))
        if problem := size_problem(case):
            return deliver(self._outcomes.error(case, "too_long", problem))
        try:
            prompt = self._runtime.encoder.encode(case)
        except ValueError as error:
            return deliver(self._outcomes.error(case, "runtime", f"For this case, {error}."))
        outcome = partial(self._outcomes.of, case, len(prompt))
        yield self._runtime.request(case, prompt, lambda done: deliver(outcome(done)), job.done)
        return None


def _gated(request: Request, gate: Gate, index: int) -> Request:
    def is_abandoned() -> bool:
        return request.is_abandoned() or not gate.admits(index)

    return replace(request, is_abandoned=is_abandoned, on_start=partial(gate.start, index))


def _settle(job: Job, result: object) -> None:
    with suppress(InvalidStateError):  # The caller may have cancelled it.
        job.set_result(result)


def _shut_down(worker: Worker, jobs: Jobs, process: int) -> None:
    if os.getpid() == process:
        # Fail the jobs first. Otherwise they would get the interrupted batch's error as a result.
        _fail_all(jobs, worker.ended)
        worker.close()


def _fail_all(jobs: Jobs, ended: Future[None]) -> None:
    cause = ended.exception() if ended.done() else None
    for job in list(jobs):
        with suppress(InvalidStateError):
            job.set_exception(cause or StepEvalError("The judge is closed."))
