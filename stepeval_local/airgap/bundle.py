"""Writes a bundle: one folder that installs on a machine with no network and no compiler."""

import json
import shutil
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path

from packaging.requirements import Requirement

from stepeval_local import __version__
from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.files import replacing, require_space, sole_writer
from stepeval_local._util.terminal import log
from stepeval_local._util.units import MIB
from stepeval_local.airgap import install, wheels
from stepeval_local.airgap.portable import (
    add_microsoft_runtime,
    add_portable_build,
    check_build,
    oldest_glibc,
)
from stepeval_local.airgap.target import Target
from stepeval_local.airgap.wheels import PROJECT, Wheel, write_own_wheel
from stepeval_local.doctor.selftest import make_self_test, self_test_path
from stepeval_local.judge.judge import Judge
from stepeval_local.model_format.model_file import ModelFile
from stepeval_local.models import cache
from stepeval_local.models.locate import locate

# pip is bundled too, because Debian's Python cannot install it in a new environment.
_PIP = Requirement("pip>=24")
_SELF_TEST_TOKENS = 600
_LICENCE_FILE = r"(?i)[^/]+\.dist-info/(licenses/.*[^/]|(licen[cs]e|copying|notice)[^/]*)"


def write_bundle(folder: Path, model: str | None, target: Target) -> None:
    """Write or resume a bundle. The checksums are written last, and mark it as complete."""
    _claim(folder, target)
    with sole_writer(folder / install.MANIFEST):
        wheel_folder = folder / "wheels"
        wheel_folder.mkdir(exist_ok=True)
        for leftover in wheel_folder.glob(".download-*"):
            shutil.rmtree(leftover)
        to_build = _fetch_wheels(wheel_folder, target)
        file = locate(model)
        if not file.is_intact():
            raise StepEvalError(f"{file.path} is damaged: its checksum is wrong. Convert it again.")
        gguf = _add_model(folder / "model", file)
        (folder / install.CHECKSUMS).unlink(missing_ok=True)
        if to_build:
            add_portable_build(wheel_folder, to_build, target.device)
        write_own_wheel(wheel_folder)
        chosen, unmet = wheels.resolve(
            wheel_folder, [_PIP, Requirement(f"{PROJECT}=={__version__}")], target
        )
        if unmet:
            raise StepEvalError(
                f"No wheel in {wheel_folder} meets {unmet[0]} for {target}. "
                "Put one there, and run this command again."
            )
        _seal(folder, target, file, gguf, chosen)


def _claim(folder: Path, target: Target) -> None:
    """Refuse a folder in which a user's own files, or another bundle, could be overwritten."""
    manifest = folder / install.MANIFEST
    others = sorted({path.name for path in folder.glob("[!.]*")} - {"wheels", "runtime"})
    if not others:
        folder.mkdir(parents=True, exist_ok=True)
        _write(manifest, json.dumps({"for": str(target)}).encode())
        return
    try:
        made_for = json.loads(manifest.read_bytes())["for"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder} already holds {others[0]}. Choose a new folder.") from error
    if made_for != str(target):
        if others != [install.MANIFEST]:
            raise InputError(f"{folder} is a bundle for {made_for}. Choose a new folder.")
        _write(manifest, json.dumps({"for": str(target)}).encode())


def _fetch_wheels(folder: Path, target: Target) -> Requirement | None:
    """Download the wheels first. Return the llama-cpp-python requirement if it must be compiled."""
    needs = wheels.requirements(metadata.distribution(PROJECT), target)
    [bindings] = [need for need in needs if need.name == wheels.BINDINGS]
    is_there = wheels.BINDINGS in wheels.resolve(folder, [bindings], target)[0]
    must_build = target.can_build_here and not is_there
    if must_build:
        needs.remove(bindings)
        needs += wheels.requirements(metadata.distribution(wheels.BINDINGS), target)
    log.info("Gathering wheels for %s.", target)
    wheels.fetch(folder, [*needs, _PIP], target)
    if not must_build:
        check_build(wheels.resolve(folder, [bindings], target)[0][wheels.BINDINGS], target)
    return bindings if must_build else None


