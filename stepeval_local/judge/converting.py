"""`convert`: a checkpoint in, GGUF files out."""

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
    """Convert a hub repository or a folder, into `output` or the cache. Return each file's path.

    Calibrating Q4_K_M runs the model, on the `device`, `threads` and `memory` that a Judge takes.
    """
    quants = [each.lower() for each in ([quant] if isinstance(quant, str) else quant)]
    if not quants or not set(quants) <= set(defaults.QUANTS):
        raise InputError(f"quant must be among {', '.join(defaults.QUANTS)}, not {quant!r}.")
    JudgeOptions(device=device, threads=threads, memory=memory)  # It refuses bad values.
    conversion = Conversion(calibration, Resources(device, threads, memory))
    checkpoint, chosen = ModelSource(fspath(source)), load_prompt(prompt)
    if output is None:
        return checkpoint.convert_to_cache(quants, chosen, conversion)
    paths = {each: Path(output, checkpoint.file_name(each)) for each in quants}
    checkpoint.write(paths, chosen, conversion)
    return [paths[each] for each in quants]
