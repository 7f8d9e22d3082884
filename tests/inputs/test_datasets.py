import csv
import io
import json
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from support import write_jsonl

from stepeval_local import BadCase, Case, InputError, read_cases

HEADER = ["id", "goal", "reference_steps", "candidate_steps", "topic"]
TABLE = [
    HEADER,
    ["007", "Brew, then; sip", "1. Boil\n2. Pour", "1. Pour", "NA"],
    ["8", "Café", "a\nb", "b", "x"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in TABLE[1:]]
EXPECTED = [
    Case("Brew, then; sip", ["Boil", "Pour"], ["Pour"], "007", {"topic": "NA"}),
    Case("Café", ["a", "b"], ["b"], "8", {"topic": "x"}),
]
LINES = "\n".join(map(json.dumps, RECORDS))


def delimited(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def read(content, name="cases.txt", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(name, **options)


def read_rows(*rows, **options):
    return read_cases(write_jsonl("cases.jsonl", rows), **options)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n\ufeff"),
        json.dumps(RECORDS),
        f"```json\n{LINES}\n```\n",
        f"# Exported on Monday\n{LINES},",
        f"```\n{delimited(TABLE)}```",
        json.dumps(RECORDS, indent=2),
        f"[\n{LINES.replace('}', '},', 1)}\n]",
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps({"task": "a name", "instances": RECORDS}),
        json.dumps({name: {str(i): r[name] for i, r in enumerate(RECORDS)} for name in HEADER}),
        json.dumps({r["id"]: {k: v for k, v in r.items() if k != "id"} for r in RECORDS}),
        delimited(TABLE),
        delimited([["[Draft] plans"], *TABLE]),
        delimited(TABLE, "\t"),
        "\ufeffsep=;\r\n" + delimited(TABLE, ";"),
        delimited([["Plans, spring term", "", ""], [], TABLE[0], TABLE[1], [""] * 5, TABLE[2]]),
        delimited([["ID", " Goal ", "Reference Steps", "CANDIDATE", "topic"], *TABLE[1:]]),
        delimited([["", *row, ""] for row in TABLE]),
        delimited(TABLE[:2]) + delimited([HEADER, TABLE[2]]),
    ],
)
@pytest.mark.parametrize("name", ["cases.csv", "cases.json"])
def test_each_way_of_saving_gives_the_same_cases_under_any_name(content, name):
    assert read(content, name) == EXPECTED


def test_a_spreadsheet_with_a_title_and_a_sheet_of_notes():
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    sheet = book.create_sheet("plans")
    for row in (["A title"], [], *TABLE[:2], [8, *TABLE[2][1:]]):
        sheet.append(row)
    book.save("cases.xlsx")
    assert read_cases("cases.xlsx") == EXPECTED


def test_parquet():
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), "cases.parquet")
    assert read_cases("cases.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("fields", "reference", "candidate"),
    [
        ({"steps": "a", "predicted_steps": "b", "model_completion": "c"}, "a", "b"),
        ({"steps": "a", "reference_steps": "b"}, "b", "a"),
        ({"Gold": "a", "Prediction": "b", "steps": "c"}, "a", "b"),
    ],
)
def test_usual_field_names(fields, reference, candidate):
    [case] = read_rows({"goal": "g", **fields})
    assert (case.reference_steps, case.candidate_steps) == ([reference], [candidate])


