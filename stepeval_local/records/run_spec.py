"""Defines the run details that every record carries, so that a results file is self-contained."""

from dataclasses import dataclass, fields


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSpec:
    """What a run was asked to judge, and when."""

    name: str
    input: str | None = None  # The path from the results file's folder to the input.
    reference: str | None = None  # The same for the reference, in a run over documents.
    input_sha256: str | None = None
    cases_sha256: str | None = None  # Field options change the cases, but not the input's hash.
    rows: int | None = None  # The total over all shards. It is None for a stream.
    sample: int | None = None
    seed: int | None = None
    shard: str | None = None
    unchanged: int | None = None  # In a run over documents, how many needed no judging.
    started: str | None = None  # In UTC. A resumed run keeps the time of its first start.

    @property
    def is_of_documents(self) -> bool:
        return self.unchanged is not None

    def at(
        self,
        row: int,
        order: int | None = None,
        input_fields: list[str] | None = None,
        reused: bool = False,
    ) -> "RunPosition":
        shared = {name: getattr(self, name) for name in _SHARED}
        return RunPosition(**shared, row=row, order=order, input_fields=input_fields, reused=reused)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunPosition(RunSpec):
    """A record's `run` field: the run's spec, and the record's place in that run."""

    row: int  # The row's position in the input, from 1.
    order: int | None = None  # How many of the shard's rows are judged once this goal is done.
    input_fields: list[str] | None = None  # The keys of `metadata` that came from the input.
    reused: bool = False  # Whether the answer was taken from another run in the same folder.

    @property
    def spec(self) -> RunSpec:
        return RunSpec(**{name: getattr(self, name) for name in _SHARED})


_SHARED = [each.name for each in fields(RunSpec)]
