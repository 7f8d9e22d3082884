import ctypes
import json
import os
import random
import shutil
import sys
import time
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest
from checkpoints import copy_tiny, edit_json, random_checkpoint
from support import (
    CASES,
    DATA,
    KNOWN,
    KNOWN_BY_ID,
    ROOT,
    TINY,
    assert_known_answers,
    case_named,
    kill,
    limited,
    run,
    start,
    unix_only,
    wait_until,
)

import stepeval_local
from stepeval_local import Judge, StepEvalError
from stepeval_local.conversion import weights
from stepeval_local.model_format.model_file import read_model_file

LLAMA = {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
SMOLLM3 = {"architectures": ["SmolLM3ForCausalLM"], "model_type": "smollm3"}


def convert(folder, *quants, to="out"):
    return stepeval_local.convert(folder, Path(to), quant=quants or ["bf16"], calibration=False)


def tensors_of(path):
    tensors = gguf.GGUFReader(path).tensors
    return {t.name: (t.tensor_type, list(t.shape), t.data.tobytes()) for t in tensors}


@pytest.mark.parametrize(
    "config",
    [
        {"num_hidden_layers": 9, "head_dim": 64},
        {"tie_word_embeddings": True},
        LLAMA | {"hidden_size": 96, "intermediate_size": 512, "tie_word_embeddings": True},
        LLAMA | {"intermediate_size": 80},
    ],
)
def test_tensors_equal_those_of_llama_cpps_own_quantizer(config, monkeypatch):
    monkeypatch.setattr(weights, "_PIECE_VALUES", 10_000)  # Several pieces a tensor.
    folder, _ = random_checkpoint("model", **config)
    bf16, *quantized = convert(folder, "bf16", "q4_k_m", "q8_0")
    kinds = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M, llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0
    for ours, kind in zip(quantized, kinds, strict=True):
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = kind
        assert not llama_cpp.llama_model_quantize(
            bytes(bf16), b"theirs.gguf", ctypes.byref(options)
        )
        assert tensors_of(ours) == tensors_of("theirs.gguf")
        assert read_model_file(Path("theirs.gguf")).fingerprint != read_model_file(bf16).fingerprint


def test_every_float_type_gives_the_same_judge():
    folders = [random_checkpoint(dtype, dtype)[0] for dtype in ("BF16", "F16", "F32")]
    files = [read_model_file(convert(folder, "q4_k_m")[0]) for folder in folders]
    assert len({file.fingerprint for file in files}) == 1


@pytest.mark.parametrize(("config", "second_row"), [(LLAMA, 16), (SMOLLM3, 16), ({}, 1)])
def test_all_but_qwen3_have_their_query_rows_interleaved(config, second_row):
    folder, tensors = random_checkpoint("model", **config)
    stored = next(t for t in gguf.GGUFReader(*convert(folder)).tensors if "0.attn_q." in t.name)
    rows = gguf.dequantize(stored.data, stored.tensor_type)
    assert np.array_equal(
        rows[33], tensors["model.layers.0.self_attn.q_proj.weight"][32 + second_row]
    )


def test_plain_llama_cpp_runs_the_file_with_the_shipped_grammar(ggufs):
    model = llama_cpp.Llama(str(ggufs["q4_k_m"]), n_ctx=512, verbose=False)
    grammar = llama_cpp.LlamaGrammar.from_file(ROOT / "grammars" / "answer.gbnf", verbose=False)
    example = KNOWN[2]
    done = model.create_completion(
        example["prompt_ids"], max_tokens=200, temperature=0, grammar=grammar
    )
    assert done["choices"][0]["text"] == example["answer"]
    assert model.metadata["stepeval.prompt"] == (TINY / "prompt.md").read_text()
    assert model.metadata["tokenizer.chat_template"] == (TINY / "chat_template.jinja").read_text()
    assert model.metadata["general.name"] == "tiny-qwen3"


def test_the_command_prints_paths_in_order_and_leaves_the_source_alone():
    folder = copy_tiny("módel ✓")
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    paths = run("convert", folder, "-o", "a földer").stdout.splitlines()
    assert [read_model_file(Path(path)).quant for path in paths] == ["Q4_K_M", "Q8_0"]
    assert sorted(map(str, Path("a földer").iterdir())) == paths
    assert before == {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    script = ROOT / "convert" / "convert.py"
    done = run(script, folder, "--quant", "bf16", "--quant", "Q8_0", command=sys.executable)
    assert [read_model_file(Path(path)).quant for path in done.stdout.splitlines()] == [
        "BF16",
        "Q8_0",
    ]


def test_the_fingerprint_follows_the_judge_and_not_its_name_or_prompt(ggufs):
    folder = copy_tiny("renamed")
    (folder / "prompt.md").write_text("{goal}{reference_steps}{steps}")
    fingerprints = {quant: read_model_file(path).fingerprint for quant, path in ggufs.items()}
    assert len(set(fingerprints.values())) == 3
    assert read_model_file(*convert(folder)).fingerprint == fingerprints["bf16"]
    with (folder / "chat_template.jinja").open("a") as template:
        template.write(" ")
    assert read_model_file(*convert(folder)).fingerprint != fingerprints["bf16"]


def test_a_flipped_byte_is_noticed(ggufs):
    def flipped(place):
        content = bytearray(ggufs["q8_0"].read_bytes())
        content[place] ^= 1
        Path("flipped.gguf").write_bytes(content)
        return read_model_file(Path("flipped.gguf"))

    assert read_model_file(ggufs["q8_0"]).is_intact()
    assert not flipped(-100).is_intact()
    with pytest.raises(StepEvalError, match="header has changed"):
        flipped(ggufs["q8_0"].read_bytes().index(b"Compare the candidate"))


def test_a_transformers_5_layout_is_the_same_judge(ggufs):
    folder = copy_tiny()

    def move_rope(config):
        config["rope_parameters"] = {"rope_type": "default", "rope_theta": config.pop("rope_theta")}

    def join_merges(tokenizer):
        tokenizer["model"]["merges"] = [" ".join(pair) for pair in tokenizer["model"]["merges"]]

    edit_json(folder / "config.json", move_rope)
    edit_json(folder / "tokenizer.json", join_merges)
    edit_json(folder / "tokenizer_config.json", {"chat_template": "an older template"})
    assert (
        read_model_file(*convert(folder)).fingerprint == read_model_file(ggufs["bf16"]).fingerprint
    )


def test_a_template_with_generation_tags_converts():
    template = copy_tiny() / "chat_template.jinja"
    template.write_text("{% generation %}{% endgeneration %}" + template.read_text())
    with Judge("checkpoint") as judge:
        assert_known_answers([judge.evaluate(CASES[0])], KNOWN[:1])


SHARD = "model-00002-of-00002.safetensors"
INDEX = "model.safetensors.index.json"


def config(**change):
    return lambda folder: edit_json(folder / "config.json", change)


def remove(name):
    return lambda folder: (folder / name).unlink()


def write(name, text):
    return lambda folder: (folder / name).write_text(text)


def leave_only_pickles(folder):
    (folder / INDEX).unlink()
    (folder / "pytorch_model.bin").touch()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (config(architectures=["GPT2LMHeadModel"]), "GPT2LMHeadModel"),
        (config(rope_scaling={"rope_type": "yarn", "factor": 4}), "yarn rope scaling"),
        (config(quantization_config={"bits": 4}), "already quantized"),
        (config(use_sliding_window=True), "use_sliding_window"),
        (config(vocab_size=600), "only 600 embedding rows"),
        (config(intermediate_size=512), "has the shape"),
        (config(num_hidden_layers=1), "does not call for"),
        (config(num_hidden_layers=10**9), "layers.2.input_layernorm.weight is missing"),
        (config(hidden_size="wide"), "hidden_size"),
        (write("adapter_config.json", "{}"), "adapter_config.json beside a whole model"),
        (lambda f: (f / "config.json").rename(f / "adapter_config.json"), "only a LoRA adapter"),
        (config(tie_word_embeddings=True), "the stored lm_head.weight differs"),
        (
            lambda f: edit_json(f / "tokenizer.json", lambda t: t["model"].update(merges=[])),
            "no merges",
        ),
        (lambda f: edit_json(f / "generation_config.json", {"num_beams": 4}), "num_beams = 4"),
        (lambda f: edit_json(f / "generation_config.json", {"repetition_penalty": 0}), "positive"),
        (write("config.json", "{"), "config.json is not valid JSON"),
        (write("tokenizer.json", "{}"), "not laid out"),
        (remove(SHARD), f"shard {SHARD} is missing"),
        (remove("tokenizer.json"), "tokenizer.json is missing"),
        (remove("chat_template.jinja"), "no chat template"),
        (remove("prompt.md"), "--prompt generic"),
        (write(SHARD, "version https://git-lfs"), "Git LFS pointer"),
        (lambda folder: os.truncate(folder / SHARD, 100_000), "cut short"),
        (leave_only_pickles, "pickles"),
        (
            write(INDEX, json.dumps({"weight_map": {"x": f"../{SHARD}"}})),
            "not a shard in its folder",
        ),
        (lambda f: edit_json(f / "tokenizer.json", {"pre_tokenizer": None}), "pre-tokenizer"),
        (lambda f: edit_json(f / "generation_config.json", {"eos_token_id": 9999}), "eos_token_id"),
        (write("prompt.md", "{goal} {steps}"), "lacks the placeholder {reference_steps}"),
        (write("prompt.md", "{goal} {steps} {reference_steps} {x}"), "unknown placeholder {x}"),
        (write("prompt.md", "{goal.__class__} {steps} {reference_steps}"), "unknown placeholder"),
        (
            write("prompt.md", "{goal:{steps.upper}} {steps} {reference_steps}"),
            "unknown placeholder",
        ),
        (write("chat_template.jinja", "{{ ''.__class__.__mro__ }}"), "unsafe"),
        (write("chat_template.jinja", "{% if %}"), "does not parse"),
        (write("chat_template.jinja", "Hello"), "leaves the user's message out"),
    ],
)
def test_a_bad_checkpoint_is_refused_before_anything_is_written(damage, cause):
    folder = copy_tiny()
    damage(folder)
    with pytest.raises(StepEvalError) as refusal:
        convert(folder)
    assert cause in str(refusal.value)
    assert not Path("out").exists()


