"""Other tools' files are read with no options."""

import gzip
from pathlib import Path

import pytest
from support import run, write_jsonl

from stepeval_local import Case, InputError, read_cases

REPLY, STEPS = "Sure!\n1. Boil.\n2. Pour.", ["Boil.", "Pour."]
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Brew tea"}]


def batch(body, **more):
    return {
        "id": "batch_req_1",
        "custom_id": "t1",
        "response": {"status_code": 200, "body": body},
        "error": None,
    } | more


LAYOUTS = {
    "chat completions": batch({"choices": [{"message": {"role": "assistant", "content": REPLY}}]}),
    "responses": batch(
        {
            "output": [
                {"type": "reasoning"},
                {"type": "message", "content": [{"type": "output_text", "text": REPLY}]},
            ]
        }
    ),
    "lm-eval": {
        "doc_id": 0,
        "doc": {"id": "t1", "goal": "Brew tea"},
        "target": "0",
        "arguments": {"gen_args_0": {"arg_0": "Examples first. Brew tea"}},
        "resps": [[REPLY]],
        "filtered_resps": [REPLY],
    },
    "messages": {"id": "t1", "messages": [*ASKED, {"role": "assistant", "content": REPLY}]},
    "a prompt around the goal": {
        "id": "t1",
        "messages": [
            {"role": "user", "content": "List the steps to: brew tea."},
            {"role": "assistant", "content": REPLY},
        ],
    },
}


@pytest.fixture
def references():
    return write_jsonl("references.jsonl", [{"id": "t1", "goal": "Brew tea", "steps": ["Steep."]}])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_read_plain_or_gzipped(layout, references):
    plain = write_jsonl("out.jsonl", [LAYOUTS[layout]])
    Path("out.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    for file in (plain, "out.jsonl.gz"):
        [case] = read_cases(file, references=references)
        assert isinstance(case, Case), case
        assert (case.id, case.goal, case.reference_steps, case.candidate_steps) == (
            "t1",
            "Brew tea",
            ["Steep."],
            STEPS,
        )


def test_rows_that_hold_their_reference_need_no_second_file():
    for layout, more in (
        ("lm-eval", {"target": "1. Steep."}),
        ("messages", {"reference": ["Steep."]}),
    ):
        [case] = read_cases(write_jsonl("out.jsonl", [LAYOUTS[layout] | more]))
        assert (case.goal, case.reference_steps, case.candidate_steps) == (
            "Brew tea",
            ["Steep."],
            STEPS,
        )


def test_a_failed_request_is_an_error_and_no_empty_plan(references):
    failed = batch(None, response=None, error={"message": "Rate limit."})
    cases = read_cases(
        write_jsonl("out.jsonl", [failed, LAYOUTS["responses"]]), references=references
    )
    assert "Rate limit" in cases[0].problem


def test_nested_paths_are_suggested():
    row = {"data": {"goal": "g", "gold": {"reference_steps": ["a"]}}, "candidate": ["b"]}
    with pytest.raises(InputError, match=r"data\.goal"):
        read_cases(write_jsonl("out.jsonl", [row]))


def test_a_cut_off_gzip_file_is_refused():
    Path("a.gz").write_bytes(gzip.compress(b"{}" * 100)[:-9])
    with pytest.raises(InputError, match="unfinished gzip"):
        read_cases("a.gz")


def test_an_lm_eval_sample_counts_once_and_its_reply_is_the_candidate():
    doc = {"instruction": "Brew tea", "input": "", "candidate_steps": ["Old."]}
    sample = LAYOUTS["lm-eval"] | {"doc": doc, "target": "Steep.", "filtered_resps": ["[invalid]"]}
    [case] = read_cases(write_jsonl("out.jsonl", [sample | {"filter": name} for name in "ab"]))
    assert (case.goal, case.candidate_steps) == ("Brew tea", STEPS)


def test_a_cut_off_reply_says_so_and_several_choices_need_naming(references):
    choice = {"message": {"content": "1. Boil.\n2. Po"}, "finish_reason": "length"}
    for choices, said, status in (
        ([choice], "ran out of tokens", 0),
        ([choice] * 2, "2 choices", 3),
    ):
        file = write_jsonl("out.jsonl", [batch({"choices": choices})])
        assert (
            said
            in run("judge", file, "--references", references, "--dry-run", status=status).stdout
        )
