"""The least room in which a model can judge at all."""

from stepeval_local.engine.lengths import TYPICAL_ANSWER
from stepeval_local.model_format.shape import ModelShape
from stepeval_local.protocol.prompt import Prompt

_BYTES_A_TOKEN = 4
_SHORT_CASE = 128


def least_cells(shape: ModelShape, prompt: Prompt, max_tokens: int) -> int:
    """For the prompt, a short case and its answer. An estimate: no tokenizer is loaded yet."""
    tokens = len(prompt.text.encode()) // _BYTES_A_TOKEN + _SHORT_CASE
    return min(tokens + min(max_tokens, TYPICAL_ANSWER), shape.context)
