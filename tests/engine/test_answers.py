"""The judge gives the answers of transformers, and the grammar only overrides."""

from dataclasses import replace
from pathlib import Path

import pytest
from checkpoints import copy_tiny, edit_json, random_checkpoint
from support import (
    CASES,
    KNOWN,
    KNOWN_BY_ID,
    assert_drafts_change_nothing,
    assert_known_answers,
    case_named,
)

from stepeval_local import Case, Judge
from stepeval_local.engine import planning
from stepeval_local.engine.drafts import draft_for
from stepeval_local.engine.kv_cache import KVCache
from stepeval_local.native.context import Context

QUANTS = ["q4_k_m", "q8_0", "bf16"]


def limit_cells(monkeypatch, cells):
    plan = planning.plan_memory
    monkeypatch.setattr(planning, "plan_memory", lambda *a: replace(plan(*a), max_cells=cells))


@pytest.mark.parametrize(
    "quant", [pytest.param(q, marks=[] if q == "bf16" else pytest.mark.arm) for q in QUANTS]
)
def test_alone_and_in_a_batch(ggufs, quant):
    with Judge(ggufs[quant]) as judge:
        assert_known_answers(map(judge.evaluate, CASES))
        assert_known_answers(judge.evaluate_many(CASES))


@pytest.mark.parametrize("quant", QUANTS)
def test_in_a_cache_so_small_that_sequences_are_preempted(ggufs, quant, monkeypatch):
    limit_cells(monkeypatch, 384)
    monkeypatch.setattr("stepeval_local.engine.lengths.AnswerLengths.remaining", lambda *_: 1)
    starts, allocate = [], KVCache.allocate
    monkeypatch.setattr(
        KVCache, "allocate", lambda c, s: starts.append(s.generated) or allocate(c, s)
    )
    with Judge(ggufs[quant]) as judge:
        assert_known_answers(judge.evaluate_many(CASES * 2), KNOWN * 2)
    assert any(starts)  # One began again with part of its answer.


def test_a_step_number_out_of_range_is_overridden(judge):
    result = judge.evaluate(case_named("out-of-range"))
    assert result.verdict == "has_failure"
    assert set(result.critical_failures[0].L1_steps) <= {1, 2, 3, 4}
    assert result.usage.grammar_overrides >= 1


def test_the_answer_ends_with_its_json_whatever_the_model_would_add(judge):
    result = judge.evaluate(case_named("sign-off"))
    assert (result.verdict, result.reasoning) == ("no_failure", "Fine.")
    assert result.usage.grammar_overrides == 0


def test_stopping_before_the_verdict_is_an_error(judge):
    result = judge.evaluate(case_named("stops-early"))
    assert (result.verdict, result.reasoning, result.critical_failures) == (None, None, None)
    assert result.error.kind == "invalid_answer"
    assert result.error.raw == KNOWN_BY_ID["stops-early"]["answer"]


def test_the_grammar_never_picks_the_verdict(judge):
    result = judge.evaluate(case_named("string-failure"))
    assert (result.verdict, result.error.kind) == (None, "invalid_answer")
    assert "no clear verdict" in result.error.message


def test_a_cut_off_answer_is_an_error_that_keeps_its_text(tiny):
    with Judge(max_tokens=12) as judge:
        result = judge.evaluate(CASES[2])
    assert (result.error.kind, result.usage.completion_tokens) == ("truncated", 12)
    assert KNOWN[2]["answer"].startswith(result.error.raw)


def test_a_model_that_knows_no_json_gives_errors_and_no_abort():
    with Judge(random_checkpoint("random")[0], max_tokens=120, calibration=False) as judge:
        results = list(judge.evaluate_many(CASES))
    assert {result.error.kind for result in results} <= {"truncated", "invalid_answer"}
    assert all(result.usage.grammar_overrides for result in results)


@pytest.mark.parametrize("room", [-1, 0, 1, 10])
def test_a_prompt_that_leaves_no_room_is_too_long_and_never_shortened(room):
    example = KNOWN_BY_ID["tea-extra"]
    length = len(example["prompt_ids"])
    edit_json(copy_tiny() / "config.json", {"max_position_embeddings": length + room})
    with Judge("checkpoint", calibration=False) as judge:
        result = judge.evaluate(case_named("tea-extra"))
    assert (result.error.kind, result.usage.prompt_tokens) == ("too_long", length)
    assert result.usage.completion_tokens == max(room, 0)


