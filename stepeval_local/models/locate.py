"""From what `--model` says to one GGUF file."""

import os
from dataclasses import replace
from pathlib import Path

from stepeval_local._util import defaults
from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local.model_format.model_file import ModelFile, read_model_file
from stepeval_local.models.default import default_model
from stepeval_local.models.source import FitCheck, ModelSource
from stepeval_local.protocol.prompt import Prompt, PromptChoice, load_prompt


def locate(
    model: str | os.PathLike[str] | None,
    quant: str | None = None,
    prompt: PromptChoice = None,
    check_fit: FitCheck | None = None,
) -> ModelFile:
    """The file to judge with, and in it the prompt that was asked for."""
    chosen = load_prompt(prompt)
    file = obtain(os.fspath(model or default_model()), quant, chosen, check_fit)
    return replace(file, prompt=chosen or file.required_prompt)


def obtain(
    model: str, quant: str | None, prompt: Prompt | None, check_fit: FitCheck | None = None
) -> ModelFile:
    """The model's file, downloaded and converted first if need be."""
    if found := find_converted(model, quant, prompt):
        return found
    [path] = ModelSource(model, check_fit).convert_to_cache(
        [(quant or defaults.QUANT).lower()], prompt
    )
    return read_model_file(path)


def find_converted(model: str, quant: str | None, prompt: Prompt | None = None) -> ModelFile | None:
    path = Path(model).expanduser()
    if path.is_file():
        return _choose([path], quant, model)
    files = sorted(path.glob("[!.]*.gguf"))  # Not the "._" twins that macOS leaves on a USB stick.
    if files and not (path / "config.json").exists():
        return _choose(files, quant, model)
    cached = ModelSource(model).cached(quant or defaults.QUANT, prompt)
    return read_model_file(cached) if cached else None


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
