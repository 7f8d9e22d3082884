"""Builds a wheel of the running copy of stepeval-local, however it was installed."""

import base64
import hashlib
import zipfile
from importlib import metadata, resources
from pathlib import Path

from stepeval_local import __version__
from stepeval_local._util.files import replacing

PROJECT = "stepeval-local"
_WHEEL = "Wheel-Version: 1.0\nGenerator: stepeval-local\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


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
