"""The first release wrote these files. They must never be edited to suit a later one."""

import shutil

from support import DATA, records_of, run

from stepeval_local import read_results
from stepeval_local.models.locate import locate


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
