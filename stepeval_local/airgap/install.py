"""Install this bundle of stepeval-local. It needs no network and no compiler."""

# This file is copied into each bundle and run by whatever Python is there. So it imports only the
# standard library, and uses syntax that old versions can parse, so that they get a clear error.
from __future__ import annotations

import argparse
import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

MANIFEST = "bundle.json"
CHECKSUMS = "SHA256SUMS"
_MARKER = ".stepeval-local"
_WINDOWS = os.name == "nt"
# On Windows, pip refuses to install itself if it was started under the name `pip`.
_PIP = """import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("pip", run_name="__main__")"""


class Refusal(Exception):
    """The bundle cannot be installed. The message says why."""


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(2**20), b""):
            digest.update(block)
    return digest.hexdigest()


def checked_manifest(bundle: Path) -> dict[str, Any]:
    if not (bundle / CHECKSUMS).is_file():
        raise Refusal(
            f"{CHECKSUMS} is missing, so the bundle is unfinished or was only partly copied. "
            "Finish packing it, or copy it again."
        )
    lines = (bundle / CHECKSUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    sums = {line[66:]: line[:64] for line in lines}
    faults = [
        f"{name} is {'damaged' if (bundle / name).is_file() else 'missing'}."
        for name, digest in sums.items()
        if not (bundle / name).is_file() or sha256(bundle / name) != digest
    ]
    if not faults:
        manifest: dict[str, Any] = json.loads((bundle / MANIFEST).read_bytes())
        needed = [MANIFEST, "install.py", *manifest["wheels"], *manifest["model"]]
        needed += manifest["runtime"]
        faults = [f"{CHECKSUMS} does not list {name}." for name in needed if name not in sums]
    if faults:
        raise Refusal("\n".join([*faults, "Copy the bundle again."]))
    return manifest


def check_system(bundle: Path, manifest: dict[str, Any]) -> None:
    here = [platform.system(), platform.machine(), "{}.{}".format(*sys.version_info)]
    if here != [manifest["system"], manifest["machine"], manifest["python"]]:
        raise Refusal(
            "This bundle is for {}, and this is {} {}, Python {}. ".format(manifest["for"], *here)
            + "Use that Python, or pack again with --platform and --python."
        )
    glibc = platform.libc_ver()[1] or "0"
    if manifest["glibc"] and [int(part) for part in glibc.split(".")] < manifest["glibc"]:
        raise Refusal(
            "This bundle needs glibc {}.{}, and this system has ".format(*manifest["glibc"])
            + f"{glibc}. Pack it on a system that is no newer than this one."
        )
    pip_install(Path(sys.executable), bundle, manifest, "--dry-run", "--break-system-packages")


def check_prefix(prefix: Path, bundle: Path, manifest: dict[str, Any]) -> None:
    if prefix.exists() and any(prefix.iterdir()):
        marker = prefix / _MARKER
        if not marker.is_file() or marker.read_text() not in ("", manifest["python"]):
            raise Refusal(
                f"{prefix} already holds other files, or an installation for another Python. "
                "Choose another --prefix."
            )
    existing = next(path for path in (prefix, *prefix.parents) if path.exists())
    # Wheels unpack to about four times their size.
    sizes = [(bundle / name).stat().st_size for name in manifest["model"] + manifest["wheels"] * 4]
    if sum(sizes) > shutil.disk_usage(existing).free:
        raise Refusal(f"{prefix} needs {sum(sizes) / 2**30:.1f} GiB free. Choose another --prefix.")


def pip_install(python: Path, bundle: Path, manifest: dict[str, Any], *options: str) -> None:
    pip = [
        str(python),
        "-I",
        "-c",
        _PIP,
        str(bundle / manifest["pip"]),
        "--isolated",
        "--no-cache-dir",
    ]
    install = [
        "install",
        "--no-index",
        "--no-deps",
        "--force-reinstall",
        "--disable-pip-version-check",
    ]
    wheels = [str(bundle / name) for name in manifest["wheels"]]
    done = subprocess.run(
        [*pip, *install, *options, *wheels],
        capture_output=True,
        env={**os.environ, "PIP_CONFIG_FILE": os.devnull},
    )
    if done.returncode:
        raise Refusal(
            f"The wheels cannot be installed here:\n{done.stderr.decode(errors='replace')}"
        )


def install(bundle: Path, manifest: dict[str, Any], prefix: Path) -> Path:
    prefix.mkdir(parents=True, exist_ok=True)
    (prefix / _MARKER).write_text(manifest["python"])
    venv.create(prefix, symlinks=not _WINDOWS)
    scripts = prefix / ("Scripts" if _WINDOWS else "bin")
    pip_install(scripts / "python", bundle, manifest)
    for name in manifest["runtime"]:
        shutil.copy(bundle / name, prefix / "Lib" / "site-packages" / "llama_cpp" / "lib")

    # `judge` looks here when it is given no model.
    models = prefix / "share" / "stepeval-local"
    models.mkdir(parents=True, exist_ok=True)
    names = [Path(name).name for name in manifest["model"]]
    for name, source in zip(names, manifest["model"]):  # noqa: B905
        shutil.copyfile(bundle / source, models / ".partial")
        (models / ".partial").replace(models / name)
    installed = models / ".installed"
    earlier = installed.read_text("utf-8").split("\n") if installed.exists() else []
    for outdated in set(earlier) - set(names):
        (models / outdated).unlink(missing_ok=True)
    installed.write_text("\n".join(names), "utf-8")
    return scripts / "stepeval-local"


def put_on_path(command: Path) -> None:
    link = Path.home() / ".local" / "bin" / command.name
    if not _WINDOWS and not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(command)
    found = shutil.which(command.name)
    if found and Path(found).resolve().parent == command.resolve().parent:
        print("Installed. Run: stepeval-local judge FILE")
    else:
        start = "& " if _WINDOWS else ""  # PowerShell needs "&" to run a quoted path.
        print(
            f'Installed. Run: {start}"{command}" judge FILE\nOr put that folder first on your PATH.'
        )


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    data = Path.home() / ".local" / "share"
    if _WINDOWS:  # Not LOCALAPPDATA itself, where the cache has a folder of the same name.
        data = Path(os.environ["LOCALAPPDATA"], "Programs")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--prefix",
        type=Path,
        default=data / "stepeval-local",
        help="Install into this folder. [default: %(default)s]",
    )
    prefix, bundle = parser.parse_args().prefix.absolute(), Path(__file__).resolve().parent
    try:
        print("Checking the bundle and this system.", flush=True)
        manifest = checked_manifest(bundle)
        check_system(bundle, manifest)
        check_prefix(prefix, bundle, manifest)
        print("Installing.", flush=True)
        command = install(bundle, manifest, prefix)
        model = prefix / "share" / "stepeval-local" / Path(manifest["model"][0]).name
        if subprocess.call([str(command), "doctor", "--model", str(model)]):
            raise Refusal("It is installed, but a check above failed. Fix that before you judge.")
        put_on_path(command)
    except (Refusal, OSError, ValueError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
