"""One judge working through the rows that wait, in all runs of a study at once."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, chain
from typing import Protocol

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.progress import progress
from stepeval_local._util.units import MIB
from stepeval_local.engine.request import Activity
from stepeval_local.judge.gate import Gate
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.models.default import default_model
from stepeval_local.protocol.case import AnyCase, CaseKey, case_key
from stepeval_local.protocol.prompt import shipped_prompt
from stepeval_local.records.result import JudgeInfo, Result, in_order
from stepeval_local.runs.deadline import Deadline
from stepeval_local.runs.glimpse import glimpse_of
from stepeval_local.runs.run import OpenRun


class Evaluator(Protocol):
    """A Judge, or many of them on a cluster."""

    info: JudgeInfo

    def activity(self) -> Activity: ...

    def evaluate_unordered(
        self, cases: Sequence[AnyCase], gate: Gate | None = None
    ) -> Generator[tuple[int, Result], None, None]: ...


def options_to_resume(options: JudgeOptions, earlier: JudgeInfo) -> JudgeOptions:
    """Where the same options could now mean another file or prompt, a run keeps its own."""
    from stepeval_local.models.locate import calibrated_files, named_files

    if options.prompt == "generic" and earlier.prompt_sha256 == shipped_prompt("brief").sha256:
        options = replace(options, prompt="brief")  # It was called generic until release 0.3.
    model = os.fspath(options.model or default_model())
    if named_files(model) or not options.calibration:
        return options
    if not earlier.calibrated:
        return replace(options, calibration=False)
    for file in calibrated_files(model, options.quant, options.prompt):
        if file.fingerprint == earlier.fingerprint:
            return replace(options, model=file.path)
    return options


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


def waiting_cases(runs: Sequence[OpenRun], draws: Sequence[Sequence[int]] | None) -> list[AnyCase]:
    """Each distinct case once: in the order of its draw, or else in input order."""
    distinct: dict[CaseKey, tuple[int, AnyCase]] = {}
    for number, run in enumerate(runs):
        for key, [index, *_] in run.waiting.items():
            distinct.setdefault(key, (draws[number][index] if draws else 0, run.cases[index]))
    return [case for _, case in sorted(distinct.values(), key=lambda drawn: drawn[0])]


def evaluate(
    judge: Evaluator,
    runs: Sequence[OpenRun],
    cases: Sequence[AnyCase],
    end: float | None,
    on_result: Callable[[Result], object],
    ordered: bool,
) -> list[Result]:
    """Judge `cases` until the clock's `end`, and return the answers."""
    deadline, answers = Deadline(cases, end) if end else None, []
    starts = list(accumulate((len(run.cases) for run in runs), initial=0))
    known = [
        (start + index, record)
        for start, run in zip(starts, runs, strict=False)
        for index, record in run.records.items()
        if ordered or record.error or _is_looked_at(record)
    ]
    glimpse = partial(glimpse_of, judge.activity, is_alone=len(cases) == 1)
    with (
        progress("Judging", len(cases), show_count=True, glimpse=glimpse) as advance,
        closing(judge.evaluate_unordered(cases, deadline)) as judged,
    ):

        def new_records() -> Iterator[tuple[int, Result]]:
            for which, answer in judged if cases else ():
                answers.append(answer)
                advance(1)
                if deadline:
                    deadline.finish(which)
                # All runs have it on disk before a caller, who may fail, hears of any.
                finished = [run.finish(case_key(cases[which]), answer) for run in runs]
                for start, records in zip(starts, finished, strict=False):
                    yield from ((start + index, record) for index, record in records)

        records = chain(known, new_records())
        for record in in_order(records) if ordered else (record for _, record in records):
            on_result(record)
    for run in runs if answers else ():
        run.tidy()
    return answers


def _is_looked_at(record: Result) -> bool:
    """A lone case or a document is shown again on resuming. A dataset's rows are too many."""
    return bool(record.run and (record.run.rows == 1 or record.run.unchanged is not None))


def _held_bytes(cases: Sequence[AnyCase]) -> int:
    """What the cases and their records will take: from the input alone, to be repeatable."""
    procedures = (s or [] for case in cases for s in (case.reference_steps, case.candidate_steps))
    size = sum(3000 + 4 * sum(map(len, steps)) for steps in procedures)
    return size // (32 * MIB) * 32 * MIB
