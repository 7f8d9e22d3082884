"""Resuming, sampling and sharding."""

import json
import random
import signal
import sys
import time
from pathlib import Path

import pytest
from support import (
    KNOWN,
    ROWS,
    assert_known_answers,
    kill,
    limited,
    read_jsonl,
    records_of,
    run,
    start,
    unix_only,
    wait_until,
    write_jsonl,
)

from stepeval_local._util.files import replacing, sole_writer
from stepeval_local.inputs.dataset import load_dataset
from stepeval_local.inputs.fields import Fields
from stepeval_local.runs.selection import Shard, select

pytestmark = pytest.mark.usefixtures("tiny")
OUT = Path("out.jsonl")
MARK = "kept from before"


def judge_rows(rows, *options, status=0, **more):
    return run(
        "judge", write_jsonl("cases.jsonl", rows), "-o", OUT, *options, status=status, **more
    )


def mark_records():
    """Lets a test tell a record that was kept from one that was judged again."""
    records = read_jsonl(OUT)
    for record in records:
        record["judge"]["version"] = MARK
    write_jsonl(OUT, records)


def kept():
    return [record["judge"]["version"] == MARK for record in read_jsonl(OUT)]


def whole_lines():
    return OUT.read_bytes().split(b"\n")[:-1] if OUT.exists() else []


def chosen(rows, *choice):
    content = "\n".join(map(json.dumps, rows)).encode()
    return select(load_dataset("plans.jsonl", Fields(), content=content), *choice)


def test_no_finished_record_is_lost_to_kills_and_interrupts():
    rows = ROWS + [ROWS[n % 30] | {"id": n, "goal": f"Brew tea {n}"} for n in range(700)]
    arguments = ["judge", write_jsonl("cases.jsonl", rows), "-o", OUT, "--max-tokens", 150]
    moments, verdicts = random.Random(0), set()
    # On Windows, a Ctrl-C would reach every process of the console.
    for how in ["kill", "kill" if sys.platform == "win32" else "interrupt", "kill", "kill"]:
        enough = len(whole_lines()) + moments.randint(5, 40)
        with start(*arguments) as process:
            wait_until(lambda enough=enough: len(whole_lines()) >= enough)
            time.sleep(moments.random() / 50)
            if how == "kill":
                kill(process)
            else:
                process.send_signal(signal.SIGINT)
                notices = process.communicate()[1]
                assert (process.returncode, b"same command resumes" in notices) == (130, True)
        assert verdicts <= set(whole_lines())
        verdicts = {line for line in whole_lines() if json.loads(line)["verdict"]}
    assert records_of("report", OUT, status=3)[0]["missing"] > 0
    with start(*arguments) as process:
        assert process.communicate()[0].count(b"VPR ") >= 1
    assert verdicts <= set(whole_lines())
    assert [record["id"] for record in read_jsonl(OUT)] == [row["id"] for row in rows]
    assert_known_answers(read_jsonl(OUT)[: len(ROWS)])


@unix_only
def test_a_full_disk_stops_the_run_and_the_next_one_finishes_it():
    assert "same command resumes" in judge_rows(ROWS, status=1, **limited(FSIZE=6000)).stderr
    assert not OUT.read_bytes().endswith(b"\n")
    finished = len(whole_lines())
    done = judge_rows(ROWS)
    assert f"Resuming: {finished} rows" in done.stderr
    assert f"of {len(ROWS)} judged" in done.stdout
    assert_known_answers(read_jsonl(OUT))
    assert {path.name for path in Path().iterdir()} == {"cases.jsonl", "home", OUT.name}


def test_rows_are_matched_by_content():
    judge_rows(ROWS[:4])
    mark_records()
    edited = [ROWS[2] | {"id": "same", "topic": "new"}, ROWS[5] | {"id": "same"}, ROWS[0], ROWS[0]]
    assert "Moved 2 records" in judge_rows(edited).stderr
    assert kept() == [True, False, True, True]
    assert_known_answers(read_jsonl(OUT), [KNOWN[index] for index in (2, 5, 0, 0)])
    assert read_jsonl(OUT)[0]["metadata"] == {"topic": "new"}
    assert [record["id"] for record in read_jsonl("out.jsonl.unmatched")] == [
        "tea-extra",
        "tea-swap",
    ]
    judge_rows(ROWS[:4])
    assert kept() == [True] * 4


