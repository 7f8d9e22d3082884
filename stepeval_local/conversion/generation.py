"""Checks `generation_config.json` for settings that would change greedy decoding."""

import math
from collections.abc import Mapping
from typing import Any

from stepeval_local._util.errors import CheckpointError

# transformers applies these even with do_sample=False. Each has the value that turns it off.
_UNIMPLEMENTED = {
    "num_beams": 1,
    "guidance_scale": 1,
    "encoder_repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "token_healing": False,
    "bad_words_ids": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "stop_strings": [],
    "forced_bos_token_id": None,
    "exponential_decay_length_penalty": None,
    "watermarking_config": None,
}


def repetition_penalty(settings: Mapping[str, Any]) -> float:
    """Return the repetition penalty. Refuse any other setting that would change the answers."""
    for name, off in _UNIMPLEMENTED.items():
        if settings.get(name) not in (None, off):
            raise CheckpointError(
                f"its generation settings have {name} = {settings[name]}, which would change "
                "the answers and is not implemented"
            )
    penalty = settings.get("repetition_penalty", 1)
    if penalty is not None and not (isinstance(penalty, int | float) and 0 < penalty < math.inf):
        raise CheckpointError(f"its repetition_penalty, {penalty!r}, is not a positive number")
    return float(penalty or 1)
