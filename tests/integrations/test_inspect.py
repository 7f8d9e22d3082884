import asyncio
import math
import shutil
import sys
from pathlib import Path

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Target
from inspect_ai.solver import TaskState
from support import CASES, KNOWN, ROOT, assert_known_answers, case_named, run

from stepeval_local import read_cases
from stepeval_local.integrations.inspect import _shared_judge, stepeval
from stepeval_local.native.context import Context
from stepeval_local.protocol.case import case_key
from stepeval_local.protocol.prompt import numbered

pytestmark = pytest.mark.usefixtures("tiny")


def mock_model(cases):
    """Answers each sample with its case's candidate, as a chatty model would write it."""

    def answer(messages, *_):
        steps = cases[int(messages[0].metadata["case"])].candidate_steps
        plan = f"\n\nHere is a plan:\n{numbered(steps)}" if steps else ""
        output = ModelOutput.from_content("mock", f"<think>Hm.</think>{plan}")
        output.usage = ModelUsage()
        return output

    return get_model("mockllm/model", custom_outputs=answer, memoize=False)


def test_concurrent_samples_share_one_judge_and_an_error_is_unscored(monkeypatch):
    cases = [*CASES, case_named("stops-early")]
    samples = [
        Sample(
            [{"role": "user", "content": case.goal, "metadata": {"case": number}}],
            target=numbered(case.reference_steps) if number % 2 else case.reference_steps,
        )
        for number, case in enumerate(cases)
    ]
    sizes, original = [], Context.run
    monkeypatch.setattr(
        Context,
        "run",
        lambda c, rows: sizes.append(len({r.seq_id for r in rows})) or original(c, rows),
    )
    _shared_judge.cache_clear()
    [log] = eval(
        Task(samples, scorer=stepeval()), mock_model(cases), max_samples=64, display="none"
    )

    *judged, failed = (
        sample.scores["stepeval"] for sample in sorted(log.samples, key=lambda s: s.id)
    )
    assert_known_answers([score.metadata for score in judged], KNOWN)
    assert [score.value for score in judged[:3]] == ["C", "C", "I"]
    assert math.isnan(failed.value)
    assert log.results.scores[0].metrics["accuracy"].value == pytest.approx(12 / 31)
    assert _shared_judge.cache_info().misses == 1
    assert max(sizes) > 2


def test_the_example_runs_and_the_entry_point_registers_the_scorer():
    inspect = {"command": Path(sys.executable).with_name("inspect")}
    shutil.copy(ROOT / "examples" / "inspect_task.py", ".")
    run(
        "eval",
        "inspect_task.py",
        "--model",
        "mockllm/model",
        "--display",
        "none",
        "--no-score",
        **inspect,
    )
    [path] = Path("logs").iterdir()
    scorer = ["--scorer", "stepeval_local/stepeval", "-S", "max_tokens=150"]
    run("score", path, *scorer, "--overwrite", "--action", "overwrite", **inspect)
    log = read_eval_log(list_eval_logs("logs")[0])
    assert [s.scores["stepeval"].metadata["judge"]["max_tokens"] for s in log.samples] == [150, 150]
    assert {s.scores["stepeval"].metadata["goal"] for s in log.samples} == {
        "Brew tea",
        "Sow a bean",
    }


@pytest.mark.parametrize(("reply", "steps"), [("", []), (" \n", []), ('["Boil', ['["Boil'])])
def test_a_silent_or_broken_reply_is_judged(reply, steps):
    output = ModelOutput.from_content("mock", reply)
    state = TaskState("mock", 1, 1, CASES[0].goal, [], output=output)
    score = asyncio.run(stepeval(max_tokens=150)(state, Target(CASES[0].reference_steps)))
    assert score.metadata["candidate_steps"] == steps
    assert steps or score.value == "I"


def test_a_refusal_is_judged_and_a_failed_request_is_unscored():
    def score(stop_reason):
        output = ModelOutput.from_content("mock", "Sorry.", stop_reason, error="Sorry.")
        state = TaskState("mock", 1, 1, CASES[0].goal, [], output=output)
        return asyncio.run(stepeval(max_tokens=150)(state, Target(CASES[0].reference_steps)))

    assert score("content_filter").metadata["candidate_steps"] == []
    assert math.isnan(score("model_length").value)


@pytest.mark.parametrize("log_format", ["eval", "json"])
def test_inspects_own_logs_are_read(log_format):
    samples = [
        Sample(
            [{"role": "user", "content": case.goal, "metadata": {"case": number}}],
            target=case.reference_steps,
        )
        for number, case in enumerate(CASES[:2])
    ]
    [log] = eval(Task(samples, epochs=2), mock_model(CASES), log_format=log_format, display="none")
    read = sorted(read_cases(log.location), key=lambda case: (case.metadata["epoch"], case.id))
    assert [*map(case_key, read)] == [*map(case_key, CASES[:2])] * 2
