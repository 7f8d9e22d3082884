import csv
import os
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from support import (
    json_of,
    kill,
    made_up,
    run,
    start,
    unix_only,
    wait_until,
    write_jsonl,
    write_results,
    write_run,
)

from stepeval_local import InputError, label, report

SHEET = Path("labels.csv")


def sheet(delimiter=","):
    with SHEET.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def labels():
    return [row["label"] for row in sheet()]


def generators():
    return [
        write_run(f"{n}.jsonl", ["pass", "fail"] * 20, f"secret{n}", candidate=[f"Do {'AB'[n]}."])
        for n in (0, 1)
    ]


def test_cases_are_shown_blind_saved_at_once_and_resumed():
    command = ["label", *generators(), "-n", 6, "-o", SHEET]
    with start(*command) as process:
        process.stdin.write(b"y\nn\n")
        process.stdin.flush()
        wait_until(lambda: SHEET.exists() and labels()[1])
        kill(process)
    drawn = [(row["run"], row["row"]) for row in sheet()]
    shown = run(*command, input="skip yes back no\n").stdout
    assert labels() == ["pass", "fail", "", "fail", "", ""]
    assert "Case 3 of 6" in shown
    assert "Case 2 of 6" not in shown
    assert not any(word in shown for word in ("secret", "Because", "It fails", "_failure"))
    label(*generators(), output=SHEET, n=10)
    assert [(row["run"], row["row"]) for row in sheet()][:6] == drawn
    assert Counter(row["run"] for row in sheet()) == {"secret0": 5, "secret1": 5}


def test_every_judged_case_is_as_likely_to_be_drawn():
    results, drawn = (
        [made_up("error" if n == 1 else "pass", f"g{n}", n, 11) for n in range(1, 12)],
        Counter(),
    )
    for seed in range(200):
        label(results, output=SHEET, n=5, seed=seed)
        drawn.update(row["row"] for row in sheet())
        SHEET.unlink()
    assert len(drawn) == 10
    assert all(75 < count < 125 for count in drawn.values())


def test_labels_give_agreement_disagreements_and_a_corrected_rate():
    results = write_run("a.jsonl", ["pass"] * 80 + ["fail"] * 20)
    label(results, output=SHEET, n=20, ask=lambda *_: "fail")
    passed = sum(int(row["row"]) <= 80 for row in sheet())
    found = json_of("report", results, "--labels", SHEET)["labels"]
    assert found["corrected_vpr"] == pytest.approx(max(0, 0.8 - passed / 20))
    assert found["agreement_ci95"][0] < found["agreement"] == pytest.approx(1 - passed / 20)
    assert len(found["disagreements"]) == passed
    assert "only for labels on a random sample" in run("report", results, "--labels", SHEET).stdout


def test_each_generator_in_one_file_gets_its_own_correction():
    results = [made_up("pass", f"g{n}", n, 8, metadata={"by": "ab"[n % 2]}) for n in range(1, 9)]
    SHEET.write_text("row,label\n1,pass\n3,fail\n2,pass\n")
    groups = report(results, by="by", labels=SHEET).to_dict()["groups"]
    assert [group["labels"]["corrected_vpr"] for group in groups.values()] == [1, 0.5]


def test_a_sheet_survives_a_spreadsheet_and_keeps_its_notes():
    results = [made_up("pass", "=1+1 caf\u00e9", n, 3, "-a", id=f"00{n}") for n in (1, 2, 3)]
    label(results, output=SHEET)
    rows = [row | {"id": row["id"].lstrip("0"), "notes": "Mine; all"} for row in sheet()]
    assert rows[0]["goal"] == "'=1+1 caf\u00e9"
    rows[0]["label"] = "Fail "
    with SHEET.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, rows[0], delimiter=";")
        table.writeheader()
        table.writerows(rows[::-1])
    label(results, output=SHEET, ask=lambda *_: "pass")
    assert {(row["goal"], row["notes"]) for row in sheet(";")} == {(rows[0]["goal"], "Mine; all")}
    assert report(results, labels=SHEET).labels.by_run["-a"].corrected_vpr == pytest.approx(2 / 3)


def test_any_table_with_a_label_and_a_row_or_id_will_do():
    results = write_run("a.jsonl", ["pass", "fail", "error"])
    book = openpyxl.Workbook()
    for row in (["My labels"], ["ID", "Label"], [1, "pass"], [2, "pass"], [3, "fail"]):
        book.active.append(row)
    book.save("labels.xlsx")
    by_row = write_jsonl(
        "l.jsonl", [{"row": 1.0, "label": 1}, {"row": 2, "label": 1}, {"row": 3, "label": None}]
    )
    for options in ({"labels": "labels.xlsx"}, {"labels": by_row, "label": "label=1"}):
        assert report(results, **options).labels.overall.agreement.agreement == 0.5


def run_of(*goals, **more):
    return [
        made_up("pass", goal, n, len(goals), candidate=["x"], **({"id": None} | more))
        for n, goal in enumerate(goals, 1)
    ]


def answering(*answers):
    left = iter(answers)
    return lambda *_: next(left)


