"""A report as one HTML page that needs no other file and no network."""

import base64
import hashlib
import json
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source, replacing
from stepeval_local.records.result import Result
from stepeval_local.records.summary import percent, span
from stepeval_local.scoring.report import Report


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
    groups = report.groups or report.runs
    data = {
        "title": ", ".join(run.name for run in report.runs),
        "headlines": [
            {"name": run.name, "rate": percent(run.summary.vpr), "text": run.summary.rate_line()}
            for run in report.runs
        ],
        "notes": report.notes() + report.label_notes(),
        "groups": [
            {
                "name": group.name,
                "vpr": group.summary.vpr,
                "interval": group.summary.vpr_ci95,
                "label": f"{percent(group.summary.vpr)} ({span(group.summary.vpr_ci95)})",
                "judged": group.summary.judged,
            }
            for group in groups
        ],
        "cases": [
            _case(result, index) for index, group in enumerate(groups) for result in group.results
        ],
    }
    style, script = _read("page.css"), _read("page.js")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in it, the data cannot end its own element. The script sets it only as text.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return _read("page.html").format(
        style=style, script=script, script_hash=script_hash, data=embedded
    )


def _case(result: Result, group: int) -> dict[str, Any]:
    error = result.error
    return {
        "id": "" if result.id is None else str(result.id),
        "group": group,
        "verdict": result.verdict or "error",
        "goal": result.goal or "",
        "reference": result.reference_steps or [],
        "candidate": result.candidate_steps or [],
        "reasoning": f"{error.kind}: {error.message}" if error else result.reasoning,
        "raw": error and error.raw,
        "failures": [
            {"text": failure.failure, "reference": failure.L1_steps, "candidate": failure.L2_steps}
            for failure in result.critical_failures or []
        ],
    }


def _read(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")
