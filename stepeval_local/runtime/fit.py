"""Checks that a model fits on this machine, and plans its memory."""

from dataclasses import dataclass
from pathlib import Path

from stepeval_local.engine.lengths import TYPICAL_ANSWER
from stepeval_local.engine.memory import Plan
from stepeval_local.engine.planning import plan_for
from stepeval_local.model_format.shape import ModelShape, SizedShape
from stepeval_local.native.devices import Device
from stepeval_local.protocol.prompt import Prompt

_BYTES_A_TOKEN = 4
_SHORT_CASE = 128


@dataclass(frozen=True)
class Resources:
    """What a job may use. `memory` is in GiB, and includes the caller's own `held_bytes`."""

    device: str = "auto"
    threads: int | None = None
    memory: float | None = None
    held_bytes: int = 0

    def plan(
        self, shape: SizedShape, prompt: Prompt, max_tokens: int, path: Path | None = None
    ) -> tuple[Plan, list[Device]]:
        """Return the memory plan and the GPUs to use. Raise StepEvalError if no case fits."""
        cells = least_cells(shape, prompt, max_tokens)
        return plan_for(shape, cells, self.device, self.memory, self.held_bytes, path)


def least_cells(shape: ModelShape, prompt: Prompt, max_tokens: int) -> int:
    """Estimate the KV cells for the prompt, a short case and its answer, without a tokenizer."""
    tokens = len(prompt.text.encode()) // _BYTES_A_TOKEN + _SHORT_CASE
    return min(tokens + min(max_tokens, TYPICAL_ANSWER), shape.context)
