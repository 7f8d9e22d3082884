"""Turns a finished or stopped answer into a result. An error never becomes a verdict."""

from dataclasses import dataclass, replace

from stepeval_local._util.units import GIB
from stepeval_local.engine.memory import Plan
from stepeval_local.engine.request import Completion, FinishReason
from stepeval_local.protocol.answer import InvalidAnswer, assess
from stepeval_local.protocol.case import AnyCase, Case
from stepeval_local.protocol.verdict import verdict_of
from stepeval_local.records.result import CaseError, ErrorKind, JudgeInfo, Result, Usage


@dataclass(frozen=True)
class Outcomes:
    judge: JudgeInfo
    context_length: int
    plan: Plan

    def of(self, case: Case, prompt_tokens: int, done: Completion) -> Result:
        usage = Usage(prompt_tokens, len(done.tokens), len(done.overrides))
        result = replace(Result.about(case, self.judge), usage=usage)
        if done.finish_reason in (FinishReason.STOP, FinishReason.STOPPED_EARLY):
            try:
                answer = assess(done.text, done.overrides, case)
            except InvalidAnswer as invalid:
                kind: ErrorKind = "invalid_answer"
                message = str(invalid)
            else:
                failures = answer.critical_failures
                return replace(
                    result,
                    verdict=verdict_of(failures),
                    reasoning=answer.reasoning,
                    critical_failures=failures,
                )
        else:
            kind, message = self._why_unfinished(done, prompt_tokens)
        raw = done.text.decode(errors="replace") or None
        return replace(result, error=CaseError(kind, message, raw))

    def error(self, case: AnyCase, kind: ErrorKind, message: str) -> Result:
        return Result.about(case, self.judge, CaseError(kind, message))

    def _why_unfinished(self, done: Completion, prompt_tokens: int) -> tuple[ErrorKind, str]:
        prompt = f"The prompt has {prompt_tokens:,} tokens"
        match done.finish_reason:
            case FinishReason.LENGTH:
                return "truncated", (
                    f"The answer was not finished after {len(done.tokens):,} tokens. "
                    "Run again with a higher --max-tokens."
                )
            case FinishReason.CONTEXT_FULL:
                return "too_long", (
                    f"{prompt}, which leaves no room for a whole answer in the model's context "
                    f"of {self.context_length:,} tokens. Shorten the case or the prompt."
                )
            case FinishReason.OUT_OF_MEMORY:
                on_gpu = f", or with --device cpu if the {self.plan.device} device's memory is full"
                return "runtime", (
                    f"{prompt}, and memory has room for only {self.plan.max_cells:,} tokens of "
                    f"prompt and answer. Run again with --memory above {self.plan.budget / GIB:.2f}"
                    f"{on_gpu if self.plan.gpu_layers else ''}."
                )
        return "runtime", f"The model could not run: {done.detail}."
