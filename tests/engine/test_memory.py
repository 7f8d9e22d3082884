import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROWS, run, write_jsonl

from stepeval_local import StepEvalError
from stepeval_local._util.units import GIB, MIB
from stepeval_local.engine import machine
from stepeval_local.engine.memory import plan_memory
from stepeval_local.model_format.shape import QWEN3_8B_Q4_K_M as SHAPE
from stepeval_local.native.devices import Device, back_ends

CELL = 144 * 1024
PROCESS = 192 * MIB


@given(st.floats(5.5, 64))
def test_weights_and_pool_fit_the_budget_and_use_it(gib):
    plan = plan_memory(SHAPE, int(gib * GIB), PROCESS, "cpu")
    assert 0.4 * GIB < gib * GIB - SHAPE.weight_bytes - plan.max_cells * CELL < 1.1 * GIB


def test_too_little_memory_says_how_much_is_needed():
    with pytest.raises(StepEvalError, match=r"does not fit in 4\.00 GiB.*about 5\.\d\d GiB"):
        plan_memory(SHAPE, 4 * GIB, PROCESS, "cpu")


@pytest.mark.parametrize(("free", "layers"), [([24], 37), ([8], 37), ([4], 17), ([4, 4], 37)])
def test_cuda_takes_the_layers_that_fit(free, layers):
    plan = plan_memory(SHAPE, 12 * GIB, PROCESS, "cuda", [gib * GIB for gib in free])
    assert plan.gpu_layers == layers
    assert plan.max_cells >= 7680
    on_gpu = (plan.gpu_layers - 1) * (SHAPE.layer_bytes + plan.max_cells * CELL // 36)
    assert on_gpu + 0.5 * GIB < (sum(free) - 0.7 * len(free)) * GIB


def test_metal_memory_counts_against_the_budget():
    metal, cuda = (
        plan_memory(SHAPE, 7 * GIB, PROCESS, kind, [40 * GIB]) for kind in ("metal", "cuda")
    )
    assert metal.max_cells * CELL + SHAPE.weight_bytes < 7 * GIB < cuda.max_cells * CELL


def test_a_full_gpu_is_an_error_if_asked_for_and_a_notice_if_not(monkeypatch):
    monkeypatch.setattr(machine, "devices", lambda: [Device("cuda", "a busy GPU", 500 * MIB)])
    with pytest.raises(StepEvalError, match="--device cpu"):
        machine.plan_for(SHAPE, "cuda", 12)
    plan, gpus = machine.plan_for(SHAPE, "auto", 12)
    assert (plan.device, gpus) == ("cpu", [])


@pytest.mark.skipif("cuda" in back_ends(), reason="this build has CUDA")
def test_a_missing_device_gives_the_install_command_before_any_download():
    done = run("judge", write_jsonl("cases.jsonl", ROWS), "--device", "cuda", status=1)
    assert "pip install" in done.stderr
    assert "-DGGML_CUDA=on" in done.stderr


@pytest.mark.skipif(back_ends() != ["cpu"], reason="this build has more than the CPU")
def test_an_idle_gpu_is_mentioned_once(monkeypatch, caplog):
    monkeypatch.setattr(machine.shutil, "which", lambda name: name)
    machine._mention_idle_gpu.cache_clear()
    assert machine.choose_gpus("auto") == machine.choose_gpus("auto") == []
    assert caplog.text.count("-DGGML_CUDA=on") == 1


def test_a_containers_limits_are_respected(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(f"{GIB}\n")
    (tmp_path / "cpu.max").write_text("150000 100000\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert machine.default_budget(SHAPE) == GIB * 9 // 10
    assert machine.default_threads() == 1


def test_a_given_budget_gives_the_same_plan_whatever_the_process_holds():
    first, _ = machine.plan_for(SHAPE, "cpu", 7)
    ballast = b"x" * (300 * MIB)
    assert machine.plan_for(SHAPE, "cpu", 7)[0] == first
    assert machine.plan_for(SHAPE, "cpu", 7, len(ballast))[0].max_cells < first.max_cells
