"""One judge working through the rows that are waiting: those of a study's runs, or of a stream."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from queue import Queue
from typing import Protocol

from stepeval_local._util.defaults import READ_AHEAD
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.progress import Glimpse, progress
from stepeval_local._util.terminal import log
from stepeval_local._util.units import MIB
from stepeval_local._util.waiting import next_from, result_of
from stepeval_local.engine.request import Activity
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.protocol.answer import reasoning_so_far
from stepeval_local.protocol.case import AnyCase, CaseKey, case_key, goal_key
from stepeval_local.records.result import CaseError, JudgeInfo, Result, in_order
from stepeval_local.records.run_spec import RunSpec
from stepeval_local.runs.active import ActiveRun
from stepeval_local.runs.deadline import Deadline
from stepeval_local.runs.run import Run
from stepeval_local.runs.selection import Row
from stepeval_local.runs.summary import Summary


class Evaluator(Protocol):
    """A Judge, or many of them on a cluster."""

    info: JudgeInfo

    def activity(self) -> Activity: ...

    def evaluate_unordered(
        self, cases: Sequence[AnyCase], gate: Deadline | None = None
    ) -> Generator[tuple[int, Result], None, None]: ...


def open_evaluator(
    options: JudgeOptions, ray: str | None, cases: Sequence[AnyCase]
) -> AbstractContextManager[Evaluator]:
    # Imported here, so that a dry run and a refusal do not wait for llama.cpp.
    if not ray:
        from stepeval_local.judge.judge import Judge

        return Judge(**vars(options), held_bytes=_held_bytes(cases))
    if not all(map(find_spec, ("ray", "pandas", "pyarrow"))):
        raise StepEvalError('--ray needs the `ray` extra, or `pip install "ray[data]"`.')
    from stepeval_local.runs.ray import RayJudge

    return RayJudge(ray, options)


def waiting_cases(runs: Sequence[ActiveRun]) -> list[AnyCase]:
    """List each distinct case once. Runs that can be resumed go in the order of their draws."""
    distinct: dict[CaseKey, Row] = {}
    for run in runs:
        for key, [number, *_] in run.waiting.items():
            distinct.setdefault(key, run.rows[number])
    rows = list(distinct.values())
    if runs[0].file:
        rows.sort(key=lambda row: row.draw)
    return [row.case for row in rows]


def evaluate(
    judge: Evaluator,
    runs: Sequence[ActiveRun],
    deadline: Deadline | None,
    on_result: Callable[[Result], object],
    ordered: bool,
) -> list[Result]:
    """Judge the waiting cases until they are done or the time is up. Return the answers."""
    cases, answers = waiting_cases(runs), []
    if deadline:
        deadline.watch(cases)
    all_rows = ((run, number) for run in runs for number in sorted(run.rows))
    places = {row: place for place, row in enumerate(all_rows)}
    known = [
        (places[run, number], record)
        for run in runs
        for number, record in sorted(run.records.items())
        if ordered or _is_worth_showing(run, number)
    ]
    glimpse = partial(glimpse_of, judge.activity, is_alone=len(cases) == 1)
    with (
        progress("Judging", len(cases), show_count=True, glimpse=glimpse) as advance,
        closing(judge.evaluate_unordered(cases, deadline)) as judged,
    ):

        def new_records() -> Iterator[tuple[int, Result]]:
            for index, answer in judged if cases else ():
                answers.append(answer)
                advance(1)
                if deadline:
                    deadline.finish(index)
                # All runs have it on disk before a caller, who may fail, hears of any.
                key = case_key(cases[index])
                finished = [(run, number) for run in runs for number in run.finish(key, answer)]
                yield from ((places[run, number], run.records[number]) for run, number in finished)

        records = chain(known, new_records())
        for record in in_order(records) if ordered else (record for _, record in records):
            on_result(record)
    if answers:
        for run in runs:
            run.sort_file()
    return answers


def _is_worth_showing(run: ActiveRun, number: int) -> bool:
    """Errors, documents and a lone case are shown again on resuming. Other rows are too many."""
    is_looked_at = run.spec.rows == 1 or run.spec.is_of_documents
    return is_looked_at or number not in run.resumed_rows or bool(run.records[number].error)


def _held_bytes(cases: Sequence[AnyCase]) -> int:
    """Estimate the memory of the cases and their records. Measuring it would not be repeatable."""
    procedures = (s or [] for case in cases for s in (case.reference_steps, case.candidate_steps))
    size = sum(3000 + 4 * sum(map(len, steps)) for steps in procedures)
    return size // (32 * MIB) * 32 * MIB


def glimpse_of(ask: Callable[[], Activity], is_alone: bool) -> Glimpse:
    """Say what the engine is doing, for a person who is waiting."""
    now = ask()
    if now.prefix_done < 1:
        once = f", which is kept for next time: {now.prefix_done:.0%}" if now.prefix_done else ""
        return Glimpse(phase=f"Reading the prompt{once}")
    if is_alone:
        return Glimpse(0, "Writing" if now.text else "Reading the case", reasoning_so_far(now.text))
    return Glimpse(now.under_way)


def judge_stream(
    cases: Iterable[AnyCase],
    options: JudgeOptions,
    started: str,
    on_result: Callable[[Result], object],
) -> Run:
    """A stream may never end, so its run keeps a summary and no results."""
    from stepeval_local.judge.judge import Judge

    spec, tally = RunSpec(name="stdin", started=started), []
    with Judge(**vars(options)) as judge:
        log.info("Judge: %s on %s.", judge.info, judge.info.device)
        for row, result in enumerate(_as_they_come(judge.submit_each(cases)), 1):
            on_result(replace(result, run=spec.at(row)))
            tally.append(_only_what_counts(result))
    return Run(spec.name, spec, judge.info, {}, frozenset(), Summary.of(tally, tally))


def _only_what_counts(result: Result) -> Result:
    """A result that gives the same summary, and holds none of the text."""
    return Result(
        id=None,
        verdict=result.verdict,
        error=result.error and CaseError(result.error.kind, ""),
        goal=str(hash(goal_key(result))),
        reference_steps=None,
        candidate_steps=None,
        usage=result.usage,
        judge=result.judge,
    )


def _as_they_come(futures: Iterable[Future[Result]]) -> Iterator[Result]:
    """Yield results in order. A thread does the reading, so no answer waits for more input."""
    started: Queue[Future[Result] | None] = Queue(READ_AHEAD)

    def read() -> None:
        for future in futures:
            started.put(future)
        started.put(None)

    threading.Thread(target=read, name="stepeval-input", daemon=True).start()
    yield from map(result_of, iter(lambda: next_from(started), None))
