"""Estimates a calibration's memory and time, before the weights are downloaded."""

import os

from stepeval_local._util.defaults import CALIBRATED_QUANT
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.units import GIB
from stepeval_local.calibration.text import LONGEST_ANSWER
from stepeval_local.conversion.architecture import Architecture
from stepeval_local.conversion.quants import sized
from stepeval_local.engine.planning import threads_for
from stepeval_local.protocol.prompt import Prompt
from stepeval_local.runtime.fit import Resources

_CORE_MINUTES_A_GIB = 16  # For each GiB of the converted file.
_SERIAL_SHARE = 0.1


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
