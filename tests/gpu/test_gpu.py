"""The engine on a GPU back end. STEPEVAL_TEST_DEVICE names it, and CI gives it software Vulkan."""

import os
from contextlib import closing
from dataclasses import replace

import pytest
from support import (
    CASES,
    KNOWN,
    ROWS,
    assert_drafts_change_nothing,
    assert_known_answers,
    records_of,
    write_jsonl,
)

from stepeval_local import Judge
from stepeval_local.engine import planning
from stepeval_local.engine.kv_cache import KVCache
from stepeval_local.engine.lengths import AnswerLengths
from stepeval_local.model_format.model_file import read_model_file
from stepeval_local.native.context import Capacity, Context
from stepeval_local.native.library import captured_log
from stepeval_local.native.model import Model
from stepeval_local.native.workspace import buffers_in

DEVICE = os.environ.get("STEPEVAL_TEST_DEVICE", "vulkan")
SOME = slice(0, 8)

pytestmark = pytest.mark.usefixtures("tiny")


def change_plan(monkeypatch, **changes):
    plan = planning.plan_memory
    monkeypatch.setattr(planning, "plan_memory", lambda *given: replace(plan(*given), **changes))


def test_the_command_with_all_layers():
    records = records_of("judge", write_jsonl("cases.jsonl", ROWS), "--device", DEVICE, timeout=900)
    assert_known_answers(records)
    assert records[0]["judge"]["device"] == DEVICE


def test_with_some_layers(monkeypatch):
    change_plan(monkeypatch, gpu_layers=2)
    with Judge(device=DEVICE) as judge:
        assert_known_answers(judge.evaluate_many(CASES[SOME]), KNOWN[SOME])


def test_in_a_cache_so_small_that_sequences_are_preempted(monkeypatch):
    change_plan(monkeypatch, max_cells=256)
    starts, allocate = [], KVCache.allocate
    monkeypatch.setattr(
        KVCache, "allocate", lambda c, s: starts.append(s.generated) or allocate(c, s)
    )
    monkeypatch.setattr(AnswerLengths, "remaining", lambda *_: 1)
    with Judge(device=DEVICE) as judge:
        assert_known_answers(judge.evaluate_many(CASES[SOME]), KNOWN[SOME])
    assert any(starts)


def test_with_a_saved_prefix(monkeypatch):
    starts, run = [], Context.run
    monkeypatch.setattr(
        Context, "run", lambda c, spans: starts.append(spans[0].start) or run(c, spans)
    )
    for is_saved in (False, True):
        starts.clear()
        with Judge(device=DEVICE) as judge:
            assert_known_answers([judge.evaluate(CASES[2])], KNOWN[2:3])
        assert (0 not in starts) == is_saved


def test_an_allocation_that_really_fails_is_tried_smaller(monkeypatch):
    """The first context is asked for with tensors larger than a Vulkan buffer may be."""
    opened, original = [], Context.__init__

    def first_too_large(context, model, capacity, *more):
        opened.append(capacity.cells)
        original(context, model, capacity if opened[1:] else replace(capacity, cells=2**25), *more)

    with Judge(device=DEVICE) as judge:
        monkeypatch.setattr(Context, "__init__", first_too_large)
        assert_known_answers(judge.evaluate_many(CASES[SOME]), KNOWN[SOME])
    assert opened[1] < opened[0]


@pytest.mark.parametrize("memory", [0.4, 1])
def test_the_plan_covers_the_real_buffers(tiny, memory):
    shape = read_model_file(tiny).shape
    plan, gpus = planning.plan_for(shape, 512, DEVICE, memory, path=tiny)
    capacity = Capacity(plan.max_cells, plan.max_sequences, plan.batch_tokens)
    with captured_log() as log, closing(Model(tiny, gpus, plan.gpu_layers)) as model:
        Context(model, capacity, 1).close()
    real = buffers_in(log, "model", "KV", "compute", "output")
    assert 0.9 * plan.gpu.of(plan.max_cells) < real.gpu < plan.gpu.of(plan.max_cells) + 2**20
    assert real.host < plan.host.of(plan.max_cells) - planning.PROCESS_BYTES + 2**20


def test_the_doctor_times_both():
    [report] = records_of("doctor", "--device", DEVICE, timeout=900)
    checks = {check["name"]: check for check in report["checks"]}
    gpu, cpu = checks["speed"], checks["cpu speed"]
    assert f"on {DEVICE}" in gpu["detail"]
    assert (cpu["status"] == "warning") == (cpu["cases_per_hour"] > gpu["cases_per_hour"])
    [auto] = records_of("judge", write_jsonl("cases.jsonl", ROWS[:1]))
    assert (auto["judge"]["device"] == "cpu") == ("llvmpipe" in checks["device"]["detail"])


def test_drafts_change_nothing(monkeypatch):
    with Judge(device=DEVICE) as judge:
        assert_drafts_change_nothing(judge, monkeypatch)
