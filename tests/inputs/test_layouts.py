"""Other tools' files are read with no options, and no row of theirs vanishes or doubles."""

import gzip
import json
import re
import zipfile
from pathlib import Path

import pytest
from support import DATA, records_of, run, write_jsonl

from stepeval_local import Case, InputError, parse_steps, read_cases

FILES = DATA / "faults" / "files"
TEA = ["Boil water.", "Steep the bag.", "Remove the bag."]
TYRE = ["Loosen the nuts.", "Raise the car.", "Swap the wheel."]
REPLY, STEPS = "Sure!\n1. Boil.\n2. Pour.", ["Boil.", "Pour."]
OTHER, OTHER_STEPS = "1. Fill.\n2. Wait.", ["Fill.", "Wait."]
THOUGHT = "Perhaps:\n1. Use cold water.\n2. Microwave the pot."
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Brew tea"}]
KNOWN = {"goal": "Brew tea", "reference": ["Steep."]}


def batch(body, code=200, **more):
    response = {"status_code": code, "body": body}
    return {"id": "batch_req_1", "custom_id": "t1", "response": response, "error": None} | more


def choice(content, ending="stop", **more):
    return {"message": {"role": "assistant", "content": content, **more}, "finish_reason": ending}


def openai(*choices):
    return batch({"choices": choices})


def responses(*output, **more):
    return batch({"object": "response", "output": [{"type": "reasoning"}, *output], **more})


def said(text, **more):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **more}


def anthropic(*content, ending="end_turn"):
    message = {"type": "message", "role": "assistant", "content": content, "stop_reason": ending}
    return {"custom_id": "t1", "result": {"type": "succeeded", "message": message}}


def gemini(*candidates, **more):
    return {"key": "t1", "response": {"candidates": candidates, **more}}


def parts(*each):
    return {"content": {"role": "model", "parts": each}, "finishReason": "STOP"}


def promptfoo(response, **more):
    return {"id": "uuid", "vars": {"id": "t1"}, "response": response, "success": False, **more}


def inspect_sample(*choices, number="t1", **more):
    output = {"model": "m", "choices": choices, **more}
    return {"id": number, "epoch": 1, "input": "Brew tea", "target": "Steep.", "output": output}


def lm_eval(*replies, number=0, goal="Brew tea", filtered=None, **more):
    return {
        "doc_id": number,
        "doc": {"id": "t1", "goal": goal},
        "target": "Steep.",
        "arguments": {"gen_args_0": {"arg_0": f"Examples first. {goal}"}},
        "resps": [replies],
        "filtered_resps": [replies[0] if filtered is None else filtered],
    } | more


def chat(*messages):
    return {"id": "t1", "messages": [*ASKED, *messages]}


def read(*rows, **options):
    return read_cases(write_jsonl("out.jsonl", rows), **options)


def read_json(document, **options):
    Path("out.json").write_text(json.dumps(document, indent=1))
    return read_cases("out.json", **options)


def joined(*rows, **options):
    references = write_jsonl("references.jsonl", [{"id": "t1", **KNOWN}])
    return read(*rows, references=references, **options)


def plans(cases):
    return [case.candidate_steps if isinstance(case, Case) else case.problem for case in cases]


def each_of(rows):
    return pytest.mark.parametrize("row", rows.values(), ids=rows.keys())


THINKING, TEXT = {"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": REPLY}
GEMINI_THOUGHT = {"thought": True, "text": THOUGHT}
CALL = {"function": {"name": "plan", "arguments": json.dumps({"steps": STEPS})}}


