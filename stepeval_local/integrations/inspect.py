"""A scorer for Inspect, registered as `stepeval_local/stepeval`."""

import asyncio
import threading
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import TaskState

from stepeval_local._util import defaults
from stepeval_local.inputs.cases import case_from_values
from stepeval_local.inputs.inspect_log import inspect_replies
from stepeval_local.judge.options import JudgeOptions

if TYPE_CHECKING:
    from stepeval_local.judge.judge import Judge

_loading = threading.Lock()


@scorer(metrics=[accuracy(), stderr()])
def stepeval(
    model: str | None = None,
    *,
    quant: str | None = None,
    calibration: bool = True,
    prompt: str | None = None,
    max_tokens: int = defaults.MAX_TOKENS,
    device: str = "auto",
    threads: int | None = None,
    memory: float | None = None,
) -> Scorer:
    """Judge the completion as a procedure for the input's goal, with the target as reference.

    A procedure with no critical failure is correct, so accuracy is the valid-plan rate. The
    arguments are those of `Judge`.
    """
    # A wrong option is refused here, before any sample runs.
    options = JudgeOptions(model, quant, calibration, prompt, max_tokens, device, threads, memory)

    def load() -> "Judge":
        with _loading:
            return _shared_judge(options)

    async def score(state: TaskState, target: Target) -> Score:
        # Inspect stores a text target as a one-item list, so only a longer list is a list of steps.
        reference = list(target) if len(target) > 1 else target.text
        answer = state.output.completion
        reply = inspect_replies(state.output.model_dump())[0]
        if reply.problem:
            return Score.unscored(reason="scoring_failed", explanation=reply.problem)
        case = case_from_values(state.input_text, reference, reply.value).case
        if case.candidate_steps is None:
            # Judge broken JSON as one step. Leaving it unscored would inflate the accuracy.
            case = case_from_values(state.input_text, reference, []).case
            case = replace(case, candidate_steps=[answer.strip()])
        judge = await asyncio.to_thread(load)
        result = await judge.evaluate_async(case)
        details: dict[str, Any] = {"answer": answer, "metadata": result.to_dict()}
        if result.error:
            reason = "scoring_failed" if result.error.kind == "input" else "grader_failed"
            return Score.unscored(reason=reason, explanation=result.error.message, **details)
        value = CORRECT if result.verdict == "no_failure" else INCORRECT
        return Score(value=value, explanation=result.reasoning, **details)

    return score


@cache
def _shared_judge(options: JudgeOptions) -> "Judge":
    """Return the Judge that all samples and tasks share until the process ends."""
    # Inspect loads this module in every run, whether or not the scorer is used.
    from stepeval_local.judge.judge import Judge

    return Judge(**vars(options))
