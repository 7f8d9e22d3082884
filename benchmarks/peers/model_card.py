"""Run a job from stdin as the model card does, and print its seconds and answer tokens."""

import json
import sys
import time

import torch
from card import generate_ids, prompt_ids
from transformers import AutoModelForCausalLM, AutoTokenizer

job = json.load(sys.stdin)
torch.set_num_threads(job["threads"])
tokenizer = AutoTokenizer.from_pretrained(job["checkpoint"])
model = AutoModelForCausalLM.from_pretrained(job["checkpoint"], dtype="auto").eval()

start, tokens = time.perf_counter(), 0
for case in job["cases"]:
    prompt = prompt_ids(tokenizer, job["prompt"], case)
    tokens += len(generate_ids(model, prompt, max_new_tokens=case["answer_tokens"]))
print(json.dumps([time.perf_counter() - start, tokens]))
