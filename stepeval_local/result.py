"""What judging one case gives, and its form as a line of a results file."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from stepeval_local.protocol.case import AnyCase

FORMAT = 1

Verdict = Literal["no_failure", "has_failure"]
ErrorKind = Literal["input", "too_long", "truncated", "invalid_answer", "runtime"]


@dataclass(frozen=True, slots=True)
class Failure:
    """A critical failure, with one-based step numbers in the reference (L1) and candidate (L2)."""

    failure: str
    L1_steps: list[int]
    L2_steps: list[int]


@dataclass(frozen=True, slots=True)
class CaseError:
    """Why a case has no verdict. `raw` is any text that the model wrote."""

    kind: ErrorKind
    message: str
    raw: str | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    grammar_overrides: int = 0


@dataclass(frozen=True, slots=True)
class RunPosition:
    """Where a record stands in its run. `row` is one-based; `rows` counts all shards."""

    name: str
    input_sha256: str | None
    row: int
    rows: int | None
    cases_sha256: str | None = None  # Of the cases chosen: one file can give several runs.
    sample: int | None = None
    seed: int | None = None


@dataclass(frozen=True, slots=True)
class JudgeInfo:
    model: str
    revision: str | None
    quant: str
    fingerprint: str
    prompt_sha256: str
    max_tokens: int
    device: str
    version: str

    @property
    def identity(self) -> tuple[str, str]:
        """What must be equal for two verdicts to come from the same judge."""
        return self.fingerprint, self.prompt_sha256

    def __str__(self) -> str:
        revision = f"@{self.revision[:7]}" if self.revision else ""
        return (
            f"{self.model}{revision} {self.quant} "
            f"(fingerprint {self.fingerprint[:12]}, prompt {self.prompt_sha256[:12]})"
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """A verdict or an error, never both, with the case and the judge behind it."""

    id: Any
    verdict: Verdict | None = None
    error: CaseError | None = None
    reasoning: str | None = None
    critical_failures: list[Failure] | None = None
    goal: str | None
    reference_steps: Sequence[str] | None
    candidate_steps: Sequence[str] | None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    usage: Usage = Usage()
    run: RunPosition | None = None
    judge: JudgeInfo

    @classmethod
    def about(cls, case: AnyCase, judge: JudgeInfo) -> Self:
        """The part of a result that repeats its case."""
        return cls(
            id=case.id,
            goal=case.goal,
            reference_steps=case.reference_steps,
            candidate_steps=case.candidate_steps,
            metadata=case.metadata,
            judge=judge,
        )

    def to_json(self) -> str:
        """One line of ASCII, which no text in a case or an answer can break."""
        record = {"format": FORMAT, **_plain(self)}
        try:
            return json.dumps(record, default=_plain, allow_nan=False)
        except ValueError:  # JSON has no NaN, which data frames use for an empty cell.
            lax = json.dumps(record, default=_plain)
            return json.dumps(json.loads(lax, parse_constant=lambda _: None))

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = json.loads(self.to_json())
        return record

    def _repr_html_(self) -> str:
        from stepeval_local.integrations.notebook import result_html

        return result_html(self)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Read a record back. Raise ValueError for anything else."""
        try:
            return cls._from_dict(record)
        except KeyError as error:
            raise ValueError(f"it has no {error}") from error
        except (TypeError, AttributeError) as error:
            raise ValueError("its fields are not those of a record") from error

    @classmethod
    def _from_dict(cls, record: Mapping[str, Any]) -> Self:
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r} and this version reads {FORMAT}")
        verdict, error, failures = record["verdict"], record["error"], record["critical_failures"]
        if verdict != (None if error else verdict_of(failures)):
            raise ValueError("its verdict, failures and error disagree")
        return cls(
            id=record["id"],
            verdict=verdict,
            error=_known(CaseError, error) if error else None,
            reasoning=record["reasoning"],
            critical_failures=None if error else [_known(Failure, item) for item in failures],
            goal=record["goal"],
            reference_steps=record["reference_steps"],
            candidate_steps=record["candidate_steps"],
            metadata=record["metadata"],
            usage=_known(Usage, record["usage"]),
            run=_known(RunPosition, record["run"]) if record["run"] else None,
            judge=_known(JudgeInfo, record["judge"]),
        )


def in_order(results: Iterable[tuple[int, Result]]) -> Iterator[Result]:
    """Yield results by index, each as soon as all before it have come."""
    early: dict[int, Result] = {}
    due = 0
    for index, result in results:
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1


def verdict_of(failures: Sequence[object]) -> Verdict:
    return "has_failure" if len(failures) else "no_failure"


def _plain(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _known(kind: Any, fields: Mapping[str, Any]) -> Any:
    """Build `kind` from the fields that it has, since later versions may add more."""
    return kind(**{name: fields[name] for name in kind.__dataclass_fields__ if name in fields})
