"""The public `convert` function, which turns a checkpoint into GGUF files."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path

from stepeval_local._util import defaults
from stepeval_local._util.errors import InputError
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.models.source import Conversion, ModelSource
from stepeval_local.protocol.prompt import PromptChoice, load_prompt
from stepeval_local.runtime.fit import Resources


def convert(
    source: str | PathLike[str] = defaults.MODEL,
    output: str | PathLike[str] | None = None,
    *,
    quant: str | Sequence[str] = defaults.CONVERTED_QUANTS,
    prompt: PromptChoice = None,
    calibration: bool = True,
    device: str = "auto",
    threads: int | None = None,
    memory: float | None = None,
) -> list[Path]:
    """Convert a checkpoint to one GGUF file for each `quant`, and return their paths in order.

    `source` is a hub repository (`NAME` or `NAME@REVISION`) or a checkpoint folder. The files go
    into the folder `output`, or by default into the cache, where `Judge` finds them. A file that is
    already in the cache is reused. `prompt` is stored in place of the checkpoint's own, and is a
    file, "generic" or "brief".

    Q4_K_M is calibrated unless `calibration` is False. That runs the model, with `device`,
    `threads` and `memory` (in GiB) as for `Judge`. Call again to resume after an interruption.
    """
    quants = [each.lower() for each in ([quant] if isinstance(quant, str) else quant)]
    if not quants or not set(quants) <= set(defaults.QUANTS):
        raise InputError(f"quant must be among {', '.join(defaults.QUANTS)}, not {quant!r}.")
    JudgeOptions(device=device, threads=threads, memory=memory)  # Raises for a bad value.
    conversion = Conversion(calibration, Resources(device, threads, memory))
    checkpoint, chosen = ModelSource(fspath(source)), load_prompt(prompt)
    if output is None:
        return checkpoint.convert_to_cache(quants, chosen, conversion)
    paths = {each: Path(output, checkpoint.file_name(each)) for each in quants}
    checkpoint.write(paths, chosen, conversion)
    return [paths[each] for each in quants]
