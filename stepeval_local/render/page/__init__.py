"""A report as one HTML page that needs no other file and no network."""

import base64
import hashlib
import json
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source, replacing
from stepeval_local.analysis.report import Report
from stepeval_local.render.page.data import page_data


def write_page(report: Report, path: Path, made_from: Iterable[Source]) -> None:
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"--html would overwrite {path}, which is not a page. Choose another name."
        )
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which cannot be replaced.
        path.write_text(_page(report), encoding="utf-8", newline="\n")
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path.resolve(), made_from) as scratch:
        scratch.write_text(_page(report), encoding="utf-8", newline="\n")


def _page(report: Report) -> str:
    style, script = _read("page.css"), "\n".join(map(_read, ("views.js", "search.js", "page.js")))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in it, the data cannot end its own element. The script sets it only as text.
    embedded = json.dumps(page_data(report), separators=(",", ":")).replace("<", "\\u003c")
    return _read("page.html").format(
        style=style, script=script, script_hash=script_hash, data=embedded
    )


def _read(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")
