"""Builds the calibration text: the prompt, the packaged sample cases and the model's answers."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from queue import Queue

import numpy as np
from numpy.typing import NDArray

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.progress import Glimpse, progress
from stepeval_local._util.waiting import next_from
from stepeval_local.engine.request import Completion, FinishReason, Request
from stepeval_local.model_format.model_file import ModelFile
from stepeval_local.protocol.case import Case
from stepeval_local.runtime.fit import Resources
from stepeval_local.runtime.runtime import Runtime

# How much a token's error counts. The answers hold the verdict, and the prefix is only read.
_PREFIX_WEIGHT, _CASE_WEIGHT, _ANSWER_WEIGHT = 0.25, 0.5, 1.0
LONGEST_ANSWER = 256
_TITLE = "Calibrating, 1 of 2: judging sample cases"
# The time grows with the tokens, so a prompt that adds many to each case gets fewer cases.
_CASE_TOKENS = 6000
# Answers take longest, so a model that writes long ones gets fewer cases too.
_ANSWER_TOKENS = 2300


@dataclass(frozen=True)
class Exchange:
    prompt: list[int]  # What follows the shared prefix.
    answer: list[int]


@dataclass(frozen=True)
class CalibrationText:
    """The text to calibrate on. Each array has a row a token: the prefix, then each exchange."""

    prefix: list[int]
    exchanges: list[Exchange]

    @cached_property
    def tokens(self) -> NDArray[np.intp]:
        own = (token for each in self.exchanges for token in each.prompt + each.answer)
        return np.array([*self.prefix, *own], np.intp)

    @cached_property
    def positions(self) -> NDArray[np.intp]:
        return np.concatenate(
            [shared + np.arange(len(rows)) for shared, rows in self.sequences()], dtype=np.intp
        )

    @cached_property
    def weights(self) -> NDArray[np.float32]:
        weights = [_PREFIX_WEIGHT] * len(self.prefix)
        for each in self.exchanges:
            weights += [_CASE_WEIGHT] * len(each.prompt) + [_ANSWER_WEIGHT] * len(each.answer)
        return np.array(weights, np.float32)

    def sequences(self) -> Iterator[tuple[int, range]]:
        """Yield, for each sequence, how many prefix tokens come before it, and its own rows."""
        rows = range(len(self.prefix))
        if rows:
            yield 0, rows
        for each in self.exchanges:
            rows = range(rows.stop, rows.stop + len(each.prompt) + len(each.answer))
            yield len(self.prefix), rows


def calibration_cases() -> list[Case]:
    """Load the sample cases. Valid and broken plans alternate, so the first few are varied too."""
    lines = (resources.files(__package__) / "cases.jsonl").read_bytes().splitlines()
    return [Case(**json.loads(line)) for line in lines]


def answered_text(
    file: ModelFile, machine: Resources, answers: dict[int, list[int]], save: Callable[[], None]
) -> CalibrationText:
    """Have the model answer the sample cases, and return the whole calibration text.

    `answers` holds the known answers by case index. New ones are added, each followed by `save()`.
    """
    runtime = Runtime(file, machine, LONGEST_ANSWER, prefix_folder=None)
    finished: Queue[tuple[int, Completion] | None] = Queue()

    def request(index: int) -> Request:
        return runtime.request(
            cases[index], prompts[index], lambda done: finished.put((index, done)), lambda: False
        )

    def glimpse() -> Glimpse:
        now = runtime.worker.activity()
        return Glimpse(now.under_way, "" if now.prefix_done == 1 else "Reading the prompt")

    with closing(runtime.worker) as worker:
        prefix, cases = runtime.encoder.prefix(), calibration_cases()
        prompts = _first_prompts(map(runtime.encoder.encode, cases), len(prefix))
        waiting = [index for index in range(len(prompts)) if index not in answers]
        worker.ended.add_done_callback(lambda _: finished.put(None))
        worker.submit(map(request, waiting))
        with progress(_TITLE, len(waiting), show_count=True, glimpse=glimpse) as advance:
            while not (enough := _cases_that_suffice(answers, len(prompts))):
                if not (delivered := next_from(finished)):
                    raise StepEvalError(f"The engine stopped: {worker.ended.exception()}.")
                index, done = delivered
                if done.finish_reason == FinishReason.ERROR:
                    raise StepEvalError(f"{file.name} could not answer a case: {done.detail}.")
                answers[index] = list(done.tokens)
                save()
                advance(1)
    own = (
        Exchange(prompt[len(prefix) :], answers[index])
        for index, prompt in enumerate(prompts[:enough])
    )
    return CalibrationText(prefix, list(own))


def _cases_that_suffice(answers: dict[int, list[int]], cases: int) -> int | None:
    """Count the first cases that hold enough answer tokens. Return None while one is unanswered.

    To take whichever finish first would leave out the long answers, which are mostly failures.
    """
    tokens = 0
    for index in range(cases):
        if index not in answers:
            return None
        tokens += len(answers[index])
        if tokens >= _ANSWER_TOKENS:
            return index + 1
    return cases


def _first_prompts(prompts: Iterable[list[int]], prefix_tokens: int) -> list[list[int]]:
    chosen, tokens = [], 0
    for prompt in prompts:
        chosen.append(prompt)
        tokens += len(prompt) - prefix_tokens
        if tokens >= _CASE_TOKENS:
            break
    return chosen
