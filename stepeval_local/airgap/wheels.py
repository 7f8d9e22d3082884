"""Works out which wheels a bundle needs, and downloads the missing ones."""

import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from stepeval_local._util.errors import StepEvalError
from stepeval_local.airgap.target import Target

BINDINGS = "llama-cpp-python"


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