@each_of(
    {
        "chat completions": openai(choice(REPLY)),
        "completions": openai({"text": REPLY, "finish_reason": "stop"}),
        "a call to a tool": openai(choice(None, "tool_calls", tool_calls=[CALL])),
        "responses": responses(said("On it.", phase="commentary"), said(REPLY)),
        "vLLM": openai(choice(REPLY, reasoning_content=THOUGHT)),
        "older vLLM": batch(None, response={"choices": [choice(REPLY)]}),
        "Anthropic": anthropic(THINKING, {"type": "redacted_thinking", "data": "x"}, TEXT),
        "Gemini": gemini(parts(GEMINI_THOUGHT, {"text": "1. Bo"}, {"text": "il.\n2. Pour."})),
        "Gemini, step by step": gemini(parts({"text": "1. Boil."}, {"text": "2. Pour."})),
        "promptfoo": promptfoo({"output": REPLY}, error="Expected output to contain tea"),
        "promptfoo, JSON": promptfoo({"output": {"steps": STEPS}}),
        "Inspect": inspect_sample(choice([{"type": "reasoning", "reasoning": THOUGHT}, TEXT])),
        "lm-eval": lm_eval(REPLY, target="0"),
        "lm-eval, filtered to nothing": lm_eval(REPLY, filtered=""),
        "messages": chat({"role": "assistant", "content": REPLY}),
        "messages with a list": chat({"role": "assistant", "content": STEPS}),
        "messages with JSON": chat({"role": "assistant", "content": {"steps": STEPS}}),
        "messages with a tool": chat(
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
            {"role": "tool", "content": "Tea is a drink."},
            {"role": "assistant", "content": REPLY},
        ),
        "a prompt around the goal": {
            "id": "t1",
            "messages": [
                {"role": "user", "content": "List the steps to: brew tea."},
                {"role": "assistant", "content": REPLY},
            ],
        },
        "a response in a field": {"id": "t1", "response": {"choices": [choice(REPLY)]}},
    }
)
def test_a_layout_is_read_plain_or_gzipped(row):
    [case] = joined(row)
    assert (case.id, case.goal, case.reference_steps) == ("t1", "Brew tea", ["Steep."])
    assert plans([case]) == [STEPS]
    Path("out.gz").write_bytes(gzip.compress(Path("out.jsonl").read_bytes()))
    assert read_cases("out.gz", references="references.jsonl") == [case]


