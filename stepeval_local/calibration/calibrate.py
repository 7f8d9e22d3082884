"""Runs a calibration: write a plain draft, have it judge sample cases, and round it again."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from gguf import GGMLQuantizationType as Type
from threadpoolctl import threadpool_limits

from stepeval_local import __version__
from stepeval_local._util.defaults import CALIBRATED_QUANT
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.files import sole_writer
from stepeval_local._util.progress import progress
from stepeval_local._util.terminal import log
from stepeval_local._util.units import GIB
from stepeval_local.calibration import grid
from stepeval_local.calibration.forward import ForwardPass, Stage, stage_count
from stepeval_local.calibration.gptq import Compensation
from stepeval_local.calibration.tensor_file import TensorFile
from stepeval_local.calibration.text import LONGEST_ANSWER, CalibrationText, answered_text
from stepeval_local.calibration.workplace import Workplace
from stepeval_local.conversion.architecture import Architecture
from stepeval_local.conversion.checkpoint import Checkpoint
from stepeval_local.conversion.quants import sized
from stepeval_local.conversion.writing import seal_again, write_ggufs
from stepeval_local.engine.planning import threads_for
from stepeval_local.model_format.model_file import read_model_file
from stepeval_local.native.cpu import CpuBackend
from stepeval_local.protocol.prompt import Prompt
from stepeval_local.runtime.fit import Resources

_CORE_MINUTES_A_GIB = 17  # For each GiB of the converted file.
_SERIAL_SHARE = 0.1


def write_calibrated(
    checkpoint: Checkpoint, path: Path, prompt: Prompt, resources: Resources
) -> None:
    """Write a calibrated Q4_K_M file. If an earlier call was interrupted, resume it."""
    with sole_writer(path):
        place = Workplace(path, _job(checkpoint, prompt))
        if place.draft.exists():
            log.info("Resuming the calibration that was interrupted.")
        else:
            write_ggufs(checkpoint, {CALIBRATED_QUANT: place.draft}, prompt, is_draft=True)
        # The draft's header already says that it is calibrated, which is not true yet.
        draft = replace(read_model_file(place.draft), calibrated=False)
        if not place.notes.text:
            place.notes.text = answered_text(draft, resources, place.notes.answers, place.save)
            place.save()
        threads = resources.threads or threads_for(draft.shape)
        try:
            _round_again(checkpoint, place, place.notes.text, threads)
        finally:  # A file that was being rewritten may also have caused an error.
            if _job(checkpoint, prompt) != place.notes.job:
                raise StepEvalError(
                    f"The files of {checkpoint.name} changed while it was being calibrated. "
                    "Run the same command again once nothing is writing them."
                )
        seal_again(place.draft, checkpoint, draft.data_offset)
        place.deliver()


def _job(checkpoint: Checkpoint, prompt: Prompt) -> str:
    found = (path.stat() for path in checkpoint.files if path.exists())
    files = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]
    return ascii([__version__, str(checkpoint.folder), checkpoint.revision, prompt.sha256, files])


def _round_again(
    checkpoint: Checkpoint, place: Workplace, text: CalibrationText, threads: int
) -> None:
    model, notes = checkpoint.architecture, place.notes
    weights = {weight.spec.gguf_name: weight for weight in checkpoint.weights()}
    file = TensorFile(place.draft, model, CALIBRATED_QUANT)

    def calibrate(stage: Stage) -> None:
        compensation = Compensation(stage.inputs, text.weights, pool)
        for name in stage.matrices:
            blocks, kind = file.blocks(name), file.types[name]
            if kind not in grid.TYPES:
                continue
            # Gate and up are half of all weights, and their columns are too alike in importance
            # for new scales to help.
            if not name.endswith(("ffn_gate.weight", "ffn_up.weight")):
                compensation.fit_scales(blocks, kind, weights[name])
            # Down has the largest Hessian. At six bits, the gain is not worth the time.
            if not (name.endswith("ffn_down.weight") and kind == Type.Q6_K):
                compensation.round(blocks, kind, weights[name])
            file.replace(name, blocks)

    with (
        closing(CpuBackend(threads)) as cpu,
        ThreadPoolExecutor(threads) as pool,
        threadpool_limits(threads, "blas"),
    ):
        stages = ForwardPass(model, file, text, cpu).stages()
        # Activations are too large to keep on disk, so a resume recomputes the finished stages.
        with progress("Finding the place where calibration stopped", notes.stages_done) as advance:
            for _ in range(notes.stages_done):
                next(stages)
                advance(1)
        left = stage_count(model) - notes.stages_done
        with progress("Calibrating, 2 of 2: rounding the weights", left) as advance:
            for _ in range(left):
                calibrate(next(stages))
                notes.stages_done += 1
                place.save()
                advance(1)


def require_memory(model: Architecture, prompt: Prompt, resources: Resources) -> None:
    try:
        resources.plan(sized(model, CALIBRATED_QUANT), prompt, LONGEST_ANSWER)
    except StepEvalError as error:
        raise StepEvalError(
            f"{error}\nCalibration runs the model. To convert without it, pass --no-calibration."
        ) from error


def rough_minutes(model: Architecture, resources: Resources) -> int:
    shape = sized(model, CALIBRATED_QUANT)
    threads = min(resources.threads or threads_for(shape), os.cpu_count() or 1)
    on_one_core = _CORE_MINUTES_A_GIB * shape.weight_bytes / GIB
    return round(on_one_core * (_SERIAL_SHARE + (1 - _SERIAL_SHARE) / threads))
