"""Listing stored models, and freeing only what is ours."""

import os
import shutil
from pathlib import Path

from checkpoints import copy_tiny
from mock_hub import COMMIT
from support import (
    TINY,
    records_of,
    run,
)

from stepeval_local import convert


def kinds():
    [listed] = records_of("models")
    return {model["name"]: [file["kind"] for file in model["files"]] for model in listed["models"]}


def files_in(folder):
    return {path for path in Path(folder).rglob("*") if path.is_file()}


def test_models_are_listed_and_really_freed(hub, home):
    folder = copy_tiny("mine")
    assert "Fetching" not in run("convert", "--quant", "q8_0").stderr
    run("convert", folder, "--quant", "bf16")
    assert kinds() == {"rahmanidashti/StepEval": ["Q8_0", "download"], "mine": ["BF16"]}
    assert "Choose from: " in run("models", "remove", "other", status=2).stderr
    assert COMMIT in run("models", "remove", "stepeval", "--download-only").stdout
    assert sum(path.stat().st_size for path in files_in("hf")) < 10_000
    assert "Q8_0" in run("models").stdout
    for name, quant in (("rahmanidashti/StepEval", "Q8_0"), ("mine", "BF16")):
        assert f"-{quant}.gguf\nFreed" in run("models", "remove", name).stdout
    assert (kinds(), list((home / "models").iterdir())) == ({}, [])
    assert {path.name for path in folder.iterdir()} == {path.name for path in TINY.iterdir()}


def test_a_users_own_files_in_the_home_are_neither_listed_nor_deleted(home, tiny):
    own = [copy_tiny(home / "models" / name) for name in ("judge", "judge-v2", "judge-" + "a" * 12)]
    for folder in own:
        shutil.copy(tiny, folder / "judge-Q4_K_M.gguf")
    [ours] = convert(own[0], quant="q8_0")
    state = ours.parents[1]
    for beside in (ours.with_name("notes.txt"), state.parent / "state-of-the-art" / "a.gguf"):
        beside.parent.mkdir(exist_ok=True)
        beside.write_text("mine")
    theirs = files_in(home) - {ours, state.parent / "lock"}

    os.utime(own[0] / "config.json", (1, 1))
    convert(own[0], quant="bf16")  # This deletes what was converted before the change.
    assert kinds() == {"judge": ["BF16"]}
    run("models", "remove", "judge")
    assert files_in(home) == theirs


def test_of_the_hubs_cache_only_what_was_used_is_freed(hub):
    run("convert", "--quant", "q8_0", "-o", "out")
    [used] = Path("hf").glob("hub/*/snapshots/*")
    other = used.with_name("b" * 40)
    shutil.copytree(used, other, symlinks=True)  # The two share their files.
    (other / "config.json").unlink()
    (used / "README.md").write_text("Another program fetched this.")
    assert kinds() == {"rahmanidashti/StepEval": ["download"]}
    run("models", "remove", "stepeval", "--download-only")
    assert [path.name for path in used.iterdir()] == ["README.md"]
    assert (other / "tokenizer.json").read_bytes() == hub.files["tokenizer.json"]
    assert kinds() == {}


def test_what_a_killed_conversion_left_is_listed_and_freed(home):
    [path] = convert(TINY, quant="q8_0")
    path.rename(path.with_name(f".{path.name}.partial"))
    assert kinds() == {"tiny-qwen3": ["unfinished"]}
    assert ".partial" in run("models", "remove", "tiny-qwen3").stdout
    assert not files_in(home)
