"""Calibration as users meet it: in `convert`, in the first `judge`, and in their records."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest
from checkpoints import copy_tiny, random_checkpoint
from support import (
    CASES,
    JUDGE,
    ROWS,
    TINY,
    assert_known_answers,
    json_of,
    kill,
    made_up,
    read_jsonl,
    run,
    start,
    wait_until,
    write_jsonl,
    write_results,
)

from stepeval_local import InputError, Judge, StepEvalError, convert, judge_dataset
from stepeval_local.calibration.tensor_file import TensorFile
from stepeval_local.calibration.text import answered_text, calibration_cases
from stepeval_local.calibration.workplace import Workplace
from stepeval_local.model_format.model_file import read_model_file
from stepeval_local.runtime.fit import Resources


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    return convert(TINY, tmp_path_factory.mktemp("calibrated"), quant="q4_k_m")[0]


@pytest.fixture
def few_cases(monkeypatch):
    monkeypatch.setattr("stepeval_local.calibration.text._CASE_TOKENS", 1000)
    monkeypatch.setattr("stepeval_local.calibration.text.LONGEST_ANSWER", 20)


def interrupt(monkeypatch, owner, method, after):
    """Ctrl-C comes once, just after that many calls. Returns the list of all calls."""
    original, calls = getattr(owner, method), []

    def counted(*arguments):
        original(*arguments)
        calls.append(arguments)
        if len(calls) == after:
            raise KeyboardInterrupt

    monkeypatch.setattr(owner, method, counted)
    return calls


def test_the_file_is_a_standard_one_of_the_same_size_that_says_what_it_is(calibrated, ggufs):
    def layout(path):
        return [(t.name, t.tensor_type, t.n_bytes) for t in gguf.GGUFReader(path).tensors]

    ours, plain = read_model_file(calibrated), read_model_file(ggufs["q4_k_m"])
    assert layout(ours.path) == layout(plain.path)
    assert (ours.calibrated, plain.calibrated, ours.is_intact()) == (True, False, True)
    assert ours.fingerprint != plain.fingerprint
    assert list(calibrated.parent.iterdir()) == [calibrated]
    with Judge(calibrated) as judge:
        assert_known_answers(judge.evaluate_many(CASES))


def test_in_plain_llama_cpp_it_is_closer_to_bf16_on_cases_that_it_has_not_seen():
    def logits(path):
        threads = {"n_threads": 1, "n_threads_batch": 1}
        model = llama_cpp.Llama(str(path), n_ctx=512, logits_all=True, verbose=False, **threads)
        for case in calibration_cases()[-4:]:  # The limit on tokens leaves these out.
            model.reset()
            model.eval(model.tokenize(" ".join(case.candidate_steps).encode(), add_bos=False)[:512])
            yield model.scores[: model.n_tokens].copy()

    def set_norms(tensors):
        for name in filter(lambda name: "norm" in name, tensors):
            tensors[name].fill(1)

    # Tied embeddings have six bits, and every matrix is wide enough for Q4_K.
    folder, _ = random_checkpoint("model", edit=set_norms, head_dim=64, tie_word_embeddings=True)
    paths = convert(folder, "plain", quant=["bf16", "q4_k_m"], calibration=False)
    paths += convert(folder, "calibrated", quant="q4_k_m")
    full, plain, ours = (np.vstack([*logits(path)]) for path in paths)
    assert ((ours - full) ** 2).mean() < 0.75 * ((plain - full) ** 2).mean()


def test_the_cases_are_sound_and_broken_in_turn_and_none_is_a_public_one(shared):
    cases = calibration_cases()
    public = {row["goal"].casefold() for row in read_jsonl(shared / "data" / "cases.jsonl")}
    assert not public & {case.goal.casefold() for case in cases}
    assert 4 <= sum(case.id.startswith("sound") for case in cases[:12]) <= 8


def test_a_model_with_long_answers_gets_only_the_first_cases(few_cases, monkeypatch, ggufs):
    monkeypatch.setattr("stepeval_local.calibration.text._ANSWER_TOKENS", 50)
    known = {0: [7] * 20, 1: [8] * 10, 3: [9]}
    text = answered_text(read_model_file(ggufs["q4_k_m"]), Resources(), known, lambda: None)
    assert [len(each.answer) for each in text.exchanges] == [20, 10, 20]


def test_rounding_goes_on_after_an_interruption_and_gives_the_same_bytes(few_cases, monkeypatch):
    [whole] = convert(TINY, "whole", quant="q4_k_m")
    written = interrupt(monkeypatch, TensorFile, "replace", after=9)  # In the middle of a stage.
    with pytest.raises(KeyboardInterrupt):
        convert(TINY, "out", quant="q4_k_m")
    assert not list(Path("out").rglob("*.gguf"))
    monkeypatch.setattr("stepeval_local.calibration.calibrate.answered_text", None)
    [resumed] = convert(TINY, "out", quant="q4_k_m")
    assert resumed.read_bytes() == whole.read_bytes()
    assert not [name for _, name, _ in written[9:] if name.startswith("blk.0.")]


def test_answers_are_kept_over_an_interruption_and_listed_meanwhile(few_cases, monkeypatch):
    saves = interrupt(monkeypatch, Workplace, "save", after=3)
    with pytest.raises(KeyboardInterrupt):
        convert(TINY, quant="q4_k_m")
    [model] = json_of("models")["models"]
    assert {file["kind"] for file in model["files"]} == {"unfinished"}
    convert(TINY, quant="q4_k_m")
    notes = saves[-1][0].notes
    assert len(saves) == 1 + len(notes.answers) + 1 + notes.stages_done  # No case was judged twice.


def test_the_command_goes_on_after_it_was_killed():
    arguments = "convert", TINY, "--quant", "q4_k_m", "-o", "out"
    with start(*arguments) as process:
        wait_until(lambda: any(Path("out").glob(".*.calibrating/draft")))
        kill(process)
    assert not list(Path("out").glob("*.gguf"))
    assert "Resuming the calibration" in run(*arguments).stderr
    [path] = Path("out").iterdir()
    assert read_model_file(path).is_intact()


def test_a_draft_of_another_prompt_is_not_gone_on_with(few_cases, monkeypatch):
    interrupt(monkeypatch, TensorFile, "replace", after=1)
    with pytest.raises(KeyboardInterrupt):
        convert(TINY, "out", quant="q4_k_m")
    Path("other.md").write_text("Be strict. {goal} {reference_steps} {steps}")
    paths = [convert(TINY, to, quant="q4_k_m", prompt="other.md")[0] for to in ("out", "fresh")]
    assert paths[0].read_bytes() == paths[1].read_bytes()


@pytest.mark.parametrize(
    "config",
    [
        {"architectures": ["LlamaForCausalLM"], "head_dim": 96, "tie_word_embeddings": True},
        {"architectures": ["SmolLM3ForCausalLM"], "hidden_size": 96, "intermediate_size": 512},
    ],
)
def test_other_shapes_and_dead_layers_calibrate(few_cases, config):
    def silence(tensors):
        tensors["model.layers.1.mlp.up_proj.weight"].fill(0)

    folder, _ = random_checkpoint("model", edit=silence, num_hidden_layers=3, **config)
    [path] = convert(folder, "out", quant="q4_k_m")
    for tensor in gguf.GGUFReader(path).tensors:
        assert np.isfinite(gguf.dequantize(tensor.data, tensor.tensor_type)).all()
    with Judge(path, max_tokens=5) as judge:
        assert judge.evaluate(CASES[0]).error.kind == "truncated"


def test_a_machine_that_cannot_run_the_model_is_told_so_at_once():
    with pytest.raises(StepEvalError, match=r"(?s)does not fit.*--no-calibration"):
        convert(TINY, "out", memory=0.1)
    assert not Path("out").exists()
    assert len(convert(TINY, "out", memory=0.1, calibration=False)) == 2


def test_an_earlier_run_keeps_its_plain_file_and_a_new_run_is_calibrated(few_cases):
    cases, options = write_jsonl("cases.jsonl", ROWS[:3]), {"model": copy_tiny()}
    judge_dataset(cases, "old.jsonl", calibration=False, **options)
    first = read_jsonl("old.jsonl")[0]
    del first["judge"]["calibrated"]  # Releases before calibration had no such field.
    write_jsonl("old.jsonl", [first])

    new = judge_dataset(cases, "new.jsonl", **options)
    old = judge_dataset(cases, "old.jsonl", **options)
    assert [result.judge.calibrated for result in (*old, *new)] == [False] * 3 + [True] * 3
    assert {result.judge.fingerprint for result in old} == {first["judge"]["fingerprint"]}
    assert "Q4_K_M, calibrated (" in run("report", "new.jsonl").stdout
    listed = run("models").stdout
    assert "Q4_K_M, calibrated" in listed
    assert "Q4_K_M, not calibrated" in listed


def test_a_run_keeps_its_file_when_another_is_calibrated_for_its_prompt(few_cases):
    cases = write_jsonl("cases.jsonl", ROWS[:1])
    Path("other.md").write_text("Be strict. {goal} {reference_steps} {steps}")
    options = {"model": TINY, "prompt": "other.md", "max_tokens": 5}
    convert(TINY, quant="q4_k_m")
    [before] = judge_dataset(cases, "out.jsonl", **options)
    [better] = convert(TINY, quant="q4_k_m", prompt="other.md")
    [resumed], [new] = (judge_dataset(cases, to, **options) for to in ("out.jsonl", "new.jsonl"))
    assert before.judge.fingerprint == resumed.judge.fingerprint != new.judge.fingerprint
    assert new.judge.fingerprint == read_model_file(better).fingerprint


def test_a_calibrated_file_never_stands_in_for_a_plain_one(calibrated):
    with pytest.raises(InputError, match="is calibrated"):
        Judge(calibrated, calibration=False)


def test_a_file_that_another_tool_requantized_is_not_calibrated(calibrated):
    shutil.copy(calibrated, "copy.gguf")
    field = gguf.GGUFReader("copy.gguf", "r+").fields["general.file_type"]
    field.parts[-1][0] = gguf.LlamaFileType.MOSTLY_Q4_K_S
    del field
    assert not read_model_file(Path("copy.gguf")).calibrated


def test_shards_that_were_calibrated_apart_are_refused_with_the_remedy():
    for number in (1, 2):
        judge = replace(JUDGE, calibrated=True, fingerprint=str(number) * 64)
        record = made_up("pass", f"goal {number}", number, 2, judge=judge)
        place = replace(record.run, shard=f"{number}/2", cases_sha256="same")
        write_results(f"{number}.jsonl", [replace(record, run=place)])
    assert "copy that one file" in run("report", "1.jsonl", "2.jsonl", status=2).stderr


def test_a_calibrated_file_outlives_changes_to_its_checkpoint(few_cases):
    cases, folder = write_jsonl("cases.jsonl", ROWS[:1]), copy_tiny()
    judge_dataset(cases, "out.jsonl", model=folder)
    [path] = convert(folder, quant="q4_k_m")
    (folder / "README.md").write_text("Conversion does not read this.")
    assert convert(folder, quant="q4_k_m") == [path]
    (folder / "prompt.md").write_text("New. {goal} {reference_steps} {steps}")
    convert(folder, quant="q8_0")
    with pytest.raises(InputError, match=f"pass --model {re.escape(str(path))}"):
        judge_dataset(cases, "out.jsonl", model=folder)
    assert judge_dataset(cases, "out.jsonl", model=path).summary.judged == 1


def test_a_run_that_joins_a_study_of_an_earlier_release_takes_its_plain_file():
    judge_dataset(write_jsonl("a.jsonl", ROWS[:1]), "study/", model=TINY, calibration=False)
    [record] = read_jsonl("study/a.jsonl")
    write_jsonl("study/a.jsonl", [record | {"judge": record["judge"] | {"version": "0.2.0"}}])
    [joined] = judge_dataset(write_jsonl("b.jsonl", ROWS[1:2]), "study", model=TINY)
    assert joined.judge.fingerprint == record["judge"]["fingerprint"]


def test_a_draft_never_judges_and_a_checkpoint_that_changes_is_not_sealed(few_cases, monkeypatch):
    folder, replace_tensor = copy_tiny(), TensorFile.replace

    def replace_and_touch(*arguments):
        replace_tensor(*arguments)
        os.utime(folder / "config.json", (1, 1))

    monkeypatch.setattr(TensorFile, "replace", replace_and_touch)
    with pytest.raises(StepEvalError, match="changed while it was being calibrated"):
        convert(folder, "out", quant="q4_k_m")
    assert not list(Path("out").glob("*.gguf"))
    with pytest.raises(InputError, match="unfinished calibration"):
        Judge(next(Path("out").glob(".*.calibrating/draft")))


def test_a_run_whose_calibrated_file_is_gone_is_refused_before_any_work(home):
    gone = replace(JUDGE, calibrated=True)
    write_results("out.jsonl", [made_up("pass", row=1, rows=1, judge=gone)])
    shutil.copy("out.jsonl", "cases.jsonl")
    with pytest.raises(InputError, match="the cache has no such file"):
        judge_dataset("cases.jsonl", "out.jsonl", model=TINY)
    assert not list(home.rglob("*.gguf"))
