"""Which file `--model` leads to."""

from pathlib import Path

import gguf
import pytest
from checkpoints import copy_tiny
from support import (
    CASES,
    KNOWN,
    ROWS,
    TINY,
    assert_known_answers,
    run,
    write_jsonl,
)

from stepeval_local import Judge, StepEvalError
from stepeval_local.models.locate import locate


def test_a_changed_folder_is_converted_again(home):
    folder = copy_tiny()
    first = locate(folder, "q8_0")
    assert locate(folder, "q8_0").path.stat().st_mtime_ns == first.path.stat().st_mtime_ns
    (folder / "prompt.md").write_text("New. {goal} {reference_steps} {steps}")
    assert locate(folder, "q8_0").prompt.text.startswith("New.")
    assert len(list(home.rglob("*.gguf"))) == 1


def test_a_conversion_with_another_prompt_never_stands_in():
    run("convert", TINY, "--prompt", "generic", "--no-calibration")
    assert locate(TINY, "q8_0").prompt.text == (TINY / "prompt.md").read_text()


def test_a_given_prompt_gets_past_a_bad_one_and_needs_no_second_conversion(home):
    (copy_tiny() / "prompt.md").write_text("{unknown}")
    assert (
        locate("checkpoint", prompt=TINY / "prompt.md").path
        == locate("checkpoint", prompt="generic").path
    )


def test_the_quantization_is_the_one_asked_for(ggufs):
    folder = ggufs["bf16"].parent
    assert [locate(folder, quant).quant for quant in (None, "q8_0")] == ["Q4_K_M", "Q8_0"]
    assert locate(ggufs["bf16"]).quant == "BF16"
    with pytest.raises(StepEvalError, match="has no Q8_0 model"):
        locate(ggufs["bf16"], "q8_0")


def test_a_cache_that_cannot_be_written_matters_only_for_converting(tiny, home):
    home.write_text("a file where the folder should be")
    with Judge() as judge:
        assert_known_answers([judge.evaluate(CASES[0])], KNOWN[:1])
    assert "Set STEPEVAL_HOME" in run("convert", TINY, status=1).stderr


def of_another_kind(_):
    writer = gguf.GGUFWriter("other.gguf", "bert")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return Path("other.gguf").read_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "not a GGUF file"),
        (lambda content: content[:3000], "not a GGUF file"),
        (lambda content: content[:-1000], "cut short"),
        (lambda content: content.replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"), "header has changed"),
        (of_another_kind, "bert model"),
    ],
)
def test_a_bad_gguf_gets_one_clear_message(tiny, damage, cause):
    Path("bad.gguf").write_bytes(damage(tiny.read_bytes()))
    assert (
        cause
        in run("judge", write_jsonl("cases.jsonl", ROWS), "--model", "bad.gguf", status=1).stderr
    )


def test_a_gguf_from_another_converter_judges_with_a_given_prompt(tiny):
    Path("plain.gguf").write_bytes(tiny.read_bytes().replace(b"stepeval.", b"whatever."))
    with pytest.raises(StepEvalError, match="no evaluation prompt"):
        Judge("plain.gguf")
    with Judge("plain.gguf", prompt=TINY / "prompt.md") as judge:
        assert_known_answers(judge.evaluate_many(CASES))