def test_a_moved_case_keeps_its_label():
    label(run_of(*"ab"), output=SHEET, ask=lambda case, *_: "pass" if case.goal == "a" else "fail")
    [wrong] = report(run_of(*"ba"), labels=SHEET).labels.overall.disagreements
    assert (wrong["goal"], wrong["row"]) == ("b", 1)


def test_a_stale_label_is_skipped_and_its_case_is_offered_again(caplog):
    before, after = run_of(*"abc", id="x"), run_of(*"abd", id="x")
    label(before, output=SHEET, ask=lambda *_: "pass")
    stale = report(after, labels=SHEET)
    assert stale.labels.overall.agreement.cases == 2
    assert "Skipped 1 label in labels.csv" in str(stale)
    offered = []
    label(after, output=SHEET, n=1, ask=lambda case, *_: offered.append(case.goal) or "fail")
    assert (offered, "is offered in its place" in caplog.text) == (["d"], True)
    fresh = report(after, labels=SHEET).labels
    assert (fresh.skipped, fresh.overall.corrected_vpr) == ({}, pytest.approx(2 / 3))
    assert report(before, labels=SHEET).labels.overall.corrected_vpr == 1


@pytest.mark.parametrize("inserted_at", range(4))
def test_identical_cases_keep_a_label_each_when_a_row_is_inserted(inserted_at):
    goals = [*"aaa"]
    label(run_of(*goals), output=SHEET, ask=answering("pass", "fail", "pass"))
    goals.insert(inserted_at, "new")
    found = report(run_of(*goals), labels=SHEET).labels.overall
    assert (found.agreement.cases, len(found.disagreements)) == (3, 1)


def test_only_the_label_cell_of_a_users_file_changes():
    text = 'My labels\r\nrow;Label;mine\r\n1.0;; =1+1\r\n\r\n2;fail;"a;\nb ""c"" "\r\n'
    SHEET.write_bytes(text.encode())
    label(run_of(*"ab"), output=SHEET, ask=answering("pass"))
    assert SHEET.read_bytes().decode("utf-8-sig") == text.replace("1.0;;", "1.0;pass;")


def test_edits_in_a_spreadsheet_survive_while_label_is_open():
    label(run_of(*"abcd"), output=SHEET)
    opened, numbers = sheet(), []

    def ask(case, number, cases):
        numbers.append(number)
        if number == 2:  # The spreadsheet saves its own copy, which lacks the first answer.
            with SHEET.open("w", encoding="utf-8", newline="") as file:
                table = csv.DictWriter(file, [*opened[0], "note"])
                table.writeheader()
                table.writerows(
                    [*opened[:2], opened[2] | {"label": "fail", "note": "-1"}, opened[3]]
                )
        return "pass"

    label(run_of(*"abcd"), output=SHEET, ask=ask)
    assert (numbers, labels()) == ([1, 2, 4], ["pass", "pass", "fail", "pass"])
    assert sheet()[2]["note"] == "-1"


def test_two_files_of_labels_both_count_and_are_compared():
    results = write_run("a.jsonl", ["pass"] * 4)
    Path("one.csv").write_text("row,label\n1,pass\n2,pass\n3,fail\n")
    Path("two.csv").write_text("row,label\n2,fail\n3,fail\n4,pass\n")
    command = ["report", results, "--labels", "one.csv", "--labels", "two.csv"]
    found = json_of(*command)["labels"]
    [between] = found["between_files"]
    assert (between["cases"], between["agreement"], found["disputed"]) == (2, 0.5, 1)
    assert (found["cases"], found["corrected_vpr"]) == (3, 2.5 / 4)
    assert "one.csv against two.csv: 50.0% agreement on 2 cases" in run(*command).stdout


@pytest.mark.parametrize(
    ("answers", "rows", "why_not"),
    [
        (["pass"] * 9 + ["skip"] + ["pass"] * 10, 42, None),
        (["pass"] * 5 + ["quit"], 40, None),
        (["skip", "pass"] * 10, 40, "10 of the 20 cases drawn were skipped"),
        (["pass"] * 20, 60, "the run has grown from 40 to 60 verdicts since they were drawn"),
    ],
)
def test_only_a_random_sample_corrects_the_rate(answers, rows, why_not):
    label(run_of(*map(str, range(40))), output=SHEET, n=20, ask=answering(*answers))
    found = report(run_of(*map(str, range(rows))), labels=SHEET).labels.overall
    assert (found.why_not_corrected, found.corrected_vpr) == (why_not, None if why_not else 1)


def test_labels_on_the_first_rows_correct_nothing():
    SHEET.write_text("row,label\n" + "".join(f"{row},pass\n" for row in range(1, 21)))
    assert "near the start of the run" in str(report(run_of(*map(str, range(60))), labels=SHEET))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("row,label\n1,pass", "needs a column `run`"),
        ("run,verdict\nsecret0,pass", "need the columns label and row or id"),
        ("run,row,label\nsecret0,99,pass", "line 2 of labels.csv: no record of secret0 has row 99"),
        ("run,row,id,label\nsecret0,1,2,pass", "has row 1 and id 2"),
        (
            "run,row,label\nsecret0,1,pass\nsecret0,1,fail",
            "line 2 and line 3 give one case opposite",
        ),
        ("run,row,label\nsecret0,1,1", "Cannot tell whether the label 1"),
        ("run,row,label\nother,1,pass", "They are for other"),
        ("run,row,label\nsecret0,1,", "no label yet"),
    ],
)
def test_doubtful_labels_are_refused(text, cause):
    SHEET.write_text(text)
    with pytest.raises(InputError, match=cause):
        report(*generators(), labels=SHEET)


