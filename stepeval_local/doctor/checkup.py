"""Whether this machine can judge, and what to do if not."""

import platform
import sys
from collections.abc import Iterator
from importlib import metadata

from stepeval_local import __version__
from stepeval_local._util.units import size_text
from stepeval_local.doctor.build_check import check_build
from stepeval_local.doctor.check import Check
from stepeval_local.models import cache


def run_checks(model: str | None) -> Iterator[Check]:
    bindings = metadata.version("llama-cpp-python")
    yield Check(
        "versions",
        "ok",
        f"stepeval-local {__version__}, llama-cpp-python {bindings}, "
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}",
    )
    yield _cache()
    try:
        yield Check("processor", "ok", f"runs this build, which uses {check_build()}")
    except ValueError as error:
        remedy = (
            "Install from `stepeval-local bundle`, whose build suits any processor, or compile "
            f'here: "{sys.executable}" -m pip install --force-reinstall --no-deps --no-cache-dir '
            f"--no-binary llama-cpp-python llama-cpp-python=={bindings}"
        )
        yield Check("processor", "failed", str(error), remedy)
        return
    # Only now is it safe to load llama.cpp in this process.
    from stepeval_local.doctor.model_checks import machine_and_model_checks

    yield from machine_and_model_checks(model)


def _cache() -> Check:
    home = cache.home()
    size = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    advice = "To free it, delete its models, prompt-states and wheels folders."
    return Check("cache", "ok", f"{size_text(size)} in {home}", advice if size else None)
