import csv
from dataclasses import replace
from pathlib import Path

import pytest
from support import JUDGE, json_of, made_up, run, write_results, write_run

from stepeval_local import InputError, read_results, report, summarize
from stepeval_local.protocol.verdict import Failure


def test_the_summary():
    results = write_run("a.jsonl", ["pass"] * 49 + ["fail"] * 49 + ["error"] * 2)
    summary = json_of("report", results, status=3)
    counts = {
        "cases": 100,
        "judged": 98,
        "errors": 2,
        "missing": 0,
        "no_failure": 49,
        "has_failure": 49,
    }
    assert (
        summary.items()
        >= (counts | {"overridden": 0, "vpr": 0.5, "vpr_bounds": [0.49, 0.51]}).items()
    )
    assert summary["vpr_ci95"] == pytest.approx([0.403, 0.597], abs=5e-4)
    assert (summary["errors_by_kind"], summary["judge"]["model"]) == ({"truncated": 2}, "a/model")
    refusal = run("report", results, "--fail-under", 0.495, status=4).stderr
    assert "49 of 100 cases passed (49%), and --fail-under 0.495 asks for 49.5%" in refusal
    assert "2 cases with no verdict" in refusal


def test_nothing_judged_has_no_rate():
    assert summarize([made_up("error")]).vpr is summarize([]).vpr is None


def test_an_unfinished_run_never_passes_for_the_whole():
    results = write_results("a.jsonl", [made_up("pass", f"g{row}", row, 10) for row in (1, 2)])
    with results.open("a") as file:
        file.write('{"format": 1, "id": 3, "verd')
    assert json_of("report", results, "--fail-under", 0.5, status=4)["vpr_bounds"] == [0.2, 1]
    for style in ("markdown", "csv", "latex"):
        assert "unfinished: 8 missing" in run("report", results, "--format", style, status=3).stdout


def test_several_runs_get_a_row_each_and_overlaps_are_refused():
    a, b = write_run("a.jsonl", ["pass", "fail"], "one"), write_run("b.jsonl", ["pass"], "two")
    groups = json_of("report", a, b)["groups"]
    assert {name: group["vpr"] for name, group in groups.items()} == {"one": 0.5, "two": 1}
    assert "overlap" in run("report", a, b, a, status=2).stderr
    other = write_run(
        "c.jsonl", ["fail", "fail"], "one", judge=replace(JUDGE, fingerprint="0" * 64)
    )
    both = json_of("report", a, other)
    assert (list(both["groups"]), both["judge"]) == (["a.jsonl", "c.jsonl"], None)


def test_groups_by_any_fields():
    metadata = [{"topic": "x", "by": {"size": 10}}, {"topic": "x", "by": {"size": 9}}, {}]
    results = write_results(
        "a.jsonl", [made_up("pass", row=n, metadata=m) for n, m in enumerate(metadata, 1)]
    )
    groups = json_of("report", results, "--by", "topic", "--by", "by.size")["groups"]
    assert list(groups) == ["(none) / (none)", "x / 9", "x / 10"]
    assert "id, goal, topic, by" in run("report", results, "--by", "subject", status=2).stderr


def test_names_stay_text_in_each_table():
    results = write_run("a.jsonl", ["pass"], metadata={"topic": "=1|<b>_50%\x1b\n\\input"})
    tables = {
        style: run("report", results, "--by", "topic", "--format", style).stdout
        for style in ("markdown", "csv", "latex")
    }
    assert r"| =1\|\<b\>\_50%\\x1b \\input |" in tables["markdown"]
    assert list(csv.reader(tables["csv"].splitlines()))[1][0].startswith("'=1|")
    assert r"\_50\%\textbackslash{}x1b \textbackslash{}input &" in tables["latex"]
    assert all("a/model Q4" in table for table in tables.values())


@pytest.mark.parametrize(
    ("choice", "good", "bad"),
    [
        ("label", "no_failure", "has_failure"),
        ("label", "no_deviation", "has_deviation"),
        ("label", "Pass", "FAIL"),
        ("is_valid", True, False),
        ("has_error", "0", "1"),
        ("pass_fail=1", 1.0, 0.0),
        ("score=1", 1, -1),
        ("no_failure", 1, 0),
        ("label=A", "A", "B"),
    ],
)
def test_labels(choice, good, bad):
    pairs = [("pass", good)] * 3 + [("fail", good), ("fail", bad), ("error", bad), ("pass", None)]
    results = [made_up(verdict, metadata={choice.split("=")[0]: label}) for verdict, label in pairs]
    found = report(results, label=choice).labels.overall.agreement
    assert (found.cases, found.agreement, found.kappa) == (5, 0.8, pytest.approx(6 / 11))
    assert found.confusion["no_failure"] == {"no_failure": 3, "has_failure": 1}


@pytest.mark.parametrize(
    "field", ["label", "pass_fail", "fail_or_pass", "no_major_errors", "free_of_errors"]
)
def test_a_label_that_could_mean_either_is_never_guessed(field):
    with pytest.raises(InputError, match=f"--label {field}=VALUE"):
        report([made_up("pass", metadata={field: 1})], label=field)