def test_a_tied_model_may_store_its_head_twice():
    def copy(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]

    folder, _ = random_checkpoint("model", edit=copy, tie_word_embeddings=True)
    assert "output.weight" not in tensors_of(*convert(folder))


def test_a_repetition_penalty_gives_transformers_answers_and_another_fingerprint(ggufs):
    recorded = json.loads((DATA / "tiny-penalized.json").read_bytes())
    edit_json(copy_tiny() / "generation_config.json", {"repetition_penalty": recorded["penalty"]})
    assert recorded["answers"]
    with Judge("checkpoint", quant="bf16", max_tokens=150) as judge:
        assert judge.info.fingerprint != read_model_file(ggufs["bf16"]).fingerprint
        for name, answer in recorded["answers"].items():
            assert not KNOWN_BY_ID[name]["answer"].startswith(answer)
            _, done = judge.trace(case_named(name)).result()
            assert done.text.startswith(answer.encode())


def test_an_untied_model_needs_its_head():
    folder, _ = random_checkpoint("model", edit=lambda tensors: tensors.pop("lm_head.weight"))
    with pytest.raises(StepEvalError, match=r"lm_head\.weight is missing"):
        convert(folder)


def test_weights_that_are_not_numbers_leave_no_file():
    folder, _ = random_checkpoint(
        "model", edit=lambda tensors: tensors["lm_head.weight"].fill(np.nan)
    )
    with pytest.raises(StepEvalError, match="NaN"):
        convert(folder, "q4_k_m", "q8_0")
    assert not list(Path("out").iterdir())


