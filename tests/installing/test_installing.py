"""The product works when it is installed away from the checkout. Needs a package index."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, ROWS, TINY, assert_known_answers, records_of, run, write_jsonl

LONG = {"timeout": 3600}


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_it_converts_and_judges(source):
    run("clone", ROOT, "clone", command="git")
    requirement = f"git+{Path('clone').resolve().as_uri()}"
    if source == "wheel":
        run("-m", "pip", "wheel", "--no-deps", "./clone", command=sys.executable, **LONG)
        [requirement] = Path().glob("*.whl")
    run("-m", "venv", "elsewhere", command=sys.executable)
    run("install", requirement, command="elsewhere/bin/pip", **LONG)
    shutil.rmtree("clone")

    installed = {"command": "elsewhere/bin/stepeval-local"}
    run("convert", TINY, "-o", "models", **installed)
    cases = write_jsonl("cases.jsonl", ROWS)
    assert_known_answers(
        records_of("judge", cases, "--model", "models", "-o", "out.jsonl", **installed)
    )
    run("report", "out.jsonl", "--html", "out.html", **installed)
    assert "Brew tea" in Path("out.html").read_text()
    assert not list(Path("elsewhere").glob("lib/*/site-packages/torch"))


@pytest.mark.skipif(not os.environ.get("STEPEVAL_TEST_HUB"), reason="STEPEVAL_TEST_HUB is not set")
def test_the_readmes_trial_from_a_fresh_clone():
    run("clone", ROOT, "clone", command="git")
    [trial] = re.findall(r"(?m)^python3 .*SmolLM2.*$", (ROOT / "README.md").read_text("utf-8"))
    assert "4 judged" in run("-c", trial, command="bash", cwd="clone", **LONG).stdout