def test_a_truncated_answer_is_tried_again_only_with_more_tokens():
    judge_rows(ROWS[:2], "--max-tokens", 5, status=3)
    mark_records()
    judge_rows(ROWS[:2], "--max-tokens", 5, status=3)
    assert kept() == [True, True]
    judge_rows(ROWS[:2])
    assert_known_answers(read_jsonl(OUT), KNOWN[:2])


def test_other_errors_are_always_tried_again():
    judge_rows(ROWS[:2])
    records = read_jsonl(OUT)
    records[1] |= {"verdict": None, "error": {"kind": "runtime", "message": "Out of memory."}}
    write_jsonl(OUT, records)
    mark_records()
    judge_rows(ROWS[:2])
    assert kept() == [True, False]


def test_files_that_are_not_this_runs_are_refused_untouched(ggufs):
    judge_rows(ROWS[:2])
    ours = OUT.read_bytes()
    refusals = [
        (ours, ROWS, ["--model", ggufs["q8_0"]], "another judge"),
        (ours, ROWS, ["--prompt", "generic"], "another judge"),
        (ours, ROWS[5:], [], "belongs to another"),
        (b"my only copy of some notes", ROWS, [], "did not write"),
        (json.dumps(ROWS[0]).encode(), ROWS, [], "did not write"),
        (ours.replace(b"\n", b"\nnonsense\n", 1), ROWS, [], "Line 2"),
        (ours.replace(b"\n", b"\r"), ROWS, [], "did not write"),
        (ours.replace(b'"row": 2', b'"row": "2"'), ROWS, [], "$.run.row"),
        (ours.replace(b'"format": 1', b'"format": 2'), ROWS, [], "format is 2"),
    ]
    for content, rows, options, cause in refusals:
        OUT.write_bytes(content)
        assert cause in judge_rows(rows, *options, status=2).stderr
        assert OUT.read_bytes() == content
    with sole_writer(OUT):
        assert "Another process" in judge_rows(ROWS, status=1).stderr


def plans(candidate):
    row = {"reference_steps": ["a"], "candidate_steps": [candidate]}
    return [row | {"goal": f"goal {number % 50}"} for number in range(100)]


def goals(selection):
    return {row.case.goal for row in selection.rows.values()}


def test_a_sample_is_of_goals_agrees_between_files_and_grows():
    sample = chosen(plans("x"), 10, 0)
    assert (len(goals(sample)), len(sample.rows), sample.spec.rows) == (10, 20, 20)
    assert goals(chosen(plans("y")[::-1], 10, 0)) == goals(sample)
    assert goals(sample) < goals(chosen(plans("x"), 11, 0))
    assert goals(sample) != goals(chosen(plans("x"), 10, 1))
    assert chosen(plans("x"), 50, 0) == chosen(plans("x"))


def test_shards_cover_each_row_once_and_keep_a_goal_together():
    shards = [chosen(plans("x"), None, 0, Shard(number, 3)) for number in (1, 2, 3)]
    assert sorted(row for shard in shards for row in shard.rows) == list(range(1, 101))
    assert sum(len(goals(shard)) for shard in shards) == 50


def test_a_sample_grows_into_the_full_run():
    judge_rows(ROWS, "--sample", 2)
    mark_records()
    sampled = len(kept())
    judge_rows(ROWS)
    assert sum(kept()) == sampled >= 10
    assert_known_answers(read_jsonl(OUT))


def test_report_merges_shards_and_marks_what_is_missing():
    cases = write_jsonl("cases.jsonl", ROWS)
    for number in (1, 2):
        run("judge", cases, "--shard", f"{number}/2", "-o", f"{number}.jsonl")
    [part] = records_of("report", "1.jsonl", status=3)
    [whole] = records_of("report", "1.jsonl", "2.jsonl")
    assert part["missing"] == len(read_jsonl("2.jsonl")) > 0
    assert (whole["cases"], whole["judged"], whole["no_failure"]) == (31, 31, 12)
    assert "groups" not in whole


def test_two_runs_of_one_file_are_no_overlap_but_a_sample_and_its_whole_are():
    cases = write_jsonl("cases.jsonl", ROWS[:10])
    run("judge", cases, "-o", "a.jsonl")
    fields = ["--reference-field", "reference_steps", "--candidate-field", "reference_steps"]
    run("judge", cases, "-o", "b.jsonl", *fields)
    run("judge", cases, "-o", "sample.jsonl", "--sample", 1)
    assert len(records_of("report", "a.jsonl", "b.jsonl")[0]["groups"]) == 2
    assert "overlap" in run("report", "a.jsonl", "sample.jsonl", status=2).stderr


