"""How fast this machine has judged, kept so that a dry run can estimate a job. No text is in it."""

import json
import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

import msgspec

from stepeval_local._util import defaults
from stepeval_local._util.defaults import default_model
from stepeval_local._util.files import replacing
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.models import cache
from stepeval_local.protocol.case import HasProcedures
from stepeval_local.records.result import Result

_FEWEST_CASES = 4
_PLENTY_OF_CASES = 100  # Fewer never replace a measurement on more.
# A case's cost, in characters of its own text: the prompt after it, and each token of its answer.
_AFTER_THE_CASE, _ANSWER_TOKEN = 1000, 8


@dataclass(frozen=True)
class Speed:
    cases: int
    seconds_a_case: float
    characters: float
    answer_tokens: float

    def seconds_for(self, cases: Sequence[HasProcedures]) -> float:
        fixed = _AFTER_THE_CASE + _ANSWER_TOKEN * self.answer_tokens
        cost = sum(_characters(case) + fixed for case in cases)
        return self.seconds_a_case * cost / (self.characters + fixed)


def known_speed(options: JudgeOptions) -> Speed | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(_path(options).read_bytes(), type=Speed)
    return None


def remember_speed(options: JudgeOptions, results: Sequence[Result], seconds: float) -> None:
    answered = [result for result in results if result.usage.completion_tokens]
    known = known_speed(options)
    if len(answered) < min(known.cases if known else _FEWEST_CASES, _PLENTY_OF_CASES):
        return
    tokens = fmean(result.usage.completion_tokens for result in answered)
    speed = Speed(len(answered), seconds / len(answered), fmean(map(_characters, answered)), tokens)
    with suppress(OSError):  # A cache that cannot be written only costs the estimate.
        (path := _path(options)).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(asdict(speed)))


def _path(options: JudgeOptions) -> Path:
    model = os.fspath(options.model or default_model())
    model = str(Path(model).resolve()) if Path(model).exists() else model
    settings = options.quant or defaults.QUANT, options.device, options.threads, options.memory
    key = platform.node(), model, str(options.prompt), settings
    return cache.home() / "speeds" / f"{cache.short_digest(key)}.json"


def _characters(case: HasProcedures) -> int:
    return sum(
        map(len, [case.goal or "", *(case.reference_steps or []), *(case.candidate_steps or [])])
    )
