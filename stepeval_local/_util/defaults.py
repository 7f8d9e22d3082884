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
# The card says 2,048, then a retry with more. In greedy decoding, a retry is just going on.
MAX_TOKENS = 4096
DEVICES = ("auto", "cpu", "metal", "cuda", "vulkan")
READ_AHEAD = 256  # How many cases of a stream are taken before their results are.
TRIAL_OPTIONS = "--model HuggingFaceTB/SmolLM2-135M-Instruct --no-calibration --prompt brief"


def default_model() -> str:
    """The model that the user set, or else the one that a bundle installed, or else StepEval."""
    bundled = Path(sys.prefix, "share", "stepeval-local")
    return os.environ.get(MODEL_VARIABLE) or (
        str(bundled) if any(bundled.glob("*.gguf")) else MODEL
    )
