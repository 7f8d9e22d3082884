"""`judge_dataset`: files in, one record for each of their rows out."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, overload

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.terminal import log
from stepeval_local._util.units import counted
from stepeval_local.datasets.dataset import Dataset, load_dataset
from stepeval_local.datasets.documents.loading import load_documents, name_of_run
from stepeval_local.datasets.fields import Fields
from stepeval_local.datasets.stream import open_standard_input
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.judge.speeds import remember_speed
from stepeval_local.records.result import Result
from stepeval_local.records.runs import Run, Study
from stepeval_local.runs.deadline import seconds_in
from stepeval_local.runs.dry_run import DryRun
from stepeval_local.runs.evaluation import (
    evaluate,
    open_evaluator,
    options_to_resume,
    waiting_cases,
)
from stepeval_local.runs.naming import results_paths, run_names
from stepeval_local.runs.results_file import files_of, open_results
from stepeval_local.runs.run import OpenRun
from stepeval_local.runs.selection import Selection, Shard, select
from stepeval_local.runs.stream import judge_stream

Files = Source | Sequence[Source]


@overload
def judge_dataset(
    files: Files = (),
    output: Source | None = None,
    *,
    dry_run: Literal[False] = False,
    **options: Any,
) -> Study: ...
@overload
def judge_dataset(
    files: Files = (),
    output: Source | None = None,
    *,
    dry_run: Literal[True],
    **options: Any,
) -> DryRun: ...
def judge_dataset(
    files: Files = (),
    output: Source | None = None,
    *,
    goal: str | None = None,
    reference: Source | None = None,
    candidate: Source | None = None,
    exclude: str | Sequence[str] = (),
    goal_field: str | None = None,
    reference_field: str | None = None,
    candidate_field: str | None = None,
    id_field: str | None = None,
    references: Source | None = None,
    name: str | Sequence[str] = (),
    time_limit: str | float | None = None,
    sample: int | None = None,
    seed: int = 0,
    shard: str | None = None,
    ray: str | None = None,
    dry_run: bool = False,
    on_result: Callable[[Result], object] = lambda _: None,
    ordered: bool = False,
    **options: Any,
) -> Study | DryRun:
    """All that `stepeval-local judge` does, with its options and those of `Judge`.

    `on_result` gets each new record as soon as it is safe, and any error that stands. If `ordered`,
    it gets every record, those that were resumed too, in input order.
    """
    began, limit = time.monotonic(), None if time_limit is None else seconds_in(time_limit)
    settings, part = JudgeOptions(**options), Shard.parse(shard) if shard else None
    fields = Fields(goal_field, reference_field, candidate_field, id_field)
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    given_names = [name] if isinstance(name, str) else name
    exclude = [exclude] if isinstance(exclude, str) else exclude
    inputs = [each for each in (*files, references, reference, candidate) if each is not None]
    _check_inputs(
        inputs, bool(files), [goal, reference, candidate], bool(references) or fields != Fields()
    )
    if exclude and not (candidate and Path(candidate).is_dir()):
        raise InputError("--exclude needs two folders as --reference and --candidate.")
    if limit and (ray or not (output or dry_run)):
        raise InputError(
            "--time-limit needs -o, so that the run can go on, and cannot be used with --ray."
        )

    made_from: Sequence[Source] = inputs
    if reference is not None and candidate is not None:
        names = run_names([name_of_run(candidate)], files, given_names)
        own_files = files_of(*results_paths(output, names, inputs)) if output else []
        documents, made_from = load_documents(goal, reference, candidate, exclude, own_files)
        datasets = [documents]
    elif files != ["-"] or any([output, references, name, dry_run, sample, shard, ray]):
        datasets = [load_dataset(file, fields, references) for file in files]
    elif isinstance(opened := open_standard_input(fields), Dataset):
        datasets = [opened]
    else:
        return Study([judge_stream(opened, settings, on_result)])

    names = run_names([each.name for each in datasets], files, given_names)
    chosen = [
        select(replace(d, name=n), sample, seed, part) for d, n in zip(datasets, names, strict=True)
    ]
    paths = results_paths(output, names, inputs) if output else []
    if dry_run:
        return DryRun.of(chosen, settings, limit)
    for each in chosen:
        log.info(
            "%s%s", f"{each.dataset.name}: " if chosen[1:] else "", "\n".join(each.dataset.notes())
        )
    if not any(each.entries for each in datasets):
        for path in filter(Path.exists, paths):  # Its failures are of files that are now restored.
            with open_results(path, [], []) as file:
                file.begin([], [])
        return Study([_nothing_changed(names[0], datasets[0].unchanged or 0)])
    return _judge(
        chosen, paths, made_from, settings, ray, limit and began + limit, on_result, ordered
    )


def _check_inputs(
    inputs: Sequence[Source], has_files: bool, case: Sequence[object], names_fields: bool
) -> None:
    _, reference, candidate = given = [part is not None for part in case]
    if any(given) if has_files else not (reference and candidate):
        raise InputError("Give either FILE, or --reference and --candidate.")
    if names_fields and not has_files:
        raise InputError("--references and the options that name fields need FILE.")
    if "" in inputs:
        raise InputError("A file's name is empty.")
    if inputs.count("-") > 1:
        raise InputError("Only one file can be standard input.")


def _judge(
    chosen: Sequence[Selection],
    paths: Sequence[Path],
    made_from: Sequence[Source],
    settings: JudgeOptions,
    ray: str | None,
    end: float | None,
    on_result: Callable[[Result], object],
    ordered: bool,
) -> Study:
    with ExitStack() as stack:
        kept = [
            stack.enter_context(open_results(p, each.cases, made_from))
            for p, each in zip(paths, chosen, strict=False)
        ]
        everything = [case for each in chosen for case in each.dataset.cases]
        earlier = next((file.judge for file in kept if file.judge), None)
        options = options_to_resume(settings, earlier) if earlier else settings
        judge = stack.enter_context(open_evaluator(options, ray, everything))
        log.info("Judge: %s on %s.", judge.info, judge.info.device)
        for file in kept:
            file.require_same_judge(judge.info)
        runs = [OpenRun(each.cases, judge.info, file) for each, file in zip_longest(chosen, kept)]
        if resumed := sum(run.resumed for run in runs):
            log.info("Resuming: %s already judged.", counted(resumed, "row"))
        cases = waiting_cases(runs, [each.draws for each in chosen] if kept else None)
        began = time.monotonic()
        try:
            answers = evaluate(judge, runs, cases, end, on_result, ordered)
        except KeyboardInterrupt:
            _say_how_far(runs, paths)
            raise
        if not ray:
            remember_speed(settings, answers, time.monotonic() - began)
    if len(answers) < len(cases):
        _say_how_far(runs, paths, "The time is up. ")
    return Study(
        [
            Run.of(
                each.dataset.name,
                run.results,
                each.dataset.absent_rows + len(run.cases) - len(run.records),
            )
            for each, run in zip(chosen, runs, strict=True)
        ]
    )


def _say_how_far(runs: Sequence[OpenRun], paths: Sequence[Path], why: str = "") -> None:
    done, rows = sum(len(run.records) for run in runs), sum(len(run.cases) for run in runs)
    place = paths and (paths[0].parent if paths[1:] else paths[0])
    kept = f"are in {place}. The same command resumes" if place else "were judged"
    log.warning("%s%d of %d rows %s.", why, done, rows, kept)


def _nothing_changed(name: str, unchanged: int) -> Run:
    run = Run.of(name, [])
    return replace(run, summary=replace(run.summary, unchanged=unchanged))
