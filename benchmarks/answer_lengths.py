"""`stepeval-local`, with each answer ending after its case's `answer_tokens`.

A random model never ends an answer. A peer is given the length as its request's limit. Our
scheduler must not know it, since it would not know a real model's, so the sampler stops instead.
"""

from typing import Any

from stepeval_local.cli import main
from stepeval_local.engine.request import FinishReason, Request
from stepeval_local.engine.sampler import Sampler
from stepeval_local.judge.judge import Judge


def end_answers_as_told() -> None:
    lengths: dict[int, int] = {}
    make_request, sample = Judge._request, Sampler.sample

    def request(judge: Judge, job: Any, case: Any, *more: Any) -> Request:
        made = make_request(judge, job, case, *more)
        lengths[id(made)] = case.metadata["answer_tokens"]
        return made

    def sample_or_end(sampler: Sampler, logits: Any) -> int | FinishReason:
        token = sample(sampler, logits)
        return FinishReason.LENGTH if sampler._tokens == lengths.get(id(sampler.request)) else token

    setattr(Judge, "_request", request)  # noqa: B010
    setattr(Sampler, "sample", sample_or_end)  # noqa: B010


if __name__ == "__main__":
    end_answers_as_told()
    main()