def test_neither_an_empty_run_nor_part_of_one_judged_again_passes_for_a_whole():
    judge_rows(ROWS[:3])
    Path("empty.jsonl").touch()
    assert "no records in empty.jsonl" in run("report", OUT, "empty.jsonl", status=2).stderr
    run("judge", write_jsonl("part.jsonl", read_jsonl(OUT)[:2]), "-o", "again.jsonl", status=3)
    assert records_of("report", "again.jsonl", status=3)[0]["missing"] == 1


def test_what_a_user_added_to_records_survives_resuming():
    rows = [ROWS[2] | {"label": ""}, ROWS[0] | {"id": "one"}, ROWS[0] | {"id": "twin"}, ROWS[1]]
    judge_rows(rows)
    records = read_jsonl(OUT)
    for record in records:
        record |= {"note": f"about {record['id']}", "annotations": 1, "a.b": 2}
        record["metadata"]["label"] = "pass"
    records[0]["critical_failures"][0]["agreed"] = False
    broken = {"verdict": None, "error": {"kind": "runtime", "message": "Out of memory."}}
    write_jsonl(OUT, [*records[:3], records[3] | broken])
    judge_rows([rows[0], rows[2], rows[1], rows[3]])
    resumed = [record | {"run": None} for record in read_jsonl(OUT)]
    assert resumed == [records[index] | {"run": None} for index in (0, 2, 1, 3)]
    assert read_jsonl("out.jsonl.unmatched")[0]["note"] == "about tea-extra"  # In case of a kill.
    assert len(records_of("report", OUT, "--by", "note")[0]["groups"]) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no Unix permissions")
@pytest.mark.parametrize("private", ["cases.jsonl", OUT])
def test_what_is_made_from_a_private_file_is_private(private):
    judge_rows(ROWS[:3])
    Path(private).chmod(0o600)
    Path("page.html").touch(0o644)
    judge_rows(ROWS[:2])
    run("report", OUT, "--html", "page.html")
    run("judge", OUT, "-o", "again.jsonl")
    for made in (OUT, "out.jsonl.unmatched", "page.html", "again.jsonl"):
        assert Path(made).stat().st_mode & 0o777 == 0o600
    Path(".out.jsonl.partial").touch(0o644)
    with replacing(OUT) as scratch:
        assert scratch.stat().st_mode & 0o777 == 0o600


def test_shards_merge_across_line_ends_and_after_another_quantization(ggufs):
    unix = write_jsonl("unix.jsonl", ROWS)
    Path("windows.jsonl").write_bytes(b"\r\n".join(unix.read_bytes().splitlines()) + b"\r\n\r\n")
    for number, cases in enumerate([unix, "windows.jsonl"], 1):
        run("judge", cases, "--shard", f"{number}/2", "--sample", 4, "-o", f"q4-{number}.jsonl")
        again = ["-o", f"q8-{number}.jsonl", "--model", ggufs["q8_0"]]
        run("judge", f"q4-{number}.jsonl", *again, status=3)
    for quant in ("q4", "q8"):
        shown = run("report", f"{quant}-1.jsonl", f"{quant}-2.jsonl", "--fail-under", 0.3).stdout
        assert "A sample of 4 goals, seed 0." in shown
    assert "overlap" in run("report", "q8-1.jsonl", "q8-1.jsonl", status=2).stderr


def test_a_run_of_unknown_size_passes_no_gate():
    lines = "".join(f"{json.dumps(row)}\n" for row in ROWS[:2])
    streamed = records_of("judge", "-", "--fail-under", 1, input=lines)
    write_jsonl("stream.jsonl", streamed)
    write_jsonl("own.jsonl", [record | {"run": None} for record in streamed])
    run("judge", "stream.jsonl", "-o", "again.jsonl", "--fail-under", 0.5, status=4)
    for results in ("stream.jsonl", "own.jsonl", "again.jsonl"):
        assert "SIZE UNKNOWN" in run("report", results, "--fail-under", 0.5, status=4).stdout
    judge_rows(ROWS[:2])
    run("judge", "-", "--fail-under", 1, input=whole_lines()[0].decode(), status=4)