@each_of(
    {
        "blank": {"id": "t1", "output": " \n"},
        "null and cut off": {"id": "t1", "output": None, "finish_reason": "length"},
        "null and filtered": {"id": "t1", "output": None, "finish_reason": "content_filter"},
        "refusal": openai(choice(None, refusal="I cannot help.")),
        "filtered": openai(choice(None, "content_filter")),
        "vLLM, only reasoning": openai(choice(None, "length", reasoning=THOUGHT)),
        "responses, cut off": responses(
            status="incomplete", incomplete_details={"reason": "max_output_tokens"}
        ),
        "responses, refusal": responses(said("", content=[{"type": "refusal", "refusal": "No."}])),
        "Anthropic, refusal": anthropic(ending="refusal"),
        "Anthropic, only thinking": anthropic(THINKING, ending="max_tokens"),
        "Gemini, blocked": gemini({"finishReason": "SAFETY", "index": 0}),
        "Gemini's SDK, blocked": gemini({"finish_reason": "SAFETY", "safety_ratings": []}),
        "Gemini, blocked prompt": gemini(promptFeedback={"blockReason": "OTHER"}),
        "Gemini, cut off": gemini({"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}),
        "promptfoo": promptfoo({"output": ""}),
        "promptfoo, refusal": promptfoo({"output": "No.", "isRefusal": True}),
        "Inspect": inspect_sample(choice(""), completion=""),
        "Inspect, refusal": inspect_sample(choice("No.", "content_filter"), error="Moderated."),
        "lm-eval": lm_eval(""),
        "messages": chat({"role": "assistant", "content": ""}),
    }
)
def test_a_blank_or_refused_reply_is_a_plan_with_no_steps(row):
    assert plans(joined(row)) == [[]]


LIMIT = {"message": "Rate limit"}


@each_of(
    {
        "OpenAI": batch(None, response=None, error=LIMIT),
        "OpenAI, in the body": batch({"error": LIMIT}, 429),
        "responses": responses(status="failed", error=LIMIT),
        "vLLM": batch(None, 400, error="Rate limit"),
        "one choice": openai(choice("1. Bo", "error") | {"error": LIMIT}),
        "Anthropic": {"custom_id": "t1", "result": {"type": "errored", "error": {"error": LIMIT}}},
        "Gemini": {"key": "t1", "error": LIMIT},
        "Gemini's status": {"key": "t1", "status": LIMIT},
        "Vertex AI": {
            "key": "t1",
            "request": {"contents": [{"parts": [{"text": "Brew tea"}]}]},
            "response": "",
            "status": "Rate limit",
        },
        "promptfoo": promptfoo({"error": "Rate limit"}),
        "Inspect": inspect_sample(completion="") | {"error": LIMIT},
    }
)
def test_a_failed_request_is_an_error_and_no_empty_plan(row):
    failed, _ = joined(row, inspect_sample(choice(REPLY)))
    assert failed.problem == "The request failed: Rate limit."


def test_a_failed_request_is_its_references_only_record():
    cases = joined({"key": "t1", "status": LIMIT}, gemini(parts(TEXT)))
    assert plans(cases) == ["The request failed: Rate limit.", STEPS]


def test_a_plain_row_is_an_error_if_its_request_failed_or_its_reply_is_absent():
    rows = [{"output": "", "error": "Timeout"}, {"output": "", "finish_reason": "abort"}, {}]
    assert plans(read(*(KNOWN | row for row in rows))) == [
        "The request failed: Timeout.",
        "The request failed: its finish_reason is abort.",
        "The candidate is missing.",
    ]


def test_blank_replies_are_counted_and_would_be_judged():
    file = write_jsonl("out.jsonl", [KNOWN | {"goal": goal, "output": ""} for goal in "abc"])
    done = run("judge", file, "--dry-run")
    assert "In 3 rows, the candidate has no steps." in done.stdout
    assert "Left to judge: 3 distinct cases" in done.stdout


@pytest.mark.parametrize(
    ("row", "path"),
    [
        (openai(choice(REPLY), choice(""), choice(OTHER)), None),
        (
            openai(choice(REPLY), choice(None), choice(OTHER)),
            "response.body.choices[].message.content",
        ),
        (gemini(parts(TEXT), {"finishReason": "SAFETY"}, parts({"text": OTHER})), None),
        (inspect_sample(choice(REPLY), choice(""), choice(OTHER), completion=REPLY), None),
        (lm_eval(REPLY, "", OTHER), None),
        (lm_eval(REPLY, "", OTHER), "resps[0]"),
        ({"id": "t1", "completions": [REPLY, "", OTHER]}, None),
        ({"id": "t1", "completions": json.dumps([REPLY, "", OTHER])}, None),
        ({"id": "t1", "completions": [{"text": text} for text in (REPLY, "", OTHER)]}, None),
        ({"id": "t1", "output": [STEPS, [], OTHER_STEPS]}, None),
        ({"id": "t1", "tries": [REPLY, "", OTHER]}, "tries"),
        ({"id": "t1", "tries": [{"output": text} for text in (REPLY, "", OTHER)]}, None),
        (
            {
                "id": "t1",
                "outputs": [{"text": t, "finish_reason": "stop"} for t in (REPLY, "", OTHER)],
            },
            None,
        ),
    ],
)
def test_each_sample_is_a_case(row, path):
    cases = joined(row, candidate_field=path)
    assert plans(cases) == [STEPS, [], OTHER_STEPS]
    assert {case.id for case in cases} == {"t1"}


def test_samples_are_numbered_and_are_not_taken_for_steps():
    cases = read(KNOWN | {"completions": ["Boil.", "Pour."]}, KNOWN | {"completions": []})
    assert plans(cases) == [["Boil."], ["Pour."], "The candidate is missing."]
    assert [case.metadata for case in cases] == [{"sample": 1}, {"sample": 2}, {}]
    assert plans(read(KNOWN | {"output": ["", OTHER, ""]})) == [[], OTHER_STEPS, []]
    assert plans(read(KNOWN | {"output": STEPS})) == [STEPS]


@pytest.mark.parametrize(
    ("row", "path"),
    [
        (openai(choice(OTHER), choice(REPLY)), "response.body.choices[1].message.content"),
        (gemini(parts(GEMINI_THOUGHT, TEXT)), "response.candidates[0].content.parts[0].text"),
        (gemini(parts(GEMINI_THOUGHT, TEXT)), "response.candidates[].content.parts[].text"),
        (anthropic(THINKING, TEXT), "result.message.content"),
        (anthropic(THINKING, TEXT), "result.message.content[].text"),
        (
            responses(said(THOUGHT, phase="commentary"), said(REPLY)),
            "response.body.output[].content[].text",
        ),
        (openai(choice(json.dumps({"plan": REPLY, "a": 1}))), "response.body.plan"),
        (openai(choice(json.dumps({"a": [{"text": step} for step in STEPS]}))), "reply.a[].text"),
        (promptfoo({"output": REPLY, "finishReason": "stop"}), "response.output"),
        (chat({"role": "planner", "content": REPLY}), "messages[-1].content"),
    ],
)
def test_a_path_keeps_the_layout_and_takes_no_thought(row, path):
    assert plans(joined(row, candidate_field=path)) == [STEPS]


def test_a_path_into_a_reply_that_says_nothing_gives_no_steps():
    replies = [json.dumps({"plan": REPLY}), None, "<think>Hm", json.dumps({"other": STEPS})]
    cases = joined(*(openai(choice(reply)) for reply in replies), candidate_field="reply.plan")
    assert plans(cases) == [STEPS, [], [], "The candidate is missing."]


@pytest.mark.parametrize(
    "path", [None, "reply.plan", "response.body.choices[0].message.content.plan"]
)
@pytest.mark.parametrize("text", ['{"plan": ["Boil.", "Po', '```json\n["Boil.", "Po', "I cannot."])
def test_a_reply_that_is_not_the_json_it_should_be_is_judged_as_text(text, path):
    whole = openai(choice(json.dumps({"plan": STEPS})))
    cases = joined(whole, openai(choice(text, "length")), candidate_field=path)
    assert plans(cases)[0] == STEPS
    assert "\n".join(plans(cases)[1]) == text


def test_a_path_that_is_right_for_no_row_never_falls_back_on_the_text():
    with pytest.raises(InputError, match="candidate is missing"):
        read(*[KNOWN | {"output": OTHER}] * 2, candidate_field="output.plan")
    rows = [KNOWN | {"output": text} for text in ('{"plan": ["Go."]}', '{"other": ["Go."]}')]
    assert "missing" in read(*rows, candidate_field="output.plan")[1].problem


def test_broken_json_is_counted_in_a_candidate_and_is_an_error_in_a_reference():
    cut = '["Boil.", "Po'
    file = write_jsonl(
        "a.jsonl", [KNOWN | {"output": cut}, KNOWN | {"reference": cut, "output": "a"}]
    )
    done = run("judge", file, "--dry-run", status=3)
    assert "In 1 row, the candidate is broken or unfinished JSON" in done.stdout + done.stderr
    assert "line 2: The reference starts like JSON" in done.stdout
    assert parse_steps(cut) == [cut]


@pytest.mark.parametrize("blank", ["1.", ["", " "]])
def test_steps_that_are_all_blank_are_a_plan_with_no_steps(blank):
    assert plans(read(KNOWN | {"output": blank})) == [[]]


def test_a_path_to_promptfoos_output_reads_it_as_the_layout_does():
    rows = [promptfoo({"output": {"steps": STEPS}}), promptfoo({"error": "No output"})]
    assert plans(joined(*rows, candidate_field="response.output")) == [STEPS, []]


def test_a_chat_that_ends_with_the_user_has_no_candidate():
    answered = [*ASKED, {"role": "assistant", "content": REPLY}]
    _, case = read(*({"reference": ["Steep."], "messages": each} for each in (answered, ASKED)))
    assert case.problem == "The candidate is missing."


@pytest.mark.parametrize("groups", [0, 2])
def test_a_list_of_rows_that_is_not_read_is_warned_of_once(caplog, groups):
    lists = {"results": [KNOWN | {"output": REPLY}], "failed": [KNOWN], "tags": [{"name": "a"}]}
    read_json([lists] * groups or lists)
    assert caplog.messages == ["The items in failed are not read, as they are not whole cases."]


def test_a_plan_with_a_role_is_not_taken_for_a_silent_message():
    odd = [{"role": "chef", "steps": STEPS}, {"finishReason": "stop", "plan": REPLY}]
    cases = read(*(KNOWN | {"output": value} for value in odd))
    assert [] not in plans(cases)


def test_text_beside_a_last_call_to_a_tool_is_kept():
    call = {"type": "tool_use", "name": "plan", "input": {"steps": STEPS}}
    [case] = joined(anthropic({"type": "text", "text": "Mind the steam."}, call))
    assert all(text in " ".join(case.candidate_steps) for text in ["Mind the steam.", *STEPS])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lm-eval-twice.jsonl", {}),
        ("lm-eval-two-filters.jsonl", {}),
        ("lm-eval-two-filters.jsonl", {"goal_field": "doc.goal", "candidate_field": "resps[0]"}),
        ("two-phases.jsonl", {"references": FILES / "references.jsonl"}),
        ("gemini-batch.jsonl", {"references": FILES / "references.jsonl"}),
        ("promptfoo.json", {}),
        ("promptfoo.json", {"goal_field": "vars.goal", "candidate_field": "response.output"}),
        ("chat-no-reply.jsonl", {}),
        ("preference-chat.jsonl", {"reference_field": "chosen", "candidate_field": "chosen.value"}),
    ],
)
def test_files_with_two_cases(name, options):
    cases = read_cases(FILES / name, **options)
    assert [case.goal for case in cases] == ["Brew tea", "Change a tyre"]
    assert plans(cases) == [case.reference_steps for case in cases] == [TEA, TYRE]


