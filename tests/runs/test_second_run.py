"""Judging again, into a folder that already holds runs."""

import os
import shutil
from pathlib import Path

import pytest
from support import (
    KNOWN,
    ROWS,
    assert_known_answers,
    json_of,
    read_jsonl,
    run,
    unix_only,
    write_jsonl,
)

from stepeval_local import InputError, compare, judge_dataset, label, report

pytestmark = pytest.mark.usefixtures("tiny")


def write_input(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return write_jsonl(path, rows)


def names(study):
    return [each.name for each in study.runs]


def test_set_aside_records_are_no_run_and_every_command_takes_the_folder():
    files = write_jsonl("a.jsonl", ROWS[:3]), write_jsonl("b.jsonl", ROWS[1:4])
    label(judge_dataset(files, "study"), output="labels.csv", ask=lambda *_: "pass")
    write_jsonl("a.jsonl", [ROWS[4], *ROWS[1:3]])
    judge_dataset(files, "study")
    shutil.copy("b.jsonl", "study/an-input.jsonl")
    for results in (["study"], sorted(Path("study").glob("?.jsonl*"))):
        assert names(report(*results)) == ["a", "b"]
        assert compare(*results).vpr.goals == 1
        assert label(*results, output="labels.csv").labelled == 5


def test_runs_in_one_folder_share_verdicts_and_not_notes(asked):
    judge_dataset(write_jsonl("a.jsonl", [row | {"by": "a"} for row in ROWS[:4]]), "study/")
    write_jsonl("study/a.jsonl", [each | {"note": 1} for each in read_jsonl("study/a.jsonl")])
    other, seen = write_jsonl("b.jsonl", ROWS[2:6]), []
    assert json_of("judge", other, "-o", "study", "--dry-run")["to_judge"] == 2
    assert [path.name for path in Path("study").iterdir()] == ["a.jsonl"]
    judge_dataset(other, "study", on_result=seen.append)
    assert (len(asked[1]), len(seen)) == (2, 4)
    records = read_jsonl("study/b.jsonl")
    assert_known_answers(records, KNOWN[2:6])
    assert not any(each["metadata"] or "note" in each for each in records)


def test_another_judge_folder_or_device_shares_nothing(asked, ggufs):
    cases = write_jsonl("cases.jsonl", ROWS[:2])
    judge_dataset(cases, "study/q4.jsonl")
    records = read_jsonl("study/q4.jsonl")
    write_jsonl("study/q4.jsonl", [r | {"judge": r["judge"] | {"device": "cuda"}} for r in records])
    assert judge_dataset(cases, "study/q8.jsonl", model=ggufs["q8_0"], dry_run=True).to_judge == 2
    judge_dataset(cases, "study/q8.jsonl", model=ggufs["q8_0"])
    judge_dataset(cases, "elsewhere/q4.jsonl")
    judge_dataset(cases, "study/cpu.jsonl", device="cpu")
    assert [*map(len, asked)] == [2] * 4


@pytest.mark.parametrize("llamas_rows", [ROWS[:3], ROWS[2:5]], ids=["identical", "overlapping"])
@pytest.mark.parametrize("together", [True, False])
def test_a_run_keeps_its_name_and_file_when_a_namesake_joins(llamas_rows, together):
    gpt, llama = (
        write_input("gpt/plans.jsonl", ROWS[:3]),
        write_input("llama/plans.jsonl", llamas_rows),
    )
    judge_dataset(gpt, "study/")
    before = Path("study/plans.jsonl").read_bytes()
    judge_dataset([gpt, llama] if together else llama, "study")
    assert Path("study/plans.jsonl").read_bytes() == before
    assert names(judge_dataset([llama, gpt], "study")) == ["llama-plans", "plans"]
    assert names(judge_dataset(llama, "study")) == ["llama-plans"]
    assert compare("study").kind == "generators"


def test_three_generators_with_identical_files_are_ranked():
    judge_dataset([write_jsonl(f"{name}.jsonl", ROWS[:3]) for name in "abc"], "study")
    assert [pair.difference for pair in compare("study").pairs] == [0, 0, 0]


def test_another_input_goes_on_with_a_file_only_if_most_cases_match():
    judge_dataset(write_jsonl("a.jsonl", ROWS[:4]), "out.jsonl")
    for rows in (ROWS[2:7], ROWS[:1]):
        with pytest.raises(InputError, match=r"belongs to another run, that of .*a\.jsonl"):
            judge_dataset(write_jsonl("b.jsonl", rows), "out.jsonl")
    other_column = dict.fromkeys(["reference_field", "candidate_field"], "reference_steps")
    with pytest.raises(InputError, match="belongs to another"):
        judge_dataset("a.jsonl", "out.jsonl", **other_column)
    assert names(judge_dataset(write_jsonl("a2.jsonl", ROWS[1:5]), "out.jsonl")) == ["a2"]


def test_a_run_knows_its_input_and_time_and_can_be_moved():
    [first] = judge_dataset(write_input("old/in/a.jsonl", ROWS[:3]), "old/study/").runs
    assert (first.spec.input, [*first.rows]) == ("../in/a.jsonl", [1, 2, 3])
    Path("old").rename("new")
    assert report("new/study").runs[0].id == first.id
    [second] = judge_dataset(write_input("new/in/a.jsonl", ROWS[2:5]), "new/study").runs
    assert (second.name, second.spec.started) == ("a", first.spec.started)


def test_a_gate_with_nothing_changed_writes_its_own_file_and_no_other():
    for folder, text in (("approved", "a"), ("same", "a"), ("revised", "b")):
        Path(folder).mkdir()
        Path(folder, "purge.sh").write_text(text)
    gate = ["judge", "--reference", "approved", "--fail-under", 1, "--candidate"]
    run(*gate, "same", "-o", "same.jsonl")
    assert Path("same.jsonl").read_bytes() == b""
    assert (
        "1 unchanged file"
        in run("report", "same.jsonl", "--fail-under", 1, "--html", "a.html").stdout
    )
    run(*gate, "revised", "-o", "revised.jsonl", status=4)
    assert "belongs to another" in run(*gate, "same", "-o", "revised.jsonl", status=2).stderr
    run(
        "judge", "--reference", "revised", "--candidate", "revised", "-o", "revised.jsonl", status=2
    )
    assert len(read_jsonl("revised.jsonl")) == 1
    Path("approved").rename("checked-out-again")
    judge_dataset(reference="checked-out-again", candidate="same", output="same.jsonl")
    os.utime(".same.jsonl.run", (1, 1))  # As if a later run had died before its first record.
    run("report", "same.jsonl", "--fail-under", 1, status=2)


def test_what_left_the_input_leaves_the_results_and_what_a_user_added_stays():
    rows = [row | {"email": "a@example.org", "label": "wrong", "grade": ""} for row in ROWS[:3]]
    judge_dataset(write_jsonl("a.jsonl", rows), "out.jsonl")
    records = read_jsonl("out.jsonl")
    for record in records:
        record["metadata"] |= {"grade": "A", "mine": None}
    write_jsonl("out.jsonl", records)
    write_jsonl("a.jsonl", [row | {"label": "", "grade": ""} for row in ROWS[:2]])
    for _ in range(2):
        resumed = judge_dataset("a.jsonl", "out.jsonl").results
        assert [each.metadata for each in resumed] == [
            {"label": "", "grade": "A", "mine": None}
        ] * 2
    assert read_jsonl("out.jsonl.unmatched")[0]["metadata"].keys() == {"label", "grade", "mine"}


def test_a_results_file_with_no_ending_keeps_what_it_sets_aside():
    for rows in (ROWS[:3], ROWS[:2], ROWS[:2]):
        judge_dataset(write_jsonl("a.jsonl", rows), "results")
    assert_known_answers(read_jsonl("results.unmatched"), KNOWN[2:3])


def test_no_run_in_a_folder_is_skipped_for_its_name_or_for_damage():
    judge_dataset([write_jsonl(f"{n}.jsonl", ROWS[:1]) for n in "ab"], "study", name=[".a", "b"])
    assert names(report("study")) == [".a", "b"]
    Path("study/b.jsonl").write_bytes(bytes(100) + Path("study/b.jsonl").read_bytes())
    with pytest.raises(InputError, match="is not a record"):
        report("study")


def test_parts_are_joined_only_if_they_share_no_row():
    cases = write_jsonl("a.jsonl", ROWS)
    for name, shard in (("m1", "1/2"), ("m2", "1/1")):
        assert "only. Give all shards" in str(
            judge_dataset(cases, "study/", name=name, shard=shard)
        )
    assert [each.summary.is_complete for each in report("study").runs] == [False, True]
    records = read_jsonl("study/m2.jsonl")
    for half in (0, 1):
        judge_dataset(write_jsonl(f"{half}.jsonl", records[half::2]), f"study/again-{half}.jsonl")
    assert report("study/again-0.jsonl", "study/again-1.jsonl").overall.is_complete


def test_another_shard_does_not_take_over_a_file():
    judge_dataset(write_jsonl("a.jsonl", ROWS), "study/", shard="1/2", max_tokens=2)
    with pytest.raises(InputError, match="belongs to another"):
        judge_dataset("a.jsonl", "study/", shard="2/2")


def test_one_run_in_two_folders_is_not_counted_twice():
    cases = write_jsonl("a.jsonl", ROWS[:1])
    with pytest.raises(InputError, match="overlap"):
        report(judge_dataset(cases, "x.jsonl"), judge_dataset(cases, "study/"))


@unix_only
def test_a_link_whose_target_changes_is_the_same_input_and_its_page_is_as_private():
    for version, rows in enumerate([ROWS[:2], ROWS[1:3]]):
        Path("plans.jsonl").unlink(missing_ok=True)
        Path("plans.jsonl").symlink_to(write_input(f"cache/{version}", rows))
        Path("plans.jsonl").chmod(0o600)
        study = judge_dataset("plans.jsonl", "study/")
    assert names(report("study")) == names(report(study, html="page.html")) == ["plans"]
    assert Path("page.html").stat().st_mode & 0o777 == 0o600
