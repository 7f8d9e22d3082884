"""The wheels of a bundle: which are missing, fetching them, and packing our own."""

import base64
import hashlib
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from stepeval_local import __version__
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.files import replacing
from stepeval_local.airgap.target import Target

BINDINGS = "llama-cpp-python"
PROJECT = "stepeval-local"
_WHEEL = "Wheel-Version: 1.0\nGenerator: stepeval-local\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@dataclass(frozen=True)
class Wheel:
    path: Path
    distribution: metadata.Distribution

    def files(self, pattern: str) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(self.path) as archive:
            for name in filter(re.compile(pattern).fullmatch, archive.namelist()):
                yield name, archive.read(name)


def usable_wheels(folder: Path, target: Target) -> dict[str, list[Wheel]]:
    """Return the wheels in `folder` that the target can install, by project and newest first."""
    found: dict[str, list[Wheel]] = {}
    accepted = target.wheel_tags()
    try:
        named = [(parse_wheel_filename(path.name), path) for path in folder.glob("[!.]*.whl")]
        for (name, _, _, tags), path in sorted(named, key=lambda pair: pair[0][1], reverse=True):
            if tags & accepted:
                info = next(
                    p for p in zipfile.Path(path).iterdir() if p.name.endswith(".dist-info")
                )
                found.setdefault(name, []).append(Wheel(path, metadata.PathDistribution(info)))  # type: ignore[arg-type,unused-ignore]
    except (ValueError, StopIteration, zipfile.BadZipFile) as error:
        raise StepEvalError(
            f"A wheel in {folder} is damaged or misnamed: {error}. Replace or delete it."
        ) from error
    return found


def resolve(
    folder: Path, roots: Iterable[Requirement], target: Target
) -> tuple[dict[str, Wheel], list[Requirement]]:
    """Return the wheels that satisfy `roots` and their dependencies, and the unmet requirements."""
    available = usable_wheels(folder, target)
    chosen: dict[str, Wheel] = {}
    unmet, pending, seen = [], list(roots), set()
    while pending:
        if (need := pending.pop()) in seen:
            continue
        seen.add(need)
        name = canonicalize_name(need.name)
        options = [chosen[name]] if name in chosen else available.get(name, [])
        wheel = next(
            (each for each in options if each.distribution.version in need.specifier), None
        )
        if wheel:
            chosen[name] = wheel
            pending += requirements(wheel.distribution, target, need.extras)
        else:
            unmet.append(need)
    return chosen, unmet


def requirements(
    distribution: metadata.Distribution, target: Target, extras: Iterable[str] = ()
) -> list[Requirement]:
    """List the dependencies on the target. pip would evaluate their markers for this machine."""
    systems = [target.marker_values() | {"extra": extra} for extra in ("", *extras)]
    needs = []
    for need in map(Requirement, distribution.requires or []):
        if not need.marker or any(map(need.marker.evaluate, systems)):
            need.marker = None
            needs.append(need)
    return needs


def fetch(folder: Path, roots: Sequence[Requirement], target: Target) -> None:
    """Download until `roots` are met. Wheels that are already there are left as they are."""
    wanted = list(roots)
    while unmet := resolve(folder, roots, target)[1]:
        wanted += unmet
        with TemporaryDirectory(prefix=".download-", dir=folder) as staging:
            options = ["--only-binary=:all:", "--python-version", target.python, "-f", str(folder)]
            options += [f"--platform={name}" for name in target.platforms]
            pip(
                ["download", "-d", staging, *options, *map(str, wanted)],
                f"A wheel for {target} could not be downloaded. Build it on such a system "
                f"(`pip wheel NAME`) or get it from its project, put it in {folder}, and run "
                "this command again.",
            )
            new = [path for path in Path(staging).iterdir() if not (folder / path.name).exists()]
            if not new:
                raise StepEvalError(
                    f"Another wheel in {folder} conflicts with {unmet[0]}. Delete that wheel, "
                    "and run this command again."
                )
            for path in new:
                path.replace(folder / path.name)


def pip(arguments: Sequence[str], failure: str, environment: Mapping[str, str] = {}) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env={**os.environ, **environment}
    )
    if done.returncode:
        said = [line for line in done.stderr.splitlines() if line.strip() and "WARNING" not in line]
        raise StepEvalError("\n  ".join([f"{failure} pip said:", *(s[:300] for s in said[-15:])]))


def write_own_wheel(folder: Path) -> None:
    """Repack the installed files: the checkout or the git URL may have changed, or be gone."""
    stem = f"stepeval_local-{__version__}"
    files = _package_files("stepeval_local") | _package_files("stepeval_local.grammars")
    distribution = next(d for d in metadata.distributions(name=PROJECT) if d.read_text("METADATA"))
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        files[f"{stem}.dist-info/{name}"] = (distribution.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*lines, f"{record},,\n"]).encode()
    with (
        replacing(folder / f"{stem}-py3-none-any.whl") as path,
        zipfile.ZipFile(path, "w") as wheel,
    ):
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _package_files(package: str) -> dict[str, bytes]:
    root = Path(str(resources.files(package)))
    paths = (
        path for path in sorted(root.rglob("[!.]*")) if path.is_file() and path.suffix != ".pyc"
    )
    prefix = package.replace(".", "/")
    return {f"{prefix}/{path.relative_to(root).as_posix()}": path.read_bytes() for path in paths}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