def test_killed_conversions_leave_no_file_that_passes_for_whole():
    folder, _ = random_checkpoint("model", num_hidden_layers=24, intermediate_size=1024)
    moments = random.Random(0)
    arguments = ["convert", folder, "--quant", "q4_k_m", "--no-calibration", "-o", "out"]
    partial, kills_in_mid_write = Path("out/.model-Q4_K_M.gguf.partial"), 0
    for _ in range(20):  # A conversion may finish before its kill.
        if partial.exists():
            partial.write_bytes(b"")
        with start(*arguments) as process:
            wait_until(lambda p=process: p.poll() is not None or partial.stat().st_size)
            time.sleep(moments.random() / 5)
            kill(process)
        assert all(read_model_file(path).is_intact() for path in Path("out").glob("*.gguf"))
        kills_in_mid_write += partial.exists()
        if kills_in_mid_write == 3:
            break
    assert kills_in_mid_write == 3
    run(*arguments)
    [path] = Path("out").iterdir()
    assert read_model_file(path).is_intact()


@unix_only
def test_a_disk_that_fills_up_leaves_no_file():
    assert (
        "too large" in run("convert", TINY, "-o", "out", status=1, **limited(FSIZE=200_000)).stderr
    )
    assert not list(Path("out").iterdir())


def test_disk_space_is_checked_first(monkeypatch):
    nearly_full = shutil.disk_usage(".")._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(StepEvalError, match="Not enough disk space"):
        convert(TINY)
    assert not Path("out").exists()