def test_another_file_is_never_overwritten():
    SHEET.write_text("goal,reference,candidate\na,b,c\n")
    run("label", *generators(), "-o", SHEET, status=2)
    assert SHEET.read_text() == "goal,reference,candidate\na,b,c\n"


@unix_only
def test_a_key_needs_no_enter_and_the_sheet_is_as_private_as_the_results():
    results = write_results("a.jsonl", [made_up("pass", row=1, rows=1)])
    results.chmod(0o600)
    ours, theirs = os.openpty()
    with start("label", results, "-o", SHEET, stdin=theirs) as process:
        wait_until(lambda: os.write(ours, b"n") and process.poll() is not None)
    assert (labels(), SHEET.stat().st_mode & 0o777) == (["fail"], 0o600)


def values_of(choice, *written):
    results = [made_up("pass", metadata={"grade": label}) for label in written]
    return report(results, label=choice).to_dict()["labels"]["values"]


@pytest.mark.parametrize(
    ("passing", "kind", "written"),
    [
        ("good", "passes", ["Good ", "GOOD."]),
        ("good", "no_label", ["N/A", "#N/A", "-", "?", "Not sure", "unsrue", float("nan")]),
        ("good", "typos", ["god", "goood", "godo", "goof", "good?", "go od"]),
        ("good", "failures", ["bad", "bda", "poor", "no good", "slip"]),
        ("good", "no_label", ["N/A - duplicate", "unsure (ask Ann)", "#REF!"]),
        ("good", "typos", ["good (checked)", "good, but slow"]),
        ("good", "failures", ["bad (unsure why)", "(bad)", "skip step 2"]),
        ("pass", "typos", ["passed"]),
        ("very good", "typos", ["very god"]),
        ("none", "passes", ["None"]),
        ("clear", "failures", ["unclear"]),
        ("fair", "failures", ["fail"]),
        ("typical", "failures", ["atypical"]),
        ("grade A", "failures", ["grade B"]),
        ("100", "failures", ["10"]),
    ],
)
def test_what_a_label_means_beside_the_passing_one(passing, kind, written):
    found = values_of(f"grade={passing}", passing, *written)
    assert sum(found[kind].values()) == len(written) + (kind == "passes")


def test_known_labels_leave_out_no_label_and_refuse_a_typo():
    assert values_of("grade", "pass", "N/A")["no_label"] == {"N/A": 1}
    with pytest.raises(InputError, match="the label fial"):
        values_of("grade", "pass", "fial")
    with pytest.raises(InputError, match='Its values are: "unsure"'):
        values_of("grade", "unsure")


def test_the_report_lists_how_it_took_each_label():
    results = write_run("a.jsonl", ["pass", "fail", "pass", "pass", "pass"])
    SHEET.write_text("row,grade\n1,N/A\n2,bad\n3,good\n4,N/A\n5,godo\n3,unsure\n", encoding="utf-8")
    shown = run("report", results, "--labels", SHEET, "--label", "grade=good").stdout
    assert "100.0% agreement on 2 cases" in shown
    assert 'taken as failures: "bad" (1).' in shown
    assert 'no label: "N/A" (2), "unsure" (1).' in shown
    assert 'typos of the passing label: "godo" (1).' in shown


def test_a_run_in_which_no_label_passes_is_checked_with_the_others():
    runs = [write_run(f"{n}.jsonl", ["pass"], n, metadata={"grade": n}) for n in ("good", "bad")]
    checks = report(*runs, label="grade=good").labels.by_run
    assert [check.agreement.agreement for check in checks.values()] == [1, 0]


def test_a_case_with_no_label_is_asked_again_and_piped_words_are_not_keys():
    command = ["label", write_run("a.jsonl", ["pass"] * 4), "-o", SHEET]
    refused = run(*command, input="N/A unsure yes yse\n", status=2)
    assert '"yse" is not an answer' in refused.stderr
    assert labels() == ["", "", "pass", ""]
    SHEET.write_text("row,label\n1,N/A\n2,fail\n3,unsure\n4,pass\n", encoding="utf-8")
    assert "labels for 3 of 4" in run(*command, input="y\n").stderr
    assert labels() == ["pass", "fail", "unsure", "pass"]


def test_answers_that_a_spreadsheet_saved_over_are_restored_on_quitting():
    label(run_of(*"ab"), output=SHEET)
    older = SHEET.read_bytes()

    def ask(case, number, cases):
        SHEET.write_bytes(older)
        return "pass" if number == 1 else "quit"

    assert label(run_of(*"ab"), output=SHEET, ask=ask).labelled == 1
