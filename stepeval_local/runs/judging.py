"""`judge_dataset`: a file in, one record for each of its rows out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, Literal, overload

from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.files import Source
from stepeval_local._util.progress import progress
from stepeval_local._util.terminal import log
from stepeval_local._util.units import MIB, counted
from stepeval_local.datasets.dataset import Dataset, load_dataset
from stepeval_local.datasets.fields import Fields
from stepeval_local.datasets.single import case_from_files
from stepeval_local.datasets.stream import open_standard_input
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.protocol.case import AnyCase
from stepeval_local.records.result import Result, in_order
from stepeval_local.records.runs import Run, Study
from stepeval_local.runs.dry_run import DryRun
from stepeval_local.runs.glimpse import glimpse_of
from stepeval_local.runs.results_file import open_results
from stepeval_local.runs.run import Evaluator, OpenRun
from stepeval_local.runs.selection import Shard, select
from stepeval_local.runs.stream import judge_stream


@overload
def judge_dataset(
    file: Source | None = None,
    output: Source | None = None,
    *,
    dry_run: Literal[False] = False,
    **options: Any,
) -> Study: ...
@overload
def judge_dataset(
    file: Source | None = None,
    output: Source | None = None,
    *,
    dry_run: Literal[True],
    **options: Any,
) -> DryRun: ...
def judge_dataset(
    file: Source | None = None,
    output: Source | None = None,
    *,
    goal: str | None = None,
    reference: Source | None = None,
    candidate: Source | None = None,
    goal_field: str | None = None,
    reference_field: str | None = None,
    candidate_field: str | None = None,
    id_field: str | None = None,
    references: Source | None = None,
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

    `on_result` gets each new record as soon as it is safe. If `ordered`, it gets every record,
    those that were resumed too, in input order.
    """
    settings, part = JudgeOptions(**options), Shard.parse(shard) if shard else None
    fields = Fields(goal_field, reference_field, candidate_field, id_field)
    inputs = [each for each in (file, references, reference, candidate) if each is not None]
    _check_files(inputs, output)
    if file is None:
        if goal is None or reference is None or candidate is None:
            raise InputError("Give either FILE, or all of --goal, --reference and --candidate.")
        if references or fields != Fields():
            raise InputError("--references and the options that name fields need FILE.")
        dataset = case_from_files(goal, reference, candidate)
    elif any(each is not None for each in (goal, reference, candidate)):
        raise InputError("Give either FILE, or all of --goal, --reference and --candidate.")
    elif file != "-" or any([output, references, dry_run, sample, shard, ray]):
        dataset = load_dataset(file, fields, references)
    elif isinstance(opened := open_standard_input(fields), Dataset):
        dataset = opened
    else:
        return Study([judge_stream(opened, settings, on_result)])

    chosen = select(dataset, sample, seed, part)
    if dry_run:
        return DryRun.of(dataset, chosen)
    log.info("\n".join(dataset.notes()))
    cases = list(chosen.values())
    with ExitStack() as stack:
        kept = stack.enter_context(open_results(Path(output), cases, inputs)) if output else None
        judge = stack.enter_context(_open_evaluator(settings, ray, _held_bytes(dataset.cases)))
        log.info("Judge: %s on %s.", judge.info, judge.info.device)
        run = OpenRun(cases, judge, kept)
        if run.resumed:
            log.info("Resuming: %s already judged.", counted(run.resumed, "row"))
        try:
            _follow(run, judge, on_result, ordered)
        except KeyboardInterrupt:
            place = f"are in {output}. The same command resumes" if output else "were judged"
            log.warning("%d of %d rows %s.", len(cases) - run.remaining, len(cases), place)
            raise
    return Study([Run.of(dataset.name, run.results, dataset.absent_rows)])


def _check_files(inputs: Sequence[Source], output: Source | None) -> None:
    if "" in inputs:
        raise InputError("A file's name is empty.")
    if inputs.count("-") > 1:
        raise InputError("Only one file can be standard input.")
    files = (name for name in inputs if Path(name).is_file())
    if output and Path(output).is_file() and any(map(Path(output).samefile, files)):
        raise InputError("-o names the input file. Choose another.")


def _held_bytes(cases: Iterable[AnyCase]) -> int:
    """What the cases and their records will take: from the input alone, to be repeatable."""
    procedures = (s or [] for case in cases for s in (case.reference_steps, case.candidate_steps))
    size = sum(3000 + 4 * sum(map(len, steps)) for steps in procedures)
    return size // (32 * MIB) * 32 * MIB


def _open_evaluator(
    options: JudgeOptions, ray: str | None, held_bytes: int
) -> AbstractContextManager[Evaluator]:
    # Imported here, so that a dry run and a refusal do not wait for llama.cpp.
    if not ray:
        from stepeval_local.judge.judge import Judge

        return Judge(**vars(options), held_bytes=held_bytes)
    if not all(map(find_spec, ("ray", "pandas", "pyarrow"))):
        raise StepEvalError('--ray needs the `ray` extra, or `pip install "ray[data]"`.')
    from stepeval_local.runs.ray import RayJudge

    return RayJudge(ray, options)


def _follow(
    run: OpenRun, judge: Evaluator, on_result: Callable[[Result], object], ordered: bool
) -> None:
    glimpse = partial(glimpse_of, judge.activity, is_alone=run.remaining == 1)
    known = [(index, result) for index, result in run.known() if ordered or result.error]
    with (
        progress("Judging", run.remaining, show_count=True, glimpse=glimpse) as advance,
        closing(run.judge_remaining()) as judged,
    ):

        def counting() -> Iterator[tuple[int, Result]]:
            for record in judged:
                advance(1)
                yield record

        records = chain(known, counting())
        for result in in_order(records) if ordered else (result for _, result in records):
            on_result(result)
