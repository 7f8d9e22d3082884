"""Describes the system that a bundle is for."""

import platform
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from packaging import tags
from packaging.markers import default_environment

from stepeval_local._util.errors import InputError

OLDEST_PYTHON = (3, 11)

_TAG = re.compile(
    r"(?P<family>manylinux|musllinux|macosx)_(?P<major>\d+)_(?P<minor>\d+)_(?P<machine>\w+)"
    r"|(?P<plain>linux|win)_(?P<plain_machine>\w+)"
)
_OLD_NAMES = {"manylinux2014": "manylinux_2_17", "manylinux2010": "manylinux_2_12"}
_USUAL_GLIBC = 28


@dataclass(frozen=True)
class Target:
    system: str  # What `platform.system()` and `platform.machine()` return on that system.
    machine: str
    python: str
    platforms: list[str]  # The wheel tags that it can install, best first.
    device: str

    @classmethod
    def of(cls, tag: str | None, python: str | None, device: str) -> Self:
        if tag:
            system, machine, platforms = _parse_tag(tag)
        else:
            system, machine = platform.system(), platform.machine()
            platforms = list(tags.platform_tags())
        if device == "auto":
            device = "metal" if (system, machine) == ("Darwin", "arm64") else "cpu"
        if device != "cpu" and (device == "metal") != (system == "Darwin"):
            raise InputError(f"There is no {device} on {system}. Choose another --device.")
        return cls(system, machine, _parse_python(python), platforms, device)

    def __str__(self) -> str:
        return f"{self.system} {self.machine}, Python {self.python}, {self.device}"

    @property
    def can_build_here(self) -> bool:
        """Whether a llama.cpp compiled here runs on the target, whatever its Python version."""
        here = next(tag for tag in tags.platform_tags() if not tag.startswith("linux_"))
        return here in self.platforms

    def wheel_tags(self) -> set[tags.Tag]:
        version = tuple(map(int, self.python.split(".")))
        interpreter = f"cp{self.python.replace('.', '')}"
        return {
            *tags.cpython_tags(version, [interpreter], self.platforms),
            *tags.compatible_tags(version, interpreter, self.platforms),
        }

    def marker_values(self) -> dict[str, str]:
        return {name: str(value) for name, value in default_environment().items()} | {
            "os_name": "nt" if self.system == "Windows" else "posix",
            "sys_platform": "win32" if self.system == "Windows" else self.system.lower(),
            "platform_system": self.system,
            "platform_machine": self.machine,
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
        }


def _parse_python(python: str | None) -> str:
    found = re.fullmatch(r"(3)\.?(\d\d?)(\.\d+)?", python or "{}.{}".format(*sys.version_info))
    if not found or (3, int(found[2])) < OLDEST_PYTHON:
        raise InputError(f"--python must be 3.{OLDEST_PYTHON[1]} or later, written like 3.12.")
    return f"3.{found[2]}"


def _parse_tag(tag: str) -> tuple[str, str, list[str]]:
    for old, new in _OLD_NAMES.items():
        tag = tag.replace(old, new)
    found = _TAG.fullmatch(tag)
    if not found:
        raise InputError(
            f"--platform {tag} is not a wheel tag such as manylinux_2_28_x86_64, "
            "macosx_14_0_arm64 or win_amd64."
        )
    family, machine = found["family"] or found["plain"], found["machine"] or found["plain_machine"]
    version = int(found["major"] or 2), int(found["minor"] or _USUAL_GLIBC)
    if family == "win":
        return "Windows", machine.upper(), [tag]
    if family == "macosx":
        return "Darwin", machine, [*tags.mac_platforms(version, machine)]
    libc = "musllinux" if family == "musllinux" else "manylinux"
    return "Linux", machine, [*_linux_platforms(libc, version, machine)]


def _linux_platforms(libc: str, version: tuple[int, int], machine: str) -> Iterator[str]:
    old_names = {new: old for old, new in _OLD_NAMES.items()}
    for minor in range(version[1], -1, -1):
        name = f"{libc}_{version[0]}_{minor}"
        yield f"{name}_{machine}"
        if name in old_names:
            yield f"{old_names[name]}_{machine}"
    yield f"linux_{machine}"
