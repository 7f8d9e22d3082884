"""The model that judges when none is named."""

import os
import sys
from pathlib import Path

from stepeval_local._util import defaults


def default_model() -> str:
    """The one that the user set, or that a bundle installed, or StepEval."""
    bundled = Path(sys.prefix, "share", "stepeval-local")
    return os.environ.get(defaults.MODEL_VARIABLE) or (
        str(bundled) if any(bundled.glob("*.gguf")) else defaults.MODEL
    )
