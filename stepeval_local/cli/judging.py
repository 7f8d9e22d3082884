"""What `judge` does once its options are parsed."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from stepeval_local.cli import display
from stepeval_local.cli.dry_run import show_dry_run
from stepeval_local.cli.status import Status, status_of
from stepeval_local.datasets.dataset import Dataset, load_dataset, read_bytes
from stepeval_local.datasets.fields import Fields
from stepeval_local.datasets.single import case_from_files
from stepeval_local.datasets.stream import begins_json_lines, stream_entries
from stepeval_local.errors import StepEvalError
from stepeval_local.protocol.case import AnyCase
from stepeval_local.result import Result, in_order
from stepeval_local.runs.results_file import open_results
from stepeval_local.runs.run import Evaluator, Run
from stepeval_local.runs.selection import Shard, select
from stepeval_local.runs.stream import judge_stream
from stepeval_local.scoring.summary import only_what_counts, summarize
from stepeval_local.terminal import counted, log, one_line, printable, progress

if TYPE_CHECKING:
    from stepeval_local.judge import Judge


@dataclass(frozen=True)
class JudgeCommand:
    file: str | None
    output: Path | None
    as_json: bool
    goal: str | None
    reference: str | None
    candidate: str | None
    model: str | None
    quant: str | None
    prompt: str | None
    max_tokens: int
    device: str
    threads: int | None
    memory: float | None
    goal_field: str | None
    reference_field: str | None
    candidate_field: str | None
    id_field: str | None
    references: str | None
    dry_run: bool
    sample: int | None
    seed: int
    shard: tuple[int, int] | None
    ray: str | None
    fail_under: float | None

    def run(self) -> Status:
        if self.file is None:
            assert self.reference and self.candidate
            files = [(name, _read(name)) for name in (self.reference, self.candidate)]
            dataset = case_from_files(self.goal, *files)
            for each in [] if self.dry_run else dataset.cases[0].left_out:
                log.info("Left out: %s.", one_line(each, 200))
            return self._judge_dataset(dataset)
        if self.file != "-":
            return self._judge_file(read_bytes(self.file), self.file)
        stdin = _stdin()
        opening = list(_through_first_filled(stdin))
        needs_all = any(
            [self.output, self.references, self.dry_run, self.sample, self.shard, self.ray]
        )
        if opening and begins_json_lines(opening[-1]) and not needs_all:
            return self._judge_stream(itertools.chain(opening, stdin))
        return self._judge_file(b"".join(opening) + stdin.read(), "stdin")

    @property
    def _fields(self) -> Fields:
        return Fields(self.goal_field, self.reference_field, self.candidate_field, self.id_field)

    def _judge_file(self, content: bytes, name: str) -> Status:
        references = (self.references, _read(self.references)) if self.references else None
        dataset = load_dataset(content, name, self._fields, references)
        if not self.dry_run:
            log.info("\n".join(dataset.notes()))
        return self._judge_dataset(dataset)

    def _judge_dataset(self, dataset: Dataset) -> Status:
        chosen = select(dataset, self.sample, self.seed, Shard(*self.shard) if self.shard else None)
        if self.dry_run:
            return show_dry_run(dataset, chosen, self.as_json)
        rows = list(chosen.values())
        inputs = [*filter(None, [self.file, self.references, self.reference, self.candidate])]
        with ExitStack() as stack:
            file = (
                stack.enter_context(open_results(self.output, rows, inputs))
                if self.output
                else None
            )
            judge = stack.enter_context(self._open_evaluator())
            log.info("Judge: %s on %s.", judge.info, judge.info.device)
            run = Run(rows, judge, file)
            if run.resumed:
                log.info("Resuming: %s already judged.", counted(run.resumed, "row"))
            try:
                self._follow(run, rows)
            except KeyboardInterrupt:
                kept = f"are in {self.output}. The same command resumes" if file else "were judged"
                log.warning("%d of %d rows %s.", len(rows) - run.remaining, len(rows), kept)
                raise
        return self._conclude(run.results, dataset.absent_rows, is_single=len(dataset.entries) == 1)

    def _follow(self, run: Run, rows: list[AnyCase]) -> None:
        known = run.known()
        with (
            progress("Judging", run.remaining, show_count=True) as advance,
            closing(run.judge_remaining()) as judged,
        ):

            def counting() -> Iterator[tuple[int, Result]]:
                for record in judged:
                    advance(1)
                    yield record

            if self.as_json:
                for result in in_order(itertools.chain(known, counting())):
                    print(result.to_json())
                return
            errors = (record for record in known if record[1].error)
            for _, result in itertools.chain(errors, counting()):
                if len(rows) > 1:
                    print(display.verdict_line(result))

    def _judge_stream(self, lines: Iterable[bytes]) -> Status:
        results = []
        with self._open_judge() as judge:
            log.info("Judge: %s on %s.", judge.info, judge.info.device)
            cases = (entry.case for entry in stream_entries(lines, self._fields))
            for result in judge_stream(judge.submit_each(cases)):
                print(result.to_json() if self.as_json else display.verdict_line(result))
                results.append(replace(only_what_counts(result), run=None))  # Its end was seen.
        return self._conclude(results, 0, is_single=False)

    def _conclude(self, results: list[Result], missing: int, is_single: bool) -> Status:
        summary = summarize(results, missing=missing)
        lines = [display.verdict_in_full(results[0]) if is_single and results else f"\n{summary}"]
        if self.shard:
            lines.append(
                "This is shard {}/{} only. Give all shards to `report`.".format(*self.shard)
            )
        if summary.judge:
            lines.append(printable(f"Judged by {summary.judge}."))
        if not self.as_json:
            print("\n".join(lines))
        elif len(results) > 1:
            log.info("\n".join(lines).strip())
        return status_of([summary], self.fail_under)

    def _open_evaluator(self) -> AbstractContextManager[Evaluator]:
        if not self.ray:
            return self._open_judge()
        if not all(map(find_spec, ("ray", "pandas", "pyarrow"))):
            raise StepEvalError('--ray needs the `ray` extra, or `pip install "ray[data]"`.')
        from stepeval_local.integrations.ray import RayJudge

        return RayJudge(self.ray, self.model, **self._judge_options)

    def _open_judge(self) -> "Judge":
        from stepeval_local.judge import Judge

        return Judge(self.model, **self._judge_options)

    @property
    def _judge_options(self) -> dict[str, Any]:
        names = ("quant", "prompt", "max_tokens", "device", "threads", "memory")
        return {name: getattr(self, name) for name in names}


def _read(name: str) -> bytes:
    return _stdin().read() if name == "-" else read_bytes(name)


def _stdin() -> BinaryIO:
    # Not sys.stdin, whose lock a waiting thread would still hold when the interpreter exits.
    return open(sys.stdin.fileno(), "rb", closefd=False)


def _through_first_filled(lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield line
        if line.strip():
            return
