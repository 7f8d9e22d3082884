"""Defines the result of judging one case, and converts it to and from a JSON record."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, Self, get_args

import msgspec

from stepeval_local._util import dotted
from stepeval_local._util.terminal import one_line
from stepeval_local.protocol.case import AnyCase, BadCase, BadCaseKind, LeftOut
from stepeval_local.protocol.verdict import Failure, Verdict, verdict_of
from stepeval_local.records.run_spec import RunPosition

FORMAT = 1
COPY_ONE_FILE = (
    "Calibration gives slightly different weights on each machine. Convert once, copy that one "
    "file to the others, and pass it to --model."
)

ErrorKind = Literal["input", "needs_review", "too_long", "truncated", "invalid_answer", "runtime"]
# How deep the fields of each part lie: 1 in `usage.cost`, and 2 in `critical_failures.0.note`.
_DEPTHS = {"error": 1, "usage": 1, "run": 1, "judge": 1, "critical_failures": 2}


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
class JudgeInfo:
    model: str
    revision: str | None
    quant: str
    fingerprint: str
    prompt_sha256: str
    max_tokens: int
    device: str
    version: str
    calibrated: bool = False

    @property
    def identity(self) -> tuple[str, str]:
        """The values that must be equal for two verdicts to count as the same judge's."""
        return self.fingerprint, self.prompt_sha256

    def is_other_calibration_of(self, other: Self) -> bool:
        """Whether the two have the same model and prompt, but were calibrated separately."""
        mine, theirs = ((j.model, j.revision, j.prompt_sha256) for j in (self, other))
        are_calibrated = self.calibrated and other.calibrated
        return are_calibrated and mine == theirs and self.fingerprint != other.fingerprint

    def __str__(self) -> str:
        revision = f"@{self.revision[:7]}" if self.revision else ""
        return (
            f"{self.model}{revision} {quant_in_words(self.quant, self.calibrated)} "
            f"(fingerprint {self.fingerprint[:12]}, prompt {self.prompt_sha256[:12]})"
        )


def quant_in_words(quant: str, calibrated: bool) -> str:
    """Describe a quantization. Only Q4_K_M can be calibrated, so only it says when it is not."""
    if calibrated:
        return f"{quant}, calibrated"
    return f"{quant}, not calibrated" if quant == "Q4_K_M" else quant


class CitedStep(NamedTuple):
    side: Literal["reference", "candidate"]
    number: int
    text: str


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Result:
    """A verdict or an error, never both, together with the case and the judge."""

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
    # The fields that a user added to the record. A nested one is named by a path: `usage.cost`.
    annotations: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def about(cls, case: AnyCase, judge: JudgeInfo, error: CaseError | None = None) -> Self:
        """Make a result for a case, with no verdict yet. A BadCase's problem becomes its error."""
        return cls(
            id=case.id,
            error=CaseError(case.kind, case.problem) if isinstance(case, BadCase) else error,
            goal=case.goal,
            reference_steps=case.reference_steps,
            candidate_steps=case.candidate_steps,
            metadata=case.metadata,
            left_out=list(case.left_out),
            run=case.origin,
            judge=judge,
        )

    @property
    def is_about_bad_case(self) -> bool:
        """Whether the error is in the case itself, so that no judge could have judged it."""
        return self.error is not None and self.error.kind in get_args(BadCaseKind)

    @property
    def needs_review(self) -> bool:
        """Whether it is about a change to a file that a person must look at."""
        return self.error is not None and self.error.kind == "needs_review"

    def cited_steps(self, failure: Failure) -> list[CitedStep]:
        """List the steps that a failure cites, skipping any step number that does not exist."""
        reference, candidate = self.reference_steps or [], self.candidate_steps or []
        return [
            *(CitedStep("reference", *step) for step in _numbered(reference, failure.L1_steps)),
            *(CitedStep("candidate", *step) for step in _numbered(candidate, failure.L2_steps)),
        ]

    def to_json(self) -> str:
        """Return the record as one line of ASCII JSON."""
        record = {"format": FORMAT, **_plain(self)}
        if record.pop("annotations"):
            record = json.loads(json.dumps(record, default=_plain))
            annotate(record, self.annotations)
        try:
            return json.dumps(record, default=_plain, allow_nan=False)
        except ValueError:  # JSON has no NaN, which data frames use for an empty cell.
            lax = json.dumps(record, default=_plain)
            return json.dumps(json.loads(lax, parse_constant=lambda _: None))

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = json.loads(self.to_json())
        return record

    def __repr__(self) -> str:
        outcome = f"error={self.error.kind!r}" if self.error else f"verdict={self.verdict!r}"
        return f"Result(id={self.id!r}, {outcome}, goal={one_line(self.goal, 60)!r})"

    def __str__(self) -> str:
        from stepeval_local.render.terminal import result_in_full

        return result_in_full(self)

    def _repr_html_(self) -> str:
        from stepeval_local.render.notebook import result_html

        return result_html(self)

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Make a result from a record. Raise ValueError if it is not a valid record."""
        if not isinstance(record, Mapping) or "format" not in record:
            raise ValueError('it has no "format" field')
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r} and this version reads {FORMAT}")
        result = msgspec.convert({**record, "annotations": {}}, cls)  # Its error is a ValueError.
        failures = result.critical_failures
        is_judged = failures is not None and result.verdict == verdict_of(failures)
        is_consistent = not result.verdict if result.error else is_judged
        if not is_consistent:
            raise ValueError("its verdict, failures and error contradict each other")
        added = annotations_in(record, _KNOWN)
        return replace(result, annotations=added) if added else result


_PARTS = {"error": CaseError, "usage": Usage, "run": RunPosition, "judge": JudgeInfo}
_KNOWN = {part: {each.name for each in fields(kind)} for part, kind in _PARTS.items()}
_KNOWN["critical_failures"] = {each.name for each in fields(Failure)}
_KNOWN[""] = {"format", *(each.name for each in fields(Result))} - {"annotations"}


def in_order(results: Iterable[tuple[int, Result]]) -> Iterator[Result]:
    """Yield results in index order, each as soon as all earlier ones have arrived."""
    early: dict[int, Result] = {}
    due = 0
    for index, result in results:
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1
    yield from (early[index] for index in sorted(early))  # These follow a missing index.


def _numbered(steps: Sequence[str], numbers: Iterable[int]) -> Iterable[tuple[int, str]]:
    return {n: steps[n - 1] for n in numbers if 1 <= n <= len(steps)}.items()


def _plain(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def is_nested(path: str) -> bool:
    return "." in path and path.partition(".")[0] in _DEPTHS


def annotations_in(record: Mapping[str, Any], known: Mapping[str, Set[str]]) -> dict[str, Any]:
    """Return the fields that a user added, by path.

    `known` lists the standard fields of each part, and under "" those of the record itself.
    """
    parts = [
        ("", "", record),
        *((name, f"{name}.", record[name]) for name in _DEPTHS if name in record),
    ]
    failures = enumerate(record.get("critical_failures") or [])
    parts += [("critical_failures", f"critical_failures.{n}.", each) for n, each in failures]
    return {
        prefix + name: part[name]
        for kind, prefix, part in parts
        if isinstance(part, dict) and not part.keys() <= known[kind]
        for name in part
        if name not in known[kind]
    }


def annotate(record: dict[str, Any], annotations: Mapping[str, Any]) -> None:
    for path, value in annotations.items():
        *parents, name = path.split(".", _DEPTHS[path.partition(".")[0]] if is_nested(path) else 0)
        part = dotted.pick(record, ".".join(parents)) if parents else record
        if isinstance(part, dict):
            part[name] = value
