"""Defaults and choices that the command line shows before anything heavy is imported."""

MODEL = "rahmanidashti/StepEval"
MODEL_VARIABLE = "STEPEVAL_MODEL"
QUANTS = ("q4_k_m", "q8_0", "bf16")
QUANT = "q4_k_m"
CALIBRATED_QUANT = "q4_k_m"
CONVERTED_QUANTS = ("q4_k_m", "q8_0")
DEVICES = ("auto", "cpu", "metal", "cuda", "vulkan")
READ_AHEAD = 256  # How many cases of a stream are taken before their results are.
TRIAL_OPTIONS = "--model HuggingFaceTB/SmolLM2-135M-Instruct --no-calibration --prompt brief"
