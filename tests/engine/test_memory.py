import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from checkpoints import random_checkpoint
from hypothesis import given
from hypothesis import strategies as st
from support import ROWS, run, write_jsonl

from stepeval_local import StepEvalError, convert
from stepeval_local._util.units import GIB, MIB
from stepeval_local.engine import gpus, machine
from stepeval_local.engine.memory import Gpus, plan_memory
from stepeval_local.engine.planning import PROCESS_BYTES, plan_for
from stepeval_local.model_format.model_file import read_model_file
from stepeval_local.model_format.shape import QWEN3_8B_Q4_K_M as SHAPE
from stepeval_local.native.context import Capacity, Context, Span
from stepeval_local.native.devices import Device, back_ends
from stepeval_local.native.model import Model

CELL = 144 * 1024
ONE_CASE = 3300  # Cells, with a prompt of 2,900 tokens.


def planned(gib, *on_gpus):
    return plan_memory(
        SHAPE, int(gib * GIB), PROCESS_BYTES, ONE_CASE, Gpus(*on_gpus) if on_gpus else None
    )


@pytest.fixture
def laptop(monkeypatch):
    """Makes this a machine with so many GiB, half of them in use, and these GPUs."""

    def describe(gib, *devices):
        memory = psutil.virtual_memory()._replace(
            total=int(gib * GIB), available=int(gib * GIB / 2)
        )
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
        held = psutil.Process().memory_info()._replace(rss=100 * MIB)
        monkeypatch.setattr(psutil.Process, "memory_info", lambda _: held)
        monkeypatch.setattr(gpus, "devices", lambda: devices)

    return describe


@given(st.floats(5.8, 40))
def test_weights_and_cache_fit_the_budget_and_use_it(gib):
    assert 0.4 * GIB < gib * GIB - SHAPE.weight_bytes - planned(gib).max_cells * CELL < 1.1 * GIB


def test_too_little_memory_says_how_much_is_needed_and_that_much_is_enough():
    with pytest.raises(
        StepEvalError, match=r"does not fit in 5\.50 GiB.*about 5\.\d\d GiB"
    ) as refusal:
        planned(5.5)
    assert planned(float(str(refusal.value).split("about ")[1][:4])).max_cells >= ONE_CASE


@pytest.mark.parametrize("gib", [7.0, 7.4, 7.7])
def test_an_8_gb_laptop_holds_a_long_case_by_default(laptop, gib):
    laptop(gib)
    plan, _ = plan_for(SHAPE, ONE_CASE, "auto", None)
    assert plan.max_cells > 2900 + 2048
    assert plan.budget <= (gib - 1) * GIB