def test_the_whole_last_turn_is_the_reply():
    [case] = read_cases(FILES / "chat-split-reply.jsonl")
    assert case.candidate_steps[:3] == TEA
    assert "Let me know" in str([case.candidate_steps, case.left_out])


def test_an_unknown_role_is_named():
    [case] = read(KNOWN | chat({"role": "planner", "content": REPLY}))
    assert 'the role "planner"' in case.problem


def test_a_thought_is_listed_as_left_out():
    [case] = joined(anthropic(THINKING, {"type": "text", "text": OTHER}))
    assert [(each.kind, each.characters) for each in case.left_out] == [("trace", len(THOUGHT))]


def test_a_cut_off_reply_says_so():
    joined(gemini(parts({"text": "1. Boil.\n2. Po"}) | {"finishReason": "MAX_TOKENS"}))
    done = run("judge", "out.jsonl", "--references", "references.jsonl", "--dry-run")
    assert "In 1 row, the generator ran out of tokens." in done.stdout


@pytest.mark.parametrize("named", [True, False])
def test_lm_eval_tasks_with_other_filters_all_count_once(named):
    def task(name, goals, filtered=None):
        rows = [lm_eval(REPLY, number=n, goal=g, filtered=filtered) for n, g in enumerate(goals)]
        return [row | {"filter": name} if named else row for row in rows]

    second_filter = [*task("last", "a", "[invalid]"), task("last", "ab")[1]]
    cases = read(*task("none", "ab"), *second_filter, *task("strict", "cd", "2"))
    assert [case.goal for case in cases] == [*"abcd"]
    assert plans(cases) == [STEPS] * 4


