"""The first release wrote these files. They must never be edited to suit a later one."""

import shutil
from pathlib import Path

import pytest
from support import DATA, read_jsonl, records_of, run, write_jsonl

from stepeval_local import read_results, report
from stepeval_local.models.locate import locate

GENERIC_OF_0_2 = "b058241d9b176bf1a15a194a6b38ac44d429332f40e96797eeae8c9b75c6756a"


def test_results_of_format_1_still_open():
    shutil.copy(DATA / "format-1.jsonl", "old.jsonl")
    verdicts = [result.verdict for result in read_results("old.jsonl")]
    assert verdicts == ["no_failure", "has_failure", None]
    done = run("judge", "old.jsonl", "--dry-run", status=3)
    assert "2 distinct cases" in done.stdout


def test_a_gguf_of_format_1_is_still_the_same_judge():
    gguf, results = DATA / "format-1.gguf", DATA / "format-1.jsonl"
    assert locate(gguf).is_intact()
    again = records_of("judge", results, "--model", gguf, status=3)
    for old, new in zip(read_results(results), again, strict=True):
        assert (new["verdict"], new["reasoning"]) == (old.verdict, old.reasoning)
        assert new["judge"]["fingerprint"] == old.judge.fingerprint


def test_a_run_with_the_generic_prompt_of_its_release_resumes_with_that_prompt():
    first = read_jsonl(DATA / "format-1.jsonl")[0]
    first["judge"]["prompt_sha256"] = GENERIC_OF_0_2
    write_jsonl("out.jsonl", [first])
    options = ["--model", DATA / "format-1.gguf", "--prompt", "generic", "--max-tokens", 5]
    run("judge", DATA / "format-1.jsonl", "-o", "out.jsonl", *options, status=3)
    assert [each.judge.prompt_sha256 for each in read_results("out.jsonl")] == [GENERIC_OF_0_2] * 3


@pytest.mark.parametrize("rows", [slice(0, 2), slice(1, 2)])
def test_a_run_of_format_1_resumes_and_rows_that_now_read_differently_are_judged_again(rows):
    shutil.copy(DATA / "format-1-replies.input.jsonl", "replies.jsonl")
    old = read_jsonl(DATA / "format-1-replies.jsonl")[rows]
    write_jsonl("out.jsonl", old)
    options = ["--model", DATA / "format-1.gguf", "--max-tokens", 100]
    run("judge", "replies.jsonl", "-o", "out.jsonl", *options)
    same, longer = read_results("out.jsonl")
    assert (same.judge.version == "0.1.1") == (len(old) == 2)
    assert longer.candidate_steps == [*old[-1]["candidate_steps"], "Tidy up."]
    [set_aside] = read_results("out.jsonl.unmatched")
    assert set_aside == read_results(DATA / "format-1-replies.jsonl")[1]


def test_records_that_an_earlier_release_set_aside_are_no_run_and_are_used_again():
    shutil.copy(DATA / "format-1-replies.input.jsonl", "replies.jsonl")
    same, changed = read_jsonl(DATA / "format-1-replies.jsonl")
    Path("study").mkdir()
    write_jsonl("study/replies.jsonl", [changed])
    write_jsonl("study/replies.unmatched.jsonl", [same | {"note": "mine"}])
    for results in (["study"], Path("study").iterdir()):
        assert report(*results).overall.judged == 1
    run("judge", "replies.jsonl", "-o", "study", "--model", DATA / "format-1.gguf")
    first = read_jsonl("study/replies.jsonl")[0]
    assert (first["judge"]["version"], first["note"]) == ("0.1.1", "mine")
    assert sorted(path.name for path in Path("study").iterdir()) == [
        "replies.jsonl",
        "replies.jsonl.unmatched",
    ]
    assert len(read_results("study/replies.jsonl.unmatched")) == 2