def test_an_8_gb_mac_offloads_every_layer(laptop):
    laptop(8, Device("metal", "Apple M1", 8 * GIB * 2 // 3, shares_memory=True))
    plan, _ = plan_for(SHAPE, ONE_CASE, "auto", None)
    assert (plan.gpu_layers, plan.max_cells > ONE_CASE) == (37, True)
    assert plan.gpu.of(plan.max_cells) < 8 * GIB * 2 // 3


@pytest.mark.parametrize(("free", "layers"), [([24], 37), ([8], 37), ([4], 18), ([4, 4], 37)])
def test_a_card_takes_the_layers_that_fit(free, layers):
    plan = planned(12, "cuda", [gib * GIB for gib in free], False)
    assert (plan.gpu_layers, plan.max_cells >= 8192) == (layers, True)
    on_gpu = (plan.gpu_layers - 1) * (SHAPE.layer_bytes + plan.max_cells * CELL // 36)
    assert on_gpu + 0.5 * GIB < (sum(free) - 0.7 * len(free)) * GIB


def test_an_integrated_gpus_memory_counts_against_the_budget():
    shared, own = (planned(7, "vulkan", [40 * GIB], shares) for shares in (True, False))
    assert shared.max_cells * CELL + SHAPE.weight_bytes < 7 * GIB
    assert own.max_cells * CELL + SHAPE.weight_bytes > 9 * GIB


def test_a_full_gpu_is_an_error_if_asked_for_and_passed_over_if_not(laptop):
    laptop(16, Device("cuda", "a busy GPU", 500 * MIB))
    with pytest.raises(StepEvalError, match="--device cpu"):
        plan_for(SHAPE, ONE_CASE, "cuda", 12)
    plan, chosen = plan_for(SHAPE, ONE_CASE, "auto", 12)
    assert (plan.device, chosen) == ("cpu", [])


def test_auto_prefers_a_card_and_never_takes_a_software_renderer(laptop):
    software, card = Device("vulkan", "llvmpipe (LLVM)", GIB), Device("vulkan", "Radeon", GIB)
    integrated = Device("vulkan", "Iris Xe", GIB, shares_memory=True)
    for present, chosen in [
        ([software, integrated, card], [card]),
        ([software, integrated], [integrated]),
        ([software], []),
    ]:
        laptop(16, *present)
        assert gpus.choose_gpus("auto") == chosen
    assert gpus.choose_gpus("vulkan") == [software]


def test_a_missing_device_gives_the_install_command_before_any_download():
    absent = next(kind for kind in ("cuda", "metal") if kind not in back_ends())
    done = run("judge", write_jsonl("cases.jsonl", ROWS), "--device", absent, status=1)
    assert "pip install" in done.stderr
    assert f"--config-settings=cmake.args=-DGGML_{absent.upper()}=on" in done.stderr


def test_an_idle_gpu_is_mentioned_once(laptop, monkeypatch, caplog):
    laptop(16)
    monkeypatch.setattr(gpus, "back_ends", lambda: ["cpu"])
    monkeypatch.setattr(gpus.shutil, "which", lambda name: name)
    gpus._mention_idle_gpu.cache_clear()
    assert gpus.choose_gpus("auto") == gpus.choose_gpus("auto") == []
    assert caplog.text.count("cmake.args=-DGGML_") == 1


def test_a_containers_limits_are_respected(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(f"{GIB}\n")
    (tmp_path / "cpu.max").write_text("150000 100000\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert (machine.default_budget(6 * GIB), machine.default_threads()) == (GIB * 9 // 10, 1)


def test_only_performance_cores_count(monkeypatch, tmp_path):
    files = {f"system/cpu/cpu{n}/topology/thread_siblings": str(n // 2) for n in range(12)}
    for name, text in (files | {"cpu_core/cpus": "0-3,6\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_DEVICES", tmp_path)
    monkeypatch.setattr(machine.subprocess, "check_output", lambda *_, **__: b"3\n")
    assert machine._performance_cores() == 3


def test_a_given_budget_gives_the_same_plan_whatever_the_process_holds():
    first, _ = plan_for(SHAPE, ONE_CASE, "cpu", 7)
    ballast = b"x" * (300 * MIB)
    assert plan_for(SHAPE, ONE_CASE, "cpu", 7)[0] == first
    assert plan_for(SHAPE, ONE_CASE, "cpu", 7, len(ballast))[0].max_cells < first.max_cells


@pytest.mark.skipif(
    sys.platform != "linux", reason="Windows and macOS count resident memory otherwise"
)
def test_the_plan_covers_what_a_full_cache_really_takes_on_the_cpu():
    config = {"num_hidden_layers": 8, "num_key_value_heads": 4, "head_dim": 128}
    [path] = convert(random_checkpoint("model", **config)[0], Path("out"), quant="q8_0")
    shape, process = read_model_file(path).shape, psutil.Process()
    plan, before = plan_memory(shape, 1024 * MIB, 0, 0), process.memory_info().rss
    capacity = Capacity(plan.max_cells, plan.max_sequences, plan.batch_tokens)
    with closing(Model(path)) as model, closing(Context(model, capacity, 1, shape)) as context:
        own = plan.max_cells // 64
        for seq_id in range(64):
            context.kv.open(seq_id, 0)
            context.kv.reserve(seq_id, own // 32 * 32)
        context.run([Span(seq_id, 100, [1] * 4, 1) for seq_id in range(64)])
        taken = process.memory_info().rss - before
    assert 0.85 * plan.budget < taken < plan.budget


def test_no_tensor_is_larger_than_every_vulkan_device_can_address():
    assert 30_000 < planned(64, "vulkan", [48 * GIB], False).max_cells < 128 * MIB / (CELL / 36 / 2)
