"""Times stepeval-local and each other program, through the interface that its users call.

The others are timed once they have loaded the model and computed the prompt's prefix, so that their
start-up does not count against them. stepeval-local is timed from the start of its process.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from measure import COMMAND, THREADS, Measurement, run
from workload import MAX_TOKENS, Workload, read_jsonl

from stepeval_local import Case, read_cases, read_results
from stepeval_local.protocol.grammar import grammar_for

PEERS = Path(__file__).with_name("peers")


def ours(workload: Workload, cases: Path, *more: object) -> Measurement:
    told = [sys.executable, PEERS.with_name("answer_lengths.py")]
    options = [
        f"--{name.replace('_', '-')}={value}" for name, value in workload.judge_options.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "results.jsonl")
        command = [*(told if workload.checkpoint else [COMMAND]), "judge", cases, "-o", output]
        done = run(*command, *options, "--threads", THREADS, *more, allowed=(0, 3))
        results = read_results(output)
    failed = [r.error for r in results if r.error and r.error.kind in ("runtime", "too_long")]
    assert not failed, failed[0]
    tokens = sum(result.usage.completion_tokens for result in results)
    return Measurement("stepeval-local", len(results), done.seconds, done.peak_bytes, tokens)


def bindings(workload: Workload, cases: Path, from_start: bool = False) -> Measurement:
    job = {
        "model": str(workload.model.path),
        "threads": THREADS,
        "prefix": "" if from_start else prefix_text(workload),
        "requests": requests_for(workload, cases),
    }
    done = run(sys.executable, PEERS / "bindings.py", stdin=json.dumps(job))
    seconds, tokens = json.loads(done.output)
    seconds = done.seconds if from_start else seconds
    return Measurement("llama_cpp.Llama", len(read_jsonl(cases)), seconds, done.peak_bytes, tokens)


def card(workload: Workload, cases: Path, python: Path) -> Measurement:
    job = {
        "checkpoint": str(workload.checkpoint),
        "threads": THREADS,
        "prompt": workload.prompt.read_text(encoding="utf-8"),
        "cases": read_jsonl(cases),
    }
    os.environ["PYTHONPATH"] = str(PEERS.parents[1] / "tests" / "reference")
    done = run(python, PEERS / "model_card.py", stdin=json.dumps(job))
    seconds, tokens = json.loads(done.output)
    return Measurement(
        "transformers, bf16", len(read_jsonl(cases)), seconds, done.peak_bytes, tokens
    )


def requests_for(workload: Workload, cases: Path) -> list[dict[str, Any]]:
    """Return each case as the same text and grammar that our own engine gets."""
    prompt = workload.model.required_prompt
    return [
        {
            "prompt": workload.model.chat.render(prompt.fill(case)),
            "grammar": grammar_for(len(case.reference_steps), len(case.candidate_steps)),
            "max_tokens": case.metadata["answer_tokens"] if workload.checkpoint else MAX_TOKENS,
        }
        for case in read_cases(cases)
        if isinstance(case, Case)
    ]


def prefix_text(workload: Workload) -> str:
    prompt = workload.model.required_prompt
    return workload.model.chat.render(prompt.fill(Case("\0", [], []))).partition(" \0")[0]