def test_two_lm_eval_runs_that_agree_both_count():
    rows = [lm_eval(REPLY, filter=name) for name in ("none", "last")]
    assert plans(read(*rows, *rows)) == [STEPS] * 2


def test_an_lm_eval_reply_outranks_its_documents_fields():
    doc = {"instruction": "Brew tea", "input": "", "candidate_steps": ["Old."]}
    [case] = read(lm_eval(REPLY, doc=doc))
    assert (case.goal, case.candidate_steps) == ("Brew tea", STEPS)


def test_log_likelihoods_are_no_plans():
    with pytest.raises(InputError, match="log-likelihoods"):
        read(lm_eval(["-1.5", "False"]))


def test_an_eval_log():
    assert plans(read_cases(FILES / "inspect.eval")) == [TEA]


def test_a_stopped_inspect_run_does_not_pass_for_the_whole():
    header = {"status": "cancelled", "eval": {"dataset": {"sample_ids": [1, 2]}}}
    sample = inspect_sample(choice(REPLY), number=1)
    with zipfile.ZipFile("log.eval", "w") as log:
        log.writestr("_journal/start.json", json.dumps(header))
        log.writestr("samples/1_epoch_1.json", json.dumps(sample))
    for cases in (read_cases("log.eval"), read_json(header | {"samples": [sample]})):
        assert plans(cases) == [STEPS, "Inspect's run stopped before it had finished this sample."]


