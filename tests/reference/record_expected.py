"""Record what `transformers` gives with Qwen3's and SmolLM3's tokenizers, and SmolLM2-135M.

Needs the reference environment and STEPEVAL_TEST_DATA (CONTRIBUTING.md).
"""

import gzip
import hashlib
import json
import os
import re
import shutil
import tempfile
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

import torch
from card import generate_ids, prompt_ids
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ["STEPEVAL_TEST_DATA"])
PROMPT = (ROOT / "stepeval_local" / "protocol" / "generic.md").read_text(encoding="utf-8")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
AWKWARD = [
    "Cre\u0302pe, A\u030angstro\u0308m, \u1112\u1161\u11ab and \u212b",
    "米を研ぐ。水を加える。把米洗干净",
    "Serve 🍚 to 👩‍👩‍👧 🇯🇵",
    "Use {braces}, {{more}}, {goal} and {{ jinja }} {% raw %}",
    "line one\nline two\r\n\n\n  indented\t\n",
    "  spaces   around  ",
    "<think>hm</think>\u0338 <tool_call> </s> <|fim_pad|>",
    "It's 1,234.50 \u00a0€; I'LL do ½ of x² \x00\x1b[31m",
    "שלום مرحبا नमस्ते สวัสดี",
    "\n" * 300 + "a" * 300,
]


def read_cases(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def qwen_prompts():
    with tempfile.TemporaryDirectory() as folder:
        source = SHARED / "qwen3-tokenizer"
        packed = (source / "tokenizer.json.gz").read_bytes()
        Path(folder, "tokenizer.json").write_bytes(gzip.decompress(packed))
        shutil.copy(source / "tokenizer_config.json", folder)
        tokenizer = AutoTokenizer.from_pretrained(folder)

    return prompt_digests(tokenizer)


def smollm3_prompts():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B")
    # The template prints the date, which the judge holds still.
    with patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = datetime(2026, 1, 1)
        return prompt_digests(tokenizer)


def prompt_digests(tokenizer):
    def digest(case):
        ids = prompt_ids(tokenizer, PROMPT, case)
        return hashlib.sha256(json.dumps(ids).encode()).hexdigest()[:16]

    awkward = [{"goal": t, "reference_steps": [t, t], "candidate_steps": [t]} for t in AWKWARD]
    return {
        "public": [digest(case) for case in read_cases(SHARED / "data" / "cases.jsonl")],
        "awkward": dict(zip(AWKWARD, map(digest, awkward), strict=True)),
    }


def smol_answers():
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    for case in read_cases(ROOT / "examples" / "cases.jsonl"):
        prompt = prompt_ids(tokenizer, PROMPT, case)
        yield {"prompt": prompt, "answer": generate_ids(model, prompt, max_new_tokens=40)}


def tiny_penalized(penalty=4.0):
    """The answers that a repetition penalty changes, up to the first token that it changes."""
    tiny = ROOT / "tests" / "data" / "tiny-qwen3"
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    model = AutoModelForCausalLM.from_pretrained(tiny, dtype=torch.float32)
    answers = {}
    for known in read_cases(tiny.with_name("tiny-answers.jsonl")):
        ids = generate_ids(
            model, known["prompt_ids"], max_new_tokens=99, repetition_penalty=penalty
        )
        starts = (tokenizer.decode(ids[:length]) for length in range(len(ids)))
        text = next((s for s in starts if not known["answer"].startswith(s.rstrip("\ufffd"))), "")
        if re.search(r'"(reasoning|failure)": ?"[\w .:]+$', text):  # The grammar has no say here.
            answers[known["id"]] = text
    return {"penalty": penalty, "answers": answers}


if __name__ == "__main__":
    recorded = {
        "qwen3-prompts": qwen_prompts(),
        "smollm3-prompts": smollm3_prompts(),
        "smol-answers": [*smol_answers()],
        "tiny-penalized": tiny_penalized(),
    }
    for name, content in recorded.items():
        (ROOT / "tests" / "data" / f"{name}.json").write_text(json.dumps(content) + "\n")
