"""Defaults and choices that the command line shows before anything heavy is imported."""

import os
import sys
from pathlib import Path

MODEL = "rahmanidashti/StepEval"
MODEL_VARIABLE = "STEPEVAL_MODEL"
QUANTS = ("q4_k_m", "q8_0", "bf16")
QUANT = "q4_k_m"
CALIBRATED_QUANT = "q4_k_m"
CONVERTED_QUANTS = ("q4_k_m", "q8_0")
# The model card says 2,048, then a retry with more. Greedy decoding can simply go on instead.
MAX_TOKENS = 4096
DEVICES = ("auto", "cpu", "metal", "cuda", "vulkan")
READ_AHEAD = 256  # The most cases of a stream that are read before their results are taken.
TRIAL_OPTIONS = "--model HuggingFaceTB/SmolLM2-135M-Instruct --no-calibration --prompt brief"


def default_model() -> str:
    """Return the model in STEPEVAL_MODEL, or else the one that a bundle installed, or StepEval."""
    bundled = Path(sys.prefix, "share", "stepeval-local")
    return os.environ.get(MODEL_VARIABLE) or (
        str(bundled) if any(bundled.glob("*.gguf")) else MODEL
    )