def test_dotted_paths():
    row = {
        "task": {"text": "g"},
        "plans": [{"steps": [{"do": "a"}, {"do": "b"}]}, {"steps": ["c"]}],
    }
    options = {"reference_field": "plans[0].steps[].do", "candidate_field": "plans.1.steps"}
    [case] = read_rows(row, goal_field="task.text", **options)
    assert (case.goal, case.reference_steps, case.candidate_steps) == ("g", ["a", "b"], ["c"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"goal": "g", "steps": "a"}', "steps could be the reference or the candidate"),
        ("goal,gold,target,output\ng,a,b,c", "gold or target. Choose with --reference-field"),
        ("name,gold,output\ng,a,b", "--goal-field. Its fields are: name, gold, output"),
        ("goal,goal,gold,output\ng,h,a,b", "two columns are named goal"),
        ('goal,gold,output\ng,"a,b\nh,c,d', "row at line 2"),
        ("goal,gold,output\ng,a,a\ng,b,b\ng,c,c", "one row for each step"),
        ("goal,gold,output\ng,a,Brew tea.md\nh,b,Sow a bean.docx", "name of a file"),
        ("goal,gold,next_step\ng,a,b", "needs a position"),
        ("goal,gold,output\ncafé,a,b".encode("cp1252"), "line 2 is not UTF-8"),
        ('[\n{"goal": "g"},\n{"goal"', "line 3"),
        (
            json.dumps({"train": RECORDS, "test": RECORDS}),
            r"several lists of cases \(train, test\)",
        ),
        ("[" * 10_000, "nested more than"),
        (b"PK\x03\x04 and no more", "not a readable spreadsheet"),
        (
            "goal,gold,output\na,,b\nc,,d\ne,,f",
            "every row has the same problem. The reference is empty",
        ),
        (
            json.dumps({"a": RECORDS, "b": [{"goal": "g", "gold": "a", "output": "b"}]}),
            "several lists",
        ),
        ("", "no rows"),
        ("goal,gold,output\n", "no rows"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_problem_with_the_whole_file_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"goal": "g", "reference_steps": ["a"]}', "candidate is missing"),
        ('{"goal": "g", "reference_steps": ["a"], "candidate_steps": null}', "is missing"),
        ('{"goal": "g", "reference_steps": "a", "goal": "h"}', "key 'goal' twice"),
        ('{"goal": " ", "reference_steps": ["a"], "candidate_steps": []}', "goal is empty"),
        ('{"goal": "g", "reference_steps": [], "candidate_steps": []}', "reference is empty"),
        ('{"goal": "\\ud800", "reference_steps": ["a"], "candidate_steps": []}', "surrogate"),
        ('{"goal": "torn', "not valid JSON"),
        ("7", "not a JSON object"),
        ('{"a": ' + "[" * 500 + "]" * 500 + "}", "nested"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_bad_row_is_bad_alone(line, cause, place):
    lines = LINES.split("\n")
    lines.insert(place, line)
    cases = read("\n".join(lines), "cases.jsonl")
    assert cause in cases.pop(place).problem
    assert cases == EXPECTED


def test_a_row_with_too_many_cells_is_not_misread():
    *good, bad = read('goal,gold,output,notes\ng,"  - a\n  - b",b,\nh,a,b,\nBrew, sip,a,b,')
    assert good[0] == Case("g", ["a", "b"], ["b"], metadata={"notes": ""})
    assert "5 cells" in bad.problem


def test_a_next_step_replaces_its_place_in_the_reference():
    row = {"goal": "g", "steps": ["a", "b", "c"], "next_step": "2. x"}
    second, *bad = read_rows(*(row | {"position": at} for at in ("2", 0, 4, True, None)))
    assert second.candidate_steps == ["a", "x", "c"]
    assert {case.problem for case in bad} == {"The position must be a number from 1 to 3."}


def test_references_are_joined_by_id():
    Path("references.csv").write_text("id,goal,steps,topic\n1,one,a,t\n2,two,b,t\n")
    rows = [{"id": 1, "output": "x"}, {"id": 1, "output": "y"}, {"id": 3, "output": "z"}]
    first, second, stray, unanswered = read_rows(*rows, references="references.csv")
    assert (first, second) == tuple(Case("one", ["a"], [step], 1, {"topic": "t"}) for step in "xy")
    assert stray.problem == "No reference has the id 3."
    assert unanswered == BadCase(
        "This reference has no generation.", "two", ["b"], None, "2", {"topic": "t"}
    )


@pytest.mark.parametrize(
    ("references", "cause"),
    [
        ("id,goal,steps\n1,g,a\n1,g,b", "second, different reference"),
        ("id,goal,steps\n9,g,a", "none of its ids"),
        ("id,task_id,goal,steps\n1,7,g,a", "id or task_id. Choose with --id-field"),
    ],
)
def test_references_that_cannot_be_joined(references, cause):
    Path("references.csv").write_text(references)
    with pytest.raises(InputError, match=cause):
        read_rows({"id": 1, "output": "x"}, references="references.csv")


ANNOTATIONS = "turk_annotations.anns"


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        ("how2everything_generations.jsonl", (None, None, None), (6, 5, 5)),
        ("how2everything_generations.jsonl", (None, None, "model_completion"), (6, 5, 5)),
        ("coplan_counterfactual.json", (None, "script", "updated_script"), (6, 7, 9)),
        ("coplan_planning.json", (None, "script", "script"), (8, 7, 7)),
        ("planbench_blocksworld.json", (None, None, "extracted_llm_plan"), (5, 4, 4)),
        ("planbench_blocksworld.json", (None, None, "llm_raw_response"), (5, 4, 4)),
        ("planbench_logistics.json", (None, None, "extracted_llm_plan"), (5, 3, 3)),
        ("saycan_plans.tsv", (None, "OUTPUT", "OUTPUT"), (8, 10, 10)),
        ("break_logical_forms.csv", ("question_text", "program", "decomposition"), (6, 5, 5)),
        (
            "captaincook_step_annotations.json",
            ("activity_name", *["steps[].description"] * 2),
            (5, 12, 12),
        ),
        (
            "alfred_traj_data.jsonl",
            [
                f"{ANNOTATIONS}{path}"
                for path in ("[0].task_desc", "[0].high_descs", "[1].high_descs")
            ],
            (5, 4, 4),
        ),
    ],
)
def test_files_from_the_wild(shared, name, fields, expected):
    options = dict(zip(("goal_field", "reference_field", "candidate_field"), fields, strict=True))
    cases = read_cases(shared / "data" / "wild" / name, **options)
    assert all(isinstance(case, Case) for case in cases)
    assert (len(cases), len(cases[0].reference_steps), len(cases[0].candidate_steps)) == expected


