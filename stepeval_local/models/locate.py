"""Resolves `--model` to one GGUF file, and converts a checkpoint if necessary."""

import os
from dataclasses import replace
from pathlib import Path

from stepeval_local._util import defaults
from stepeval_local._util.defaults import default_model
from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.terminal import log
from stepeval_local.model_format.model_file import ModelFile, read_model_file
from stepeval_local.models.source import Conversion, ModelSource
from stepeval_local.protocol.prompt import Prompt, PromptChoice, load_prompt

_BY_DEFAULT = Conversion()


def locate(
    model: str | os.PathLike[str] | None,
    quant: str | None = None,
    prompt: PromptChoice = None,
    conversion: Conversion = _BY_DEFAULT,
) -> ModelFile:
    """Return the file to judge with. Its `prompt` is the given one, or else the file's own."""
    chosen = load_prompt(prompt)
    file = obtain(os.fspath(model or default_model()), quant, chosen, conversion)
    return replace(file, prompt=chosen or file.required_prompt)


def obtain(
    model: str, quant: str | None, prompt: Prompt | None, conversion: Conversion = _BY_DEFAULT
) -> ModelFile:
    """Return the model's file, after downloading and converting it if necessary."""
    found = find_converted(model, quant, prompt, conversion.calibration)
    if found and not _needs_calibration(model, found, conversion):
        return found
    if found and not ModelSource(model).is_on_disk(found.revision, prompt):
        log.warning(
            "The converted %s is not calibrated, so its verdicts are further from the full "
            "model's. To download the checkpoint again and calibrate it, run `stepeval-local "
            "convert %s --quant q4_k_m`, with any --prompt that you judge with.",
            found.name,
            model,
        )
        return found
    if found:
        log.warning(
            "The converted %s is not calibrated, so a calibrated file will be made beside it. "
            "To judge with the existing file instead, pass --no-calibration.",
            found.name,
        )
    quants = [(quant or defaults.QUANT).lower()]
    [path] = ModelSource(model).convert_to_cache(quants, prompt, conversion)
    return read_model_file(path)


def ready_file(
    model: str, quant: str | None, prompt: Prompt | None, conversion: Conversion
) -> ModelFile | None:
    """Return the file that a run would use, or None if it must be converted first."""
    found = find_converted(model, quant, prompt, conversion.calibration)
    if found and _needs_calibration(model, found, conversion):
        return None if ModelSource(model).is_on_disk(found.revision, prompt) else found
    return found


def find_converted(
    model: str, quant: str | None, prompt: Prompt | None = None, calibration: bool = True
) -> ModelFile | None:
    """Find a file that is already converted. With `calibration`, prefer a calibrated one."""
    if files := named_files(model):
        if files[0].parent.name.endswith(".calibrating"):
            raise InputError(f"{model} is an unfinished calibration. Run `convert` to finish it.")
        file = _choose(files, quant, model)
        if file.calibrated and not calibration:
            raise InputError(
                f"{file.path} is calibrated, so it cannot judge with --no-calibration. "
                "Remove that option, or name another file."
            )
        return file
    source, quant = ModelSource(model), quant or defaults.QUANT
    cached = source.cached(quant, prompt, calibration) or source.cached(quant, prompt, False)
    return read_model_file(cached[0]) if cached else None


def calibrated_file(model: str, fingerprint: str) -> ModelFile | None:
    """Find the checkpoint's calibrated file that has this fingerprint, if the cache holds it."""
    source = ModelSource(model)
    for path in source.calibrated_files():
        if (file := read_model_file(path)).fingerprint != fingerprint:
            continue
        if not source.is_current(path):
            raise InputError(
                f"The files in {model} have changed since this run began. To go on with the judge "
                f"that it had, pass --model {path}\nTo judge with the new files, choose another -o."
            )
        return file
    return None


def named_files(model: str) -> list[Path]:
    """List the GGUF files that `model` names. There are none if it names a checkpoint."""
    path = Path(model).expanduser()
    if path.is_file():
        return [path]
    # Skip the "._" metadata files that macOS leaves on a USB stick.
    return [] if (path / "config.json").exists() else sorted(path.glob("[!.]*.gguf"))


def _needs_calibration(model: str, found: ModelFile, conversion: Conversion) -> bool:
    return not named_files(model) and not found.calibrated and conversion.calibrates(found.quant)


def _choose(paths: list[Path], quant: str | None, model: str) -> ModelFile:
    files = [read_model_file(path) for path in paths]
    if quant is None and len(files) == 1:
        return files[0]
    wanted = (quant or defaults.QUANT).upper()
    matches = [file for file in files if file.quant == wanted]
    if len(matches) == 1 and len({file.name for file in files}) == 1:
        return matches[0]
    held = ", ".join(f"{file.path.name} ({file.quant})" for file in files)
    if matches:
        raise InputError(f"{model} holds several models: {held}. Pass one file to --model.")
    raise StepEvalError(
        f"{model} has no {wanted} model, only {held}. "
        f"Pass another --quant, or run `stepeval-local convert --quant {wanted.lower()}`."
    )
