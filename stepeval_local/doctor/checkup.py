"""Runs the checks in order, starting with those that work even if llama.cpp does not load."""

import platform
import re
from collections.abc import Iterator
from importlib import metadata

from stepeval_local import __version__
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.units import size_text
from stepeval_local.doctor import Check
from stepeval_local.models import cache


def run_checks(model: str | None, device: str) -> Iterator[Check]:
    bindings = metadata.version("llama-cpp-python")
    yield Check(
        "versions",
        "ok",
        f"stepeval-local {__version__}, llama-cpp-python {bindings}, "
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}",
    )
    yield _cache()
    try:
        from stepeval_local.native.library import build_description
    except StepEvalError as error:
        detail, _, remedy = str(error).rpartition(". ")
        yield Check("processor", "failed", detail, " ".join(remedy.split()))
        return
    used = " ".join(re.findall(r"(\w+) = 1\b", build_description()))
    yield Check("processor", "ok", f"can run this build of llama.cpp, which uses {used}")
    from stepeval_local.doctor.model_checks import machine_and_model_checks

    yield from machine_and_model_checks(model, device)


def _cache() -> Check:
    home = cache.home()
    size = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    advice = "`stepeval-local models` lists the models in it. The rest is safe to delete."
    return Check("cache", "ok", f"{size_text(size)} in {home}", advice if size else None)
