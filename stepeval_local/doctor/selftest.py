"""Records a few prompts and verdicts when a bundle is packed, and checks them once installed.

Rounding can flip one near tie in the reasoning, which changes all the text after it. So the check
does not let the model write freely. It replays the recorded answer up to its verdict, and asks only
whether the model still chooses that verdict, which it first chose by a wide margin.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stepeval_local._util.waiting import result_of
from stepeval_local.engine.request import Completion
from stepeval_local.judge.judge import Judge
from stepeval_local.protocol.answer import verdict_offset
from stepeval_local.protocol.case import Case

_WIDE_MARGIN = 2.0  # In logits. Other kernels and processors move them by a few tenths.
_KEPT = 4
_PROCEDURES = {
    "Cook a crêpe": ["Heat a pan to 200 °C.", "Pour the batter.", "Flip the crêpe."],
    "Brew tea": ["Boil water.", "Put a bag in a cup.", "Pour the water.", "Wait."],
    "Sow a bean": ["Fill a pot.", "Push the bean in.", "Water the pot."],
    "Pump a tyre": ["Open the valve.", "Fit the pump.", "Pump.", "Close the valve."],
}


def built_in_cases() -> Iterator[Case]:
    for goal, steps in _PROCEDURES.items():
        first, second, *rest = steps
        for candidate in (steps, [first, *rest], [*steps, "Tidy up."], [second, first, *rest]):
            yield Case(goal, steps, candidate)


def self_test_path(gguf: Path) -> Path:
    return gguf.with_suffix(".self-test.json")


def make_self_test(judge: Judge) -> dict[str, Any]:
    """Record a self-test. Prefer cases with a confident verdict: others check only the tokens."""
    traces = [(case, judge.trace(case)) for case in built_in_cases()]
    entries = [_entry(case, *result_of(trace)) for case, trace in traces]
    entries.sort(key=lambda entry: entry["verdict"] is None)
    return {"judge": list(judge.info.identity), "cases": entries[:_KEPT]}


def run_self_test(judge: Judge, path: Path) -> str:
    """Run a self-test and describe what passed. Raise ValueError if anything differs."""
    test = json.loads(path.read_bytes())
    if test["judge"] != list(judge.info.identity):
        raise ValueError(f"{path.name} was made with another model or prompt")
    traces = [judge.trace(Case(*entry["case"]), entry["answer"]) for entry in test["cases"]]
    for number, (entry, trace) in enumerate(zip(test["cases"], traces, strict=True), 1):
        prompt, done = result_of(trace)
        if prompt != entry["prompt"]:
            raise ValueError(f"case {number} is tokenized differently than when it was packed")
        replayed = [choice.token for choice in done.trace] == entry["answer"]
        if entry["verdict"] and not (replayed and done.trace[-1].margin > 0):
            raise ValueError(
                f"case {number} no longer gets the verdict {entry['verdict']} {done.detail}".strip()
            )
    verdicts = sum(bool(entry["verdict"]) for entry in test["cases"])
    return f"{len(traces)} prompts and {verdicts} verdicts match those recorded in the bundle"


def _entry(case: Case, prompt: list[int], done: Completion) -> dict[str, Any]:
    offset = verdict_offset(done.text)
    answer = [choice for choice in done.trace if offset is not None and choice.span.start <= offset]
    verdict = None
    if offset is not None and answer[-1].margin >= _WIDE_MARGIN:
        verdict = "no_failure" if done.text[offset] == ord("]") else "has_failure"
    return {
        "case": [case.goal, case.reference_steps, case.candidate_steps],
        "prompt": prompt,
        "answer": [choice.token for choice in (answer if verdict else done.trace[:1])],
        "verdict": verdict,
    }