def test_the_report_shows_label_agreement():
    results = write_run("a.jsonl", ["pass", "fail"], metadata={"label": "pass"})
    assert "50.0% agreement on 2 cases" in run("report", results, "--label", "label").stdout
    assert json_of("report", results, "--label", "label")["labels"]["agreement"] == 0.5


def test_the_page_never_overwrites_results():
    results = write_run("a.jsonl", ["pass"])
    run("report", results, "--html", results, status=2)
    assert len(read_results(results)) == 1


def test_records_with_fields_added_later_still_open():
    line = made_up("fail", row=1).to_json().replace('"quant"', '"added": 1, "quant"')
    Path("a.jsonl").write_text(line)
    assert read_results("a.jsonl") == [made_up("fail", row=1)]


def two_generators():
    def results(name, verdicts):
        topics = ["tea", "tea", "=oil", "=oil"]
        return [
            made_up(verdict, f"goal {n}", n, len(verdicts), name, metadata={"topic": topic})
            for n, (verdict, topic) in enumerate(zip(verdicts, topics, strict=False), 1)
        ]

    return (
        write_results("a.jsonl", results("one", ["pass", "fail", "pass", "pass"])),
        write_results("b.jsonl", results("two", ["fail", "fail"])),
    )


def test_the_wide_table_in_every_format():
    command = ["report", *two_generators(), "--columns", "topic"]
    header, _, one, two, *_ = (line.replace(" ", "") for line in run(*command).stdout.splitlines())
    assert header.startswith("|Run|=oil|tea|All|")
    assert one.startswith("|one|100.0%|50.0%|75.0%|")
    assert two.startswith("|two|n/a|0.0%|0.0%|")
    assert r"one & 100.0\% & 50.0\% & 75.0\%" in run(*command, "--format", "latex").stdout
    table = list(csv.DictReader(run(*command, "--format", "csv").stdout.splitlines()))
    assert [(row["'=oil"], row["tea"]) for row in table] == [("1.0000", "0.5000"), ("", "0.0000")]
    assert json_of(*command)["columns"]["one"]["tea"]["vpr"] == 0.5


def test_a_wide_table_of_groups_ends_with_each_runs_total():
    built = report(*two_generators(), by="goal", columns="topic")
    rates = {row.name: [cell and cell.summary.vpr for cell in cells] for row, cells in built.rows}
    assert (rates["one / goal 2"], rates["one"]) == ([None, 0], [1, 0.5])


def test_failures_come_with_their_steps_and_their_counts():
    kinds = [
        Failure("No *boiling*.", [1], []),
        Failure("=Adds salt.", [], [1]),
        Failure("Vague.", [], []),
    ]
    a = write_results("a.jsonl", [made_up("fail", "Tea", 1, 1, "one", critical_failures=kinds)])
    b = write_results(
        "b.jsonl",
        [made_up("fail", "Tea", 1, 1, "two", critical_failures=[Failure("x", [1, 2], [1])])],
    )
    found = json_of("report", a, b, "--failures")
    assert [[*counts.values()] for counts in found["failure_counts"].values()] == [
        [1, 1, 0, 1],
        [0, 0, 1, 0],
    ]
    assert [(each["text"], each["runs"]) for each in found["most_missed"]] == [
        ("first", ["one", "two"]),
        ("second", ["two"]),
    ]
    listed = run("report", a, b, "--failures").stdout
    assert listed.index("Reference only") < listed.index("2 of 2") < listed.index("### 1: Tea")
    assert "- Failure: No \\*boiling\\*.\n  - Reference 1: first\n" in listed
    printed = run("report", a, b, "--failures", "--format", "csv").stdout
    rows = list(csv.DictReader(printed.splitlines(keepends=True)))
    assert [(row["failure"], row["candidate_steps"]) for row in rows[1:3]] == [
        ("'=Adds salt.", "1. one 1"),
        ("Vague.", ""),
    ]
    assert rows[3]["reference_steps"] == "1. first\n2. second"


@pytest.mark.parametrize(
    "values",
    [[-1, 1e-05, 0.25, 0.5, 1.25, 1.5, 2, 10], ["t=0.25", "t=0.5", "t=1"], ["v1.9", "v1.10", "w"]],
)
def test_columns_are_in_the_order_of_their_numbers(values):
    results = [made_up("pass", metadata={"temp": value}) for value in reversed(values)]
    assert report(results, columns="temp").columns == [*map(str, values)]


@pytest.mark.parametrize(("shards", "status"), [(2, 2), (3, 0)])
def test_an_empty_file_passes_only_as_a_shard_that_is_absent(shards, status):
    for n in (1, 2):
        record = made_up("pass", row=n, rows=2)
        write_results(
            f"{n}.jsonl", [replace(record, run=replace(record.run, shard=f"{n}/{shards}"))]
        )
    Path("empty.jsonl").touch()
    run("report", ".", "--fail-under", 1, status=status)
