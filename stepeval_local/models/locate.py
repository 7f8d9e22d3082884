"""From what `--model` says to one GGUF file."""

import os
from dataclasses import replace
from pathlib import Path

from stepeval_local import defaults
from stepeval_local.errors import InputError, StepEvalError
from stepeval_local.models.model_file import ModelFile, read_model_file
from stepeval_local.models.source import Source
from stepeval_local.protocol.prompt import Prompt, load_prompt


def default_model() -> str:
    return os.environ.get(defaults.MODEL_VARIABLE) or defaults.MODEL


def locate(
    model: str | os.PathLike[str] | None,
    quant: str | None = None,
    prompt: str | os.PathLike[str] | None = None,
) -> ModelFile:
    """The file to judge with, converted first if need be, and the prompt that was asked for."""
    model, chosen = os.fspath(model or default_model()), load_prompt(prompt)
    file = find_converted(model, quant, chosen)
    if not file:
        quants = [(quant or defaults.QUANT).lower()]
        file = read_model_file(Source(model).convert_to_cache(quants, needs_prompt=not chosen)[0])
    return replace(file, prompt=chosen or file.required_prompt)


def find_converted(model: str, quant: str | None, prompt: Prompt | None = None) -> ModelFile | None:
    path = Path(model).expanduser()
    if path.is_file():
        return _choose([path], quant, model)
    files = sorted(path.glob("[!.]*.gguf"))  # Not the "._" twins that macOS leaves on a USB stick.
    if files and not (path / "config.json").exists():
        return _choose(files, quant, model)
    source = Source(model)
    for folder in (source.cache_folder(prompt), source.cache_folder()):
        if (cached := folder / source.file_name(quant or defaults.QUANT)).exists():
            return read_model_file(cached)
    return None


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
