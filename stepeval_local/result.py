"""What judging one case gives, and its form as a line of a results file."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from stepeval_local.protocol.case import AnyCase, LeftOut

FORMAT = 1

Verdict = Literal["no_failure", "has_failure"]
ErrorKind = Literal["input", "too_long", "truncated", "invalid_answer", "runtime"]

_AS_JSON: dict[object, type] = {Any: object, Literal: str, Sequence: list, Mapping: dict}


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
    cases_sha256: str | None = None  # Of all cases as they were read: one file can give several.
    sample: int | None = None
    seed: int | None = None
    shard: str | None = None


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
    left_out: Sequence[LeftOut] = field(default_factory=list)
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
            left_out=list(case.left_out),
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
        error, failures, run = record["error"], record["critical_failures"], record["run"]
        if record["verdict"] != (None if error else verdict_of(failures)):
            raise ValueError("its verdict, failures and error disagree")
        parts = {
            "error": _build(CaseError, error) if error else None,
            "critical_failures": None if error else [_build(Failure, each) for each in failures],
            "left_out": [_build(LeftOut, each) for each in record.get("left_out", [])],
            "usage": _build(Usage, record["usage"]),
            "run": _build(RunPosition, run) if run else None,
            "judge": _build(JudgeInfo, record["judge"]),
        }
        result: Self = _build(cls, {**record, **parts})
        return result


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


def _build(kind: Any, fields: Mapping[str, Any]) -> Any:
    """Make `kind` from the fields that it has, since later versions may add more."""
    known = {}
    for name, outer, inner in _field_types(kind):
        if name in fields:
            known[name] = value = fields[name]
            if not isinstance(value, outer) or (inner and value and set(map(type, value)) != inner):
                raise ValueError(f"its {name} has the wrong type")
    return kind(**known)


@cache
def _field_types(kind: Any) -> list[tuple[str, Any, set[type] | None]]:
    """For each field, the types that its JSON value may have, and that of a list's items."""
    table = []
    for name, hint in get_type_hints(kind).items():
        options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        origins = [get_origin(option) or option for option in options]
        outer = tuple(_AS_JSON.get(origin, origin) for origin in origins)
        table.append((name, outer, set(get_args(options[0])) if outer[0] is list else None))
    return table