def _add_model(folder: Path, file: ModelFile) -> Path:
    gguf = folder / cache.file_name(file.name, file.quant)
    if other := next((path for path in folder.glob("*.gguf") if path != gguf), None):
        raise InputError(f"This bundle already holds {other}. Choose a new folder.")
    if not gguf.exists() or install.sha256(gguf) != install.sha256(file.path):
        require_space({folder: file.path.stat().st_size + 100 * MIB})
        (folder.parent / install.CHECKSUMS).unlink(missing_ok=True)
        log.info("Copying %s.", file.path)
        folder.mkdir(exist_ok=True)
        self_test_path(gguf).unlink(missing_ok=True)
        with replacing(gguf, [file.path]) as scratch:
            shutil.copyfile(file.path, scratch)
    if not self_test_path(gguf).exists():
        log.info("Judging a few cases for the self-test.")
        with Judge(file.path, max_tokens=_SELF_TEST_TOKENS) as judge:
            test = make_self_test(judge)
        if not any(case["verdict"] for case in test["cases"]):
            log.warning(
                "The model gave no confident verdict on the sample cases, so the self-test "
                "checks only how prompts are tokenized."
            )
        _write(self_test_path(gguf), json.dumps(test).encode(), file.path)
    return gguf


def _seal(
    folder: Path, target: Target, model: ModelFile, gguf: Path, chosen: dict[str, wheels.Wheel]
) -> None:
    def names(*paths: Path) -> list[str]:
        return [path.relative_to(folder).as_posix() for path in paths]

    runtime = add_microsoft_runtime(folder / "runtime", chosen[wheels.BINDINGS])
    readme = (resources.files(__package__) / "bundle_readme.md").read_text(encoding="utf-8")
    written = licence_files(chosen, model) | {
        "README.md": readme.format(target=target, model=f"{model.name} {model.quant}").encode(),
        "install.py": Path(install.__file__).read_bytes(),
    }
    manifest = {
        "for": str(target),
        "system": target.system,
        "machine": target.machine,
        "python": target.python,
        "glibc": oldest_glibc(chosen[wheels.BINDINGS]),
        "version": __version__,
        "pip": names(chosen["pip"].path)[0],
        "wheels": sorted(names(*(wheel.path for wheel in chosen.values()))),
        "runtime": names(*runtime),
        "model": names(gguf, self_test_path(gguf)),
    }
    written[install.MANIFEST] = json.dumps(manifest, indent=2).encode()
    (folder / "licenses").mkdir(exist_ok=True)
    for name, content in written.items():
        _write(folder / name, content)
    listed = sorted(
        [*written, *names(gguf, self_test_path(gguf), *runtime, *(w.path for w in chosen.values()))]
    )
    sums = "".join(f"{install.sha256(folder / name)}  {name}\n" for name in listed)
    _write(folder / install.CHECKSUMS, sums.encode())


def _write(path: Path, content: bytes, *made_from: Path) -> None:
    with replacing(path, made_from) as scratch:
        scratch.write_bytes(content)


def licence_files(wheels: Mapping[str, Wheel], model: ModelFile) -> dict[str, bytes]:
    """Return the content of each licence file and of NOTICES.md, by its path in the bundle."""
    files, table = {}, []
    for name, wheel in sorted(wheels.items()):
        texts = [content for _, content in wheel.files(_LICENCE_FILE)]
        if texts:
            files[f"licenses/{name}.txt"] = b"\n\n".join(texts)
        table.append(f"| {name} | {wheel.distribution.version} | {_licence_name(wheel)} |")
    notices = [
        "# Notices\n",
        f"The model is a {model.quant} conversion of {model.name}, and stays under that model's "
        "own licence. Check its model card before you pass this folder on.\n",
        "llama-cpp-python includes llama.cpp and ggml, Copyright (c) 2023-2026 The ggml authors, "
        "under the same MIT terms as licenses/llama-cpp-python.txt.\n",
        "| Package | Version | Licence |\n|---|---|---|",
        *table,
    ]
    return files | {"NOTICES.md": "\n".join([*notices, ""]).encode()}


def _licence_name(wheel: Wheel) -> str:
    fields = wheel.distribution.metadata
    classified = (
        c.split(" :: ")[-1] for c in fields.get_all("Classifier", []) if "License ::" in c
    )
    names = [*fields.get_all("License-Expression", []), *classified, *fields.get_all("License", [])]
    return next((name.splitlines()[0][:80] for name in names if name), "see its file")
