"""Run a job from stdin on `llama_cpp.Llama`, and print its seconds and answer tokens."""

import json
import sys
import time
from typing import Any

from llama_cpp import Llama, LlamaGrammar  # type: ignore[attr-defined,unused-ignore]

job = json.load(sys.stdin)
threads = job["threads"]
model = Llama(job["model"], n_ctx=4608, n_threads=threads, n_threads_batch=threads, verbose=False)
if job["prefix"]:
    model.create_completion(job["prefix"], max_tokens=1)

start, tokens = time.perf_counter(), 0
for request in job["requests"]:
    grammar = LlamaGrammar.from_string(request.pop("grammar"), verbose=False)
    answer: Any = model.create_completion(**request, grammar=grammar, temperature=0)
    tokens += answer["usage"]["completion_tokens"]
print(json.dumps([time.perf_counter() - start, tokens]))
