"""Which model file and prompt a run's options lead to, found without loading a model."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stepeval_local._util.defaults import QUANT, default_model
from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.terminal import log
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.models.locate import calibrated_file, find_converted, named_files, ready_file
from stepeval_local.models.source import Conversion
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
    if (options.quant or QUANT).upper() != earlier.quant:
        return options  # It is another judge, which the results file will refuse.
    if file := calibrated_file(model, earlier.fingerprint):
        return replace(options, model=file.path)
    raise InputError(
        f"This run began with {earlier}, and the cache has no such file. Pass that file to "
        "--model, or choose another -o. On the machine that made it, `convert` may make it again."
    )


def judge_of_old_study(folder: Path, options: JudgeOptions) -> JudgeInfo | None:
    """Find the judge of a study from before calibration, if its file is still in the cache."""
    old = [judge for judge in _judges_in(folder) if judge.version.startswith(("0.1.", "0.2."))]
    model = os.fspath(options.model or default_model())
    if not old or named_files(model):
        return None
    plain = find_converted(model, options.quant, load_prompt(options.prompt), calibration=False)
    return next((judge for judge in old if plain and judge.fingerprint == plain.fingerprint), None)


def warn_of_twin_judge(folder: Path, judge: JudgeInfo) -> None:
    """The same model and quantization can be two files, of which one or both are calibrated."""
    for other in _judges_in(folder):
        is_twin = (other.model, other.quant) == (judge.model, judge.quant)
        if is_twin and other.fingerprint != judge.fingerprint:
            log.warning(
                "Another run in %s was judged by %s, which is a different file. To compare "
                "generators, judge them all with one file.",
                folder,
                other,
            )
            return


def _judges_in(folder: Path) -> list[JudgeInfo]:
    return [first.judge for path in sorted(folder.glob("*.jsonl")) if (first := first_result(path))]


def expected_judge(options: JudgeOptions, earlier: JudgeInfo | None) -> JudgeInfo | None:
    """If the model is not on disk yet, a resumed run can only have the judge that it had."""
    with suppress(StepEvalError):
        chosen = options_to_resume(options, earlier) if earlier else options
        model, prompt = os.fspath(chosen.model or default_model()), load_prompt(chosen.prompt)
        if file := ready_file(model, chosen.quant, prompt, Conversion(chosen.calibration)):
            file = replace(file, prompt=prompt or file.required_prompt)
            return file.judge_info(options.max_tokens, options.device)
    return earlier and replace(earlier, max_tokens=options.max_tokens)