def test_wild_files_that_lack_a_part_say_which(shared):
    for path in (shared / "data" / "wild").iterdir():
        if not path.name.startswith("how2"):
            with pytest.raises(InputError, match=r"--(reference|candidate)-field.* fields are"):
                read_cases(path)


@pytest.mark.parametrize(
    ("field", "template"), [("goal", "{}"), ("Task", "{}."), ("prompt", "Plan this: {}\nGo.")]
)
def test_a_row_whose_own_goal_is_not_its_references_is_an_error(field, template):
    Path("references.csv").write_text("id,goal,steps\n1,Goal 1,a\n2,Goal 10,b\n3,Goal 3,c\n")
    rows = [
        {"id": id, field: template.format(goal), "output": "x"}
        for id, goal in [(1, "Goal 10"), (2, "Goal 3"), (3, "goal  3")]
    ]
    first, second, right = read_rows(*rows, references="references.csv")
    assert 'id 1 is for "Goal 1"' in first.problem
    assert 'id 2 is for "Goal 10"' in second.problem
    assert right.reference_steps == ["c"]


def test_a_task_that_is_a_category_is_not_taken_for_a_goal():
    Path("references.csv").write_text("id,goal,steps\n1,Brew tea,a\n")
    [case] = read_rows({"id": 1, "task": "planning", "output": "x"}, references="references.csv")
    assert case.goal == "Brew tea"


def test_a_path_reaches_inside_a_reply():
    reply = '<think>Hm.</think>\n```json\n{"a": [{"do": "x"}, {"do": "y"}], "b": ["z"]}\n```'
    [case] = read_rows({"goal": "g", "gold": "a", "output": reply}, candidate_field="output.a[].do")
    assert case.candidate_steps == ["x", "y"]
