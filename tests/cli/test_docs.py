"""The manual's examples run, and its reference is the program's own."""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest
from support import KNOWN, ROOT, ROWS, TINY, run, write_jsonl

from stepeval_local.protocol.prompt import numbered

DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"))


@pytest.fixture(autouse=True)
def readers_files(monkeypatch):
    """The files that the examples name, with the tiny model standing in for StepEval."""
    monkeypatch.setenv("STEPEVAL_MODEL", str(TINY))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    rows = [row | {"topic": "home", "label": "pass"} for row in ROWS]
    write_jsonl("plans.jsonl", rows)
    write_jsonl("other-plans.jsonl", rows[::5])
    for number, name in enumerate(["original", "swapped", "dropped"]):
        write_jsonl(f"{name}.jsonl", rows[number::3])


def test_the_manual_has_each_commands_present_help():
    script = runpy.run_path(str(DOCS / "update_commands.py"))
    assert script["page"]() == (DOCS / "commands.md").read_text("utf-8"), "Run update_commands.py."


@pytest.mark.parametrize("page", ["study.md", "input.md", "runs.md", "results.md"])
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sh")
def test_shell_examples(page):
    script = "\n".join(blocks(page, "sh"))
    assert "stepeval-local" in script
    run("-ec", script, command="sh", input="yyn" * 10)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sh")
def test_the_gate_of_the_guide_fails_and_then_passes():
    revised = [row for row in KNOWN if row["candidate_steps"] != row["reference_steps"]]
    by_failing = {'"failure"' in row["answer"]: row for row in reversed(revised)}
    for folder, steps in (("approved", "reference_steps"), ("revised", "candidate_steps")):
        Path(folder).mkdir()
        Path(folder, "purge.sh").write_text(f"echo {folder}")
        for name, row in (("filter.md", by_failing[False]), ("restore.md", by_failing[True])):
            Path(folder, name).write_text(f"# {row['goal']}\n\n{numbered(row[steps])}", "utf-8")
    first, *later = blocks("gate.md", "sh")
    shown = run("-ec", first, command="sh", status=4).stdout
    for line in ("NO FAILURE   filter.md", "HAS FAILURE  restore.md", "NEEDS REVIEW purge.sh"):
        assert line in shown
    assert "already judged" in run("-ec", "\n".join(later), command="sh").stderr


def test_python_examples():
    pytest.importorskip("pandas")
    shown = run("-c", "\n".join(blocks("python.md", "python")[:3]), command=sys.executable).stdout
    assert shown.startswith("has_failure")
    assert "VPR" in run(ROOT / "examples" / "python_api.py", command=sys.executable).stdout


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *DOCS.glob("*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text("utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {link}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {link}"
