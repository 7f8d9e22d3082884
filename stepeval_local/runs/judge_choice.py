"""Which model file and prompt a run's options lead to, found without loading a model."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stepeval_local._util.defaults import QUANT, default_model
from stepeval_local._util.errors import StepEvalError
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.models.locate import calibrated_file, named_files, ready_file
from stepeval_local.models.source import Conversion, ModelSource
from stepeval_local.protocol.prompt import load_prompt, shipped_prompt
from stepeval_local.records.reading import first_result
from stepeval_local.records.result import JudgeInfo


def options_to_resume(options: JudgeOptions, earlier: JudgeInfo) -> JudgeOptions:
    """Where the same options could now mean another file or prompt, a run keeps its own."""
    if options.prompt == "generic" and earlier.prompt_sha256 == shipped_prompt("brief").sha256:
        options = replace(options, prompt="brief")  # It was called generic until release 0.3.
    model = os.fspath(options.model or default_model())
    if named_files(model) or not options.calibration:
        return options
    if not earlier.calibrated:
        return replace(options, calibration=False)
    if file := calibrated_file(model, earlier.fingerprint):
        is_asked_for = file.quant == (options.quant or QUANT).upper()
        return replace(options, model=file.path) if is_asked_for else options
    return options


def judge_of_old_study(folder: Path, options: JudgeOptions) -> JudgeInfo | None:
    """Find this model's judge in a study from before calibration, for a new run to join."""
    model = os.fspath(options.model or default_model())
    for record in filter(None, map(first_result, sorted(folder.glob("*.jsonl")))):
        judge = record.judge
        is_old = judge.version.startswith(("0.1.", "0.2.")) and judge.quant == QUANT.upper()
        if is_old and not named_files(model) and judge.model == ModelSource(model).name:
            return judge
    return None


def expected_judge(options: JudgeOptions, earlier: JudgeInfo | None) -> JudgeInfo | None:
    """If the model is not on disk yet, a resumed run can only have the judge that it had."""
    with suppress(StepEvalError):
        chosen = options_to_resume(options, earlier) if earlier else options
        model, prompt = os.fspath(chosen.model or default_model()), load_prompt(chosen.prompt)
        if file := ready_file(model, chosen.quant, prompt, Conversion(chosen.calibration)):
            file = replace(file, prompt=prompt or file.required_prompt)
            return file.judge_info(options.max_tokens, options.device)
    return earlier and replace(earlier, max_tokens=options.max_tokens)
