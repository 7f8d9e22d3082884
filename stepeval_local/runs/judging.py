"""`judge_dataset`: files in, and one record for each of their rows out."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from stepeval_local._util import defaults
from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.terminal import log
from stepeval_local._util.units import counted
from stepeval_local.inputs.dataset import Dataset
from stepeval_local.inputs.documents.loading import name_of_run
from stepeval_local.inputs.fields import Fields
from stepeval_local.inputs.request import Inputs, lasting_path
from stepeval_local.inputs.stream import open_standard_input
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.protocol.prompt import PromptChoice
from stepeval_local.records.result import JudgeInfo, Result
from stepeval_local.runs.active import ActiveRun
from stepeval_local.runs.deadline import Deadline
from stepeval_local.runs.dry_run import DryRun
from stepeval_local.runs.evaluation import evaluate, judge_stream, open_evaluator
from stepeval_local.runs.naming import Input, Output, path_from, require_own_file, run_names
from stepeval_local.runs.results_file import ResultsFile, locked
from stepeval_local.runs.resuming import answers_beside
from stepeval_local.runs.selection import Selection, Shard, select
from stepeval_local.runs.speeds import known_speed, remember_speed
from stepeval_local.runs.study import Study


def judge_dataset(
    files: Source | Sequence[Source] = (),
    output: Source | None = None,
    *,
    goal: str | None = None,
    reference: Source | None = None,
    candidate: Source | None = None,
    exclude: str | Sequence[str] = (),
    model: Source | None = None,
    quant: str | None = None,
    calibration: bool = True,
    prompt: PromptChoice = None,
    max_tokens: int = defaults.MAX_TOKENS,
    device: str = "auto",
    threads: int | None = None,
    memory: float | None = None,
    goal_field: str | None = None,
    reference_field: str | None = None,
    candidate_field: str | None = None,
    id_field: str | None = None,
    references: Source | None = None,
    dry_run: bool = False,
    name: str | Sequence[str] = (),
    time_limit: str | float | None = None,
    sample: int | None = None,
    seed: int = 0,
    shard: str | None = None,
    ray: str | None = None,
    on_result: Callable[[Result], object] = lambda _: None,
    ordered: bool = False,
) -> Study:
    """Do all that `stepeval-local judge` does. The keywords are its options.

    `on_result` gets each new record as soon as it is saved, and any error that remains. With
    `ordered`, it gets every record in input order, resumed ones too. With `dry_run`, nothing is
    judged or written, and the study is a DryRun.
    """
    deadline = None if time_limit is None else Deadline(time_limit)
    options = JudgeOptions(model, quant, calibration, prompt, max_tokens, device, threads, memory)
    fields = Fields(goal_field, reference_field, candidate_field, id_field)
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    inputs = Inputs(files, fields, references, goal, reference, candidate, _listed(exclude))
    part = Shard.parse(shard) if shard else None
    if deadline and (ray or not (output or dry_run)):
        raise InputError(
            "--time-limit needs -o, so that the run can go on, and cannot be used with --ray."
        )
    target = Output.of(output, len(inputs.judged)) if output else None

    if files == ["-"] and not any([output, references, name, dry_run, sample, shard, ray]):
        piped = open_standard_input(fields)
        if not isinstance(piped, Dataset):
            return Study([judge_stream(piped, options, _timestamp(), on_result)])
        datasets = [piped]
    else:
        datasets = inputs.load(_own_files(inputs, _listed(name), target))

    selections = [select(dataset, sample, seed, part) for dataset in datasets]
    with ExitStack() as locks:
        runs = _open_runs(
            inputs, datasets, selections, _listed(name), target, None if dry_run else locks
        )
        job = _Job(runs, options, deadline, target)
        return job.preview() if dry_run else job.judge(ray, on_result, ordered)


def _listed(value: str | Sequence[str]) -> Sequence[str]:
    return [value] if isinstance(value, str) else value


def _timestamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _own_files(inputs: Inputs, names: Sequence[str], output: Output | None) -> list[Path]:
    """The results of a run over documents may lie among those documents."""
    if not inputs.candidate or not output:
        return []
    documents = Input(name_of_run(inputs.candidate), inputs.judged[0])
    return output.all_files_for(names or documents.possible_names)


def _open_runs(
    inputs: Inputs,
    datasets: Sequence[Dataset],
    selections: Sequence[Selection],
    given_names: Sequence[str],
    output: Output | None,
    locks: ExitStack | None,
) -> list[ActiveRun]:
    """Name each run, and read any results that it has. With `locks`, their files are locked."""
    sources = [
        Input(dataset.name, path, selection.spec.input_sha256)
        for dataset, selection, path in zip(datasets, selections, inputs.judged, strict=True)
    ]
    names = run_names(sources, given_names, output)
    paths = output.files_for(names, inputs.named) if output else []
    runs, now = [], _timestamp()
    for at, (dataset, selection) in enumerate(zip(datasets, selections, strict=True)):
        if paths and locks:
            locks.enter_context(locked(paths[at]))
        file = ResultsFile(paths[at], dataset.made_from) if paths else None
        folder = file.path.parent if file else Path()
        spec = replace(
            selection.spec,
            name=names[at],
            input=path_from(folder, sources[at].path),
            reference=path_from(folder, lasting_path(inputs.reference))
            if inputs.reference
            else None,
            started=(file and file.spec and file.spec.started) or now,
        )
        named = selection._replace(spec=spec)
        if file:
            require_own_file(file, named, dataset)
        runs.append(ActiveRun(dataset, named, file))
    return runs


@dataclass(frozen=True)
class _Job:
    """The runs of one call, which share a judge."""

    runs: list[ActiveRun]
    options: JudgeOptions
    deadline: Deadline | None
    output: Output | None

    @property
    def paths(self) -> list[Path]:
        return [run.file.path for run in self.runs if run.file]

    @property
    def earlier_judge(self) -> JudgeInfo | None:
        """The judge that these runs, or the study that they join, began with."""
        from stepeval_local.runs.judge_choice import judge_of_old_study

        own = next((run.earlier_judge for run in self.runs if run.earlier_judge), None)
        if own or not self.output or not self.output.is_folder:
            return own
        return judge_of_old_study(self.output.path, self.options)

    def preview(self) -> DryRun:
        if self.paths:
            # Imported here, so that a dry run with no results does not wait for llama.cpp.
            from stepeval_local.runs.judge_choice import expected_judge

            if judge := expected_judge(self.options, self.earlier_judge):
                self._restore(judge)
        time_limit = self.deadline.seconds if self.deadline else None
        return DryRun.before(self.runs, known_speed(self.options), time_limit)

    def judge(self, ray: str | None, on_result: Callable[[Result], object], ordered: bool) -> Study:
        for run in self.runs:
            title = f"{run.spec.name}: " if len(self.runs) > 1 else ""
            log.info("%s%s", title, "\n".join(run.notes()))
        if any(run.dataset.cases for run in self.runs):
            self._evaluate(ray, on_result, ordered)
        else:  # No document has changed, so no model is needed.
            self.runs[0].begin()
        return Study([run.to_run() for run in self.runs], files=[*map(str, self.paths)])

    def _evaluate(
        self, ray: str | None, on_result: Callable[[Result], object], ordered: bool
    ) -> None:
        from stepeval_local.runs.judge_choice import options_to_resume, warn_of_twin_judge

        earlier = self.earlier_judge
        options = options_to_resume(self.options, earlier) if earlier else self.options
        held_cases = [case for run in self.runs for case in run.dataset.cases]
        with open_evaluator(options, ray, held_cases) as judge:
            log.info("Judge: %s on %s.", judge.info, judge.info.device)
            self._restore(judge.info)
            if self.output and self.output.is_folder:
                warn_of_twin_judge(self.output.path, judge.info)
            self._begin()
            began = time.monotonic()
            try:
                answers = evaluate(judge, self.runs, self.deadline, on_result, ordered)
            except KeyboardInterrupt:
                self._say_how_far()
                raise
            if not ray:
                remember_speed(self.options, answers, time.monotonic() - began)
        if any(run.waiting for run in self.runs):
            self._say_how_far("The time is up. ")

    def _restore(self, judge: JudgeInfo) -> None:
        """Take what this judge has already answered: in a run's own file, or in its folder."""
        for run in self.runs:
            run.restore(judge)
        wanted = {key for run in self.runs for key in run.waiting}
        if not wanted or not self.paths:
            return
        answers = answers_beside(self.paths, judge, wanted)
        for run in self.runs:
            answers |= run.known_answers
        if (device := self.options.device) != "auto":  # It may have been named to be compared.
            answers = {key: each for key, each in answers.items() if each.judge.device == device}
        for run in self.runs:
            run.reuse(answers)

    def _begin(self) -> None:
        for run in self.runs:
            run.begin()
        if resumed := sum(len(run.resumed_rows) for run in self.runs):
            log.info("Resuming: %s already judged.", counted(resumed, "row"))
        if reused := sum(len(run.reused_rows) for run in self.runs):
            rows = counted(reused, "row")
            log.info("Other runs in the folder have judged %s, so those verdicts are reused.", rows)

    def _say_how_far(self, why: str = "") -> None:
        done = sum(len(run.records) for run in self.runs)
        rows = sum(len(run.rows) for run in self.runs)
        outcome = "were judged"
        if self.paths:
            place = self.paths[0].parent if len(self.paths) > 1 else self.paths[0]
            outcome = f"are in {place}. The same command resumes"
        log.warning("%s%d of %d rows %s.", why, done, rows, outcome)
