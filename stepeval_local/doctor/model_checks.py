"""The doctor's checks that need llama.cpp loaded."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from stepeval_local._util import defaults
from stepeval_local._util.defaults import default_model
from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.units import size_text
from stepeval_local._util.waiting import result_of
from stepeval_local.doctor import Check
from stepeval_local.doctor.selftest import built_in_cases, run_self_test, self_test_path
from stepeval_local.engine.gpus import choose_gpus, idle_gpu, install_command
from stepeval_local.engine.machine import default_threads
from stepeval_local.engine.planning import plan_for
from stepeval_local.judge.judge import Judge
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.model_format.model_file import ModelFile
from stepeval_local.model_format.shape import QWEN3_8B_Q4_K_M
from stepeval_local.models.locate import find_converted, obtain
from stepeval_local.models.source import Conversion
from stepeval_local.native.devices import back_ends
from stepeval_local.protocol.prompt import Prompt, load_prompt
from stepeval_local.runs.speeds import remember_speed
from stepeval_local.runtime.fit import Resources, least_cells

_ONE_CASE_CELLS = 4096
_SPEED_TOKENS = 256
_COPY_AGAIN = "Convert or copy the model again."


def machine_and_model_checks(model: str | None, device: str) -> Iterator[Check]:
    try:
        yield _device(device)
    except StepEvalError as error:
        yield Check("device", "failed", str(error))
        return
    try:
        file = _model_file(model, device)
    except StepEvalError as error:
        yield Check("model", "failed", str(error))
        return
    yield (memory := _memory(file, device))
    if not file:
        remedy = "`stepeval-local convert` or the first `judge` downloads it."
        yield Check(
            "model", "warning", f"{defaults.MODEL} is not converted on this machine", remedy
        )
        return
    yield _provenance(file)
    yield (integrity := _integrity(file))
    if "failed" not in (memory.status, integrity.status):
        try:
            yield from _judging(file, JudgeOptions(model, device=device))
        except StepEvalError as error:
            yield Check("judging", "failed", str(error))


def _model_file(model: str | None, device: str) -> ModelFile | None:
    name = model or default_model()
    if name == defaults.MODEL and not model:
        return find_converted(name, None)  # Start no long download unless asked to.
    try:
        return _converted(name, None, device)
    except InputError:  # The model has no prompt, but it can still be checked.
        return _converted(name, load_prompt("generic"), device)


def _converted(name: str, prompt: Prompt | None, device: str) -> ModelFile:
    """Return the existing file, even if a run would calibrate a new one. Otherwise convert one."""
    conversion = Conversion(resources=Resources(device))
    return find_converted(name, None, prompt) or obtain(name, None, prompt, conversion)


def _device(device: str) -> Check:
    gpus = [f"{gpu.kind} ({gpu.description})" for gpu in choose_gpus(device)]
    used = ", ".join(gpus) or f"cpu, {default_threads()} threads"
    detail = f"{used}; back ends: {', '.join(back_ends())}"
    if idle := idle_gpu():
        remedy = f"This build cannot use the GPU. Run: {install_command(idle)}"
        return Check("device", "warning", detail, remedy)
    return Check("device", "ok", detail)


def _memory(file: ModelFile | None, device: str) -> Check:
    shape, prompt = (file.shape, file.prompt) if file else (QWEN3_8B_Q4_K_M, None)
    cells = least_cells(shape, prompt, _SPEED_TOKENS) if prompt else 0
    try:
        plan, _ = plan_for(shape, cells, device, None, path=file.path if file else None)
    except StepEvalError as error:
        return Check("memory", "failed", str(error))
    detail = (
        f"the default --memory is {size_text(plan.budget)}, which holds "
        f"{size_text(shape.weight_bytes)} of weights and up to {plan.max_cells:,} tokens of context"
    )
    if plan.gpu_layers:
        detail += f"; {plan.gpu_layers - 1} of {shape.layers} layers on the GPU"
    if plan.max_cells < min(_ONE_CASE_CELLS, shape.context):
        remedy = "Longer cases will fail. Pass a higher --memory to `judge`."
        return Check("memory", "warning", detail, remedy)
    return Check("memory", "ok", detail)


def _provenance(file: ModelFile) -> Check:
    if not file.prompt:
        detail = f"{file.name} {file.kind} in {file.path} has no prompt"
        return Check("model", "warning", detail, "Judge with --prompt FILE or --prompt generic.")
    return Check("model", "ok", f"{file.judge_info(0, '')} in {file.path}")


def _integrity(file: ModelFile) -> Check:
    if not file.tensor_digest:
        return Check(
            "integrity", "warning", "another converter wrote the file, so it has no checksum"
        )
    if file.is_intact():
        return Check("integrity", "ok", "the file has not changed since it was converted")
    return Check(
        "integrity", "failed", f"{file.path} has changed since it was converted", _COPY_AGAIN
    )


def _judging(file: ModelFile, chosen: JudgeOptions) -> Iterator[Check]:
    options: dict[str, Any] = {"prompt": file.prompt or "generic", "max_tokens": _SPEED_TOKENS}
    with Judge(file.path, device=chosen.device, **options) as judge:
        if (path := self_test_path(file.path)).exists():
            try:
                yield Check("self-test", "ok", run_self_test(judge, path))
            except (ValueError, LookupError, TypeError) as error:
                remedy = "Do not trust this installation's verdicts. Install the bundle again."
                yield Check("self-test", "failed", str(error), remedy)
        yield (speed := _speed(judge, "speed", chosen))
    if judge.info.device == "cpu":
        return
    try:
        with Judge(file.path, device="cpu", **options) as on_cpu:
            other = _speed(on_cpu, "cpu speed", replace(chosen, device="cpu"))
    except StepEvalError as error:  # The model may fit on the GPU but not in the host's memory.
        other = Check("cpu speed", "warning", str(error))
    if (other.cases_per_hour or 0) > (speed.cases_per_hour or 0):
        other = replace(other, status="warning", remedy="The CPU is faster. Pass --device cpu.")
    yield other


def _speed(judge: Judge, name: str, options: JudgeOptions) -> Check:
    cases = list(built_in_cases())
    # A long run computes the prefix and compiles a GPU's kernels once, so neither is timed.
    warm_up = cases[:1] if judge.info.device == "cpu" else cases
    for trace in [judge.trace(case, [0, 0]) for case in warm_up]:
        result_of(trace)
    start = time.perf_counter()
    results = list(judge.evaluate_many(cases))
    seconds = time.perf_counter() - start
    remember_speed(options, results, seconds)
    speed = round(3600 * len(cases) / seconds)
    for result in results:
        if result.error and result.error.kind == "runtime":
            raise StepEvalError(result.error.message)
    tokens = sum(result.usage.completion_tokens for result in results) // len(cases)
    detail = (
        f"{speed:,} cases per hour on {judge.info.device}, "
        f"with {len(cases)} short cases and answers of {tokens} tokens"
    )
    return Check(name, "ok", detail, cases_per_hour=speed)
