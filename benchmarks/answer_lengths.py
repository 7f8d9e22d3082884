"""Run `stepeval-local`, but end each answer after its case's `answer_tokens`.

A random model never ends an answer. Other programs get the length as their request's limit. Our
scheduler must not know it, since it would not know a real model's, so the sampler stops instead.
"""

from typing import Any

from stepeval_local.cli import main
from stepeval_local.engine.request import FinishReason, Request
from stepeval_local.engine.sampler import Sampler
from stepeval_local.runtime.runtime import Runtime


def end_answers_as_told() -> None:
    lengths: dict[int, int] = {}
    make_request, sample = Runtime.request, Sampler.sample

    def request(runtime: Runtime, case: Any, *more: Any) -> Request:
        made = make_request(runtime, case, *more)
        lengths[id(made)] = case.metadata["answer_tokens"]
        return made

    def sample_or_end(sampler: Sampler, logits: Any) -> int | FinishReason:
        token = sample(sampler, logits)
        is_last = len(sampler._tokens) == lengths.get(id(sampler.request))
        return FinishReason.LENGTH if is_last else token

    setattr(Runtime, "request", request)  # noqa: B010
    setattr(Sampler, "sample", sample_or_end)  # noqa: B010


if __name__ == "__main__":
    end_answers_as_told()
    main()