CASES = [KNOWN | {"goal": goal, "output": REPLY} for goal in "abc"]


@pytest.mark.parametrize(
    "document",
    [
        {"run": {"data": {"items": CASES}, "config": {"tests": [{"name": "x"}]}}},
        {"run": {"by_id": dict(zip("xyz", CASES, strict=True))}},
        [CASES[:2], CASES[2:]],
        [{"model": "m", "results": CASES[:2]}, {"model": "n", "results": CASES[2:]}],
        [{"goal": goal, "runs": [{"reference": "Steep.", "output": REPLY}]} for goal in "abc"],
    ],
)
def test_rows_are_found_at_any_depth(document):
    cases = read_json(document)
    assert ([case.goal for case in cases], plans(cases)) == ([*"abc"], [STEPS] * 3)


def test_a_list_inside_a_generation_holds_no_rows():
    checks = [{"question": "Is it safe?", "response": "Yes."}] * 2
    assert plans(joined({"id": "t1", "output": REPLY, "checks": checks})) == [STEPS]


def test_deep_rows_with_unknown_names_list_their_own_fields():
    document = {"run": {"items": [{"q": goal, "a": "Steep.", "b": REPLY} for goal in "abc"]}}
    with pytest.raises(InputError, match=r"Its fields are: q, a, b\.$"):
        read_json(document)
    cases = read_json(document, goal_field="q", reference_field="a", candidate_field="b")
    assert plans(cases) == [STEPS] * 3


def test_a_path_that_picks_one_of_a_files_rows_is_warned_of(caplog):
    document = {"items": [{"q": goal, "a": "Steep.", "b": REPLY} for goal in "abc"]}
    paths = {"goal_field": "q", "reference_field": "a", "candidate_field": "b"}
    read_json(document, **{option: f"items[0].{name}" for option, name in paths.items()})
    assert "items[0].q skips 2 other items" in caplog.text


def advised(message):
    return {f"{role}_field": path for role, path in re.findall(r"--(\w+)-field (\S+\w)", message)}


def test_advised_paths_read_every_row_and_sample():
    row = {"data": {"goal": "g"}, "gold": ["a"], "tries": [{"output": REPLY}, {"output": OTHER}]}
    row["data"]["reference"] = row.pop("gold")
    with pytest.raises(InputError, match="Try --") as refusal:
        read(*[row | {"id": 1, "task": "t"}] * 2)
    options = advised(str(refusal.value).partition(". Try ")[2])
    assert plans(read(row, row, goal_field="data.goal", **options)) == [STEPS, OTHER_STEPS] * 2


def test_the_advised_path_into_a_reply_works():
    file, references = FILES / "batch-json-reply.jsonl", FILES / "references.jsonl"
    options = advised(read_cases(file, references=references)[0].problem)
    assert plans(read_cases(file, references=references, **options)) == [TEA, TYRE]


@pytest.mark.parametrize("name", ["lm-eval-two-filters.jsonl", "chat-no-reply.jsonl"])
def test_a_stream_gives_the_rows_of_the_file(name, tiny):
    text = (FILES / name).read_text("utf-8")
    records = records_of("judge", "-", "--max-tokens", 1, input=text, status=3)
    assert [record["candidate_steps"] for record in records] == [TEA, TYRE]
