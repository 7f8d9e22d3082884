"""Sorting records into the runs that wrote them, with shards merged and no row counted twice."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

from stepeval_local._util.errors import InputError
from stepeval_local.records.result import COPY_ONE_FILE, JudgeInfo, Result
from stepeval_local.records.run_spec import RunPosition, RunSpec
from stepeval_local.runs.run import Run, identity_of
from stepeval_local.runs.unfinished import row_of


class Batch(NamedTuple):
    """Records that came from one place."""

    source: str  # A file's name, or "run 2" for the second argument if that was no file.
    records: Sequence[Result]
    is_file: bool = False
    spec: RunSpec | None = None  # Given only for a finished run that has no rows.
    files: Sequence[str] = ()  # The results files that hold the records.


@dataclass
class _Gathered:
    source: str
    spec: RunSpec
    judge: JudgeInfo | None
    records: list[Result] = field(default_factory=list)
    shards: set[str | None] = field(default_factory=set)

    def could_complete(self, other: "_Gathered") -> bool:
        """Whether the two hold different rows of the same cases, as two machines' parts do."""
        mine, theirs = ((s.cases_sha256, s.rows, s.seed) for s in (self.spec, other.spec))
        are_parts = (self.spec.shard and other.spec.shard) or self.spec.name == other.spec.name
        if not (are_parts and self.spec.cases_sha256 and mine == theirs):
            return False
        return set(map(row_of, self.records)).isdisjoint(map(row_of, other.records))

    def to_run(self) -> Run:
        # A stream has no known size, but a gap in its rows still shows.
        size = self.spec.rows or max(map(row_of, self.records), default=0)
        spec = replace(self.spec, shard=None) if len(self.shards) > 1 else self.spec
        return Run.of(spec, self.judge, self.records, max(0, size - len(self.records)))


def merge_runs(batches: Sequence[Batch]) -> list[Run]:
    """Each run gets a name that no other has."""
    gathered = _with_parts_joined(_gather(batches))
    _refuse_empty_runs(batches, gathered)
    _refuse_shards_converted_apart(gathered)
    runs = [each.to_run() for each in gathered]
    return named_apart(runs, [each.source for each in gathered])


def named_apart(runs: Sequence[Run], sources: Sequence[str]) -> list[Run]:
    """Runs that share a name take that of their source instead, and then a number."""
    uses = Counter(run.name for run in runs)
    names = [s if uses[run.name] > 1 else run.name for run, s in zip(runs, sources, strict=True)]
    uses = Counter(names)
    return [
        replace(run, name=f"{name} ({number})" if uses[name] > 1 else name)
        for number, (run, name) in enumerate(zip(runs, names, strict=True), 1)
    ]


def _gather(batches: Iterable[Batch]) -> list[_Gathered]:
    runs: dict[object, _Gathered] = {}
    seen: dict[object, str] = {}
    for batch in batches:
        if batch.spec:
            runs[identity_of(batch.spec, None)] = _Gathered(batch.source, batch.spec, None)
        for position, record in _positioned(batch):
            identity = identity_of(position, record.judge)
            if identity not in runs:
                runs[identity] = _Gathered(batch.source, position.spec, record.judge)
            runs[identity].records.append(record)
            runs[identity].shards.add(position.shard)
            # The second key also finds a row that is in both a sample and the whole run.
            source = record.judge.identity, position.name, position.input_sha256 or position.input
            keys = (identity, position.row), (source, position.cases_sha256, position.row)
            for key in keys:
                if key in seen:
                    raise InputError(
                        f"{seen[key]} and {batch.source} overlap: both hold row {position.row} of "
                        f"{position.name} from the same judge. Pass each row once."
                    )
                seen[key] = batch.source
    return list(runs.values())


def _positioned(batch: Batch) -> Iterable[tuple[RunPosition, Result]]:
    """Results that a program got from a Judge are numbered as they come, for each judge."""
    sizes = Counter(record.judge.identity for record in batch.records if not record.run)
    counts: Counter[object] = Counter()
    for record in batch.records:
        position, judge = record.run, record.judge.identity
        if not position:
            counts[judge] += 1
            # A program that was writing a file may have stopped at any line.
            spec = RunSpec(name=batch.source, rows=None if batch.is_file else sizes[judge])
            position = spec.at(counts[judge])
        elif not position.input_sha256 and not position.input:
            position = replace(position, input=batch.source)  # Only this tells two streams apart.
        yield position, record if position is record.run else replace(record, run=position)


def _with_parts_joined(gathered: Sequence[_Gathered]) -> list[_Gathered]:
    """The parts of a run are joined even if the input had another name or path on each machine."""
    joined: list[_Gathered] = []
    for each in gathered:
        for earlier in joined:
            if earlier.could_complete(each) and _identity(earlier.judge) == _identity(each.judge):
                earlier.records += each.records
                earlier.shards |= each.shards
                break
        else:
            joined.append(each)
    return joined


def _refuse_empty_runs(batches: Sequence[Batch], gathered: Sequence[_Gathered]) -> None:
    """An empty file is a run that never got going, unless it can be a shard that drew no goal."""
    empty = [batch.source for batch in batches if not batch.records and not batch.spec]
    absent_shards = sum(
        int(each.spec.shard.partition("/")[2]) - len(each.shards)
        for each in gathered
        if each.spec.shard
    )
    if not batches or len(empty) > max(0, absent_shards):
        raise InputError(f"There are no records in {' or '.join(empty) or 'what was given'}.")


def _refuse_shards_converted_apart(gathered: Sequence[_Gathered]) -> None:
    """They would otherwise pass for two runs that are both unfinished."""
    for one, other in combinations(gathered, 2):
        is_twin = _intended(one.judge) == _intended(other.judge) and _identity(
            one.judge
        ) != _identity(other.judge)
        if is_twin and one.spec.shard and one.could_complete(other):
            raise InputError(
                "These shards were judged with different files, so they are not one run. "
                f"{COPY_ONE_FILE}\n  {one.judge}\n  {other.judge}"
            )


def _identity(judge: JudgeInfo | None) -> object:
    return judge and judge.identity


def _intended(judge: JudgeInfo | None) -> object:
    """What two machines that were given the same options would agree on."""
    return judge and (judge.model, judge.revision, judge.quant, judge.prompt_sha256)