def test_a_case_that_memory_cannot_hold_fails_alone_and_says_why(tiny, monkeypatch):
    limit_cells(monkeypatch, 256)
    with Judge() as judge:
        first, large, last = judge.evaluate_many([CASES[0], Case("g", ["a"], ["b"] * 99), CASES[1]])
    assert large.error.kind == "runtime"
    assert "--memory" in large.error.message
    assert_known_answers([first, last], KNOWN[:2])


def test_a_batch_that_fails_ends_only_its_own_cases(judge, monkeypatch):
    original, calls = Context.run, []

    def fail_once(context, spans):
        calls.append(spans)
        if len(calls) == 2:  # The prefix has run.
            raise RuntimeError("the device was lost")
        return original(context, spans)

    monkeypatch.setattr(Context, "run", fail_once)
    results, lost = list(judge.evaluate_many(CASES)), len(calls[1])
    assert 0 < lost < 10
    assert all("the device was lost" in result.error.message for result in results if result.error)
    assert sum(bool(result.error) for result in results) == lost
    kept = [(result, known) for result, known in zip(results, KNOWN, strict=True) if result.verdict]
    assert_known_answers(*zip(*kept, strict=True))


def test_a_cache_that_cannot_be_allocated_is_tried_smaller(judge, monkeypatch):
    original, tried = Context.__init__, []

    def refuse_large(context, model, capacity, *more):
        tried.append(capacity.cells)
        if capacity.cells > 512:
            raise MemoryError("no room")
        original(context, model, capacity, *more)

    monkeypatch.setattr(Context, "__init__", refuse_large)
    large, *others = judge.evaluate_many([Case("g", ["a"], ["b"] * 200), *CASES])
    assert (large.error.kind, "no room" in large.error.message) == ("runtime", True)
    assert_known_answers(others)
    assert tried[0] > 1024


def test_the_same_job_runs_the_same_batches_with_or_without_a_saved_prefix(tiny, monkeypatch):
    limit_cells(monkeypatch, 1024)
    original, runs = Context.run, []
    monkeypatch.setattr(Context, "run", lambda c, rows: runs[-1].append(rows) or original(c, rows))
    for _ in range(2):
        runs.append([])
        with Judge() as judge:
            assert_known_answers(judge.evaluate_many(CASES * 4), KNOWN * 4)
    assert runs[0][1:] == runs[1]


def test_a_damaged_prefix_state_is_rebuilt(tiny, home):
    def judge_one():
        with Judge() as judge:
            assert_known_answers([judge.evaluate(CASES[0])], KNOWN[:1])
        [state] = (home / "prompt-states").iterdir()
        return state, state.read_bytes()

    state, sound = judge_one()
    state.write_bytes(sound[:2000] + bytes(len(sound) - 2000))
    assert judge_one() == (state, sound)


def test_prefix_states_are_kept_apart_and_bounded(ggufs, home, monkeypatch):
    Path("other.md").write_text("Be strict. {goal} {reference_steps} {steps}")
    for quant, prompt in [("q8_0", None), ("bf16", None), ("bf16", "other.md")]:
        with Judge(ggufs[quant], prompt=prompt, max_tokens=1) as judge:
            judge.evaluate(CASES[0])
    sizes = [state.stat().st_size for state in (home / "prompt-states").iterdir()]
    assert len(sizes) == 3
    monkeypatch.setattr("stepeval_local.engine.prefix_cache.MAX_FOLDER_BYTES", max(sizes))
    with Judge(ggufs["q4_k_m"], max_tokens=1) as judge:
        judge.evaluate(CASES[0])
    assert len(list((home / "prompt-states").iterdir())) == 1


def test_drafts_change_nothing(judge, monkeypatch):
    assert_drafts_change_nothing(judge, monkeypatch)


def test_a_draft_is_what_followed_the_latest_match():
    phrase = list(range(8))
    assert draft_for([*phrase, 50, *phrase, 60, 61, *phrase]) == [60, 61, *phrase]
    assert draft_for([*phrase[1:], 60, *phrase]) == draft_for([1]) == []
