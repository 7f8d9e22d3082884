"""The model, prompts and cases that every side of a benchmark gets."""

import json
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import platformdirs
from random_model import FULL_LAYERS, write_checkpoint

from stepeval_local import convert
from stepeval_local._util.units import GIB, MIB
from stepeval_local.engine.memory import plan_memory
from stepeval_local.model_format.model_file import ModelFile
from stepeval_local.model_format.shape import SizedShape
from stepeval_local.models.locate import locate
from stepeval_local.native.model import Model
from stepeval_local.protocol.prompt import numbered

WORK = Path(
    os.environ.get("STEPEVAL_BENCHMARK_DIR") or platformdirs.user_cache_path("stepeval-bench")
)
EXAMPLES = Path(__file__).parents[1] / "examples" / "cases.jsonl"
ANSWER_TOKENS = 200
LAPTOP_BYTES = 8 * 10**9
_PROCESS_BYTES = 192 * MIB


@dataclass(frozen=True)
class Workload:
    model: ModelFile
    checkpoint: Path | None
    prompt: Path
    cells: int  # The KV cells that fit in a laptop beside the full-size weights.
    memory_gib: float  # What gives this model that many.


def test_data() -> Path:
    if not os.environ.get("STEPEVAL_TEST_DATA"):
        sys.exit("Set STEPEVAL_TEST_DATA to the folder with data/ and qwen3-tokenizer/.")
    return Path(os.environ["STEPEVAL_TEST_DATA"])


def random_workload(layers: int, prefix_tokens: int, laptop_bytes: int = LAPTOP_BYTES) -> Workload:
    checkpoint = WORK / f"random-qwen3-{layers}"
    if not (checkpoint / "config.json").exists():
        write_checkpoint(checkpoint, layers, test_data() / "qwen3-tokenizer")
    gguf = WORK / f"{checkpoint.name}-Q4_K_M.gguf"
    if not gguf.exists():
        convert(checkpoint, WORK, quant=["q4_k_m"], prompt="generic")
    model = locate(gguf)
    shape = model.shape
    # Q4_K_M gives half of a model's layers more bits, so the mean layer is what scales.
    tables = shape.vocabulary * shape.width * (144 + 210) // 256
    full_weights = tables + (shape.weight_bytes - tables) * FULL_LAYERS // layers
    full = replace(shape, layers=FULL_LAYERS, weight_bytes=full_weights)
    cells = plan_memory(full, laptop_bytes, _PROCESS_BYTES, "cpu").max_cells
    prompt = write_prompt(model, prefix_tokens)
    return Workload(model, checkpoint, prompt, cells, _memory_for(shape, cells) / GIB)


def real_workload(name: str, prefix_tokens: int) -> Workload:
    cells = 16_128  # What the random model gets.
    model = locate(name, prompt="generic")
    prompt = write_prompt(model, prefix_tokens)
    return Workload(model, None, prompt, cells, _memory_for(model.shape, cells) / GIB)


def write_prompt(model: ModelFile, prefix_tokens: int) -> Path:
    """The generic prompt, with worked examples added until its prefix is about this long."""
    head, goal, tail = model.required_prompt.text.partition("Goal: {goal}")
    examples = read_jsonl(EXAMPLES)
    vocabulary = Model(model.path)
    number = 0
    while len(vocabulary.tokenize(head)) < prefix_tokens - 60:
        head += _worked_example(number + 1, examples[number % len(examples)])
        number += 1
    vocabulary.close()
    WORK.mkdir(parents=True, exist_ok=True)
    path = WORK / f"prompt-{model.path.stem}-{prefix_tokens}.md"
    path.write_text(head + goal + tail, encoding="utf-8")
    return path


def write_cases(count: int) -> Path:
    """Whole goals, evenly spaced through the public cases, until there are `count` cases."""
    cases = read_jsonl(test_data() / "data" / "cases.jsonl")
    goals: dict[str, list[dict[str, Any]]] = {}
    for case in cases:
        goals.setdefault(json.dumps([case["goal"], case["reference_steps"]]), []).append(case)
    groups = list(goals.values())
    spread = sorted(range(len(groups)), key=lambda index: (index * 0.618034 + 0.5) % 1)
    chosen = [case for index in spread for case in groups[index]][:count]
    path = WORK / f"cases-{count}.jsonl"
    path.write_text("".join(f"{json.dumps(case)}\n" for case in chosen), encoding="utf-8")
    return path


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def _worked_example(number: int, case: dict[str, Any]) -> str:
    failure = {"failure": "An essential step is lost.", "L1_steps": [3], "L2_steps": []}
    works = case["id"].endswith("good")
    answer = {
        "reasoning": "L2 keeps every essential action." if works else "L2 cannot reach the goal.",
        "critical_failures": [] if works else [failure],
    }
    text = (
        f"Example {number}: {case['goal']}\nL1:\n{numbered(case['reference_steps'])}\n"
        f"L2:\n{numbered(case['candidate_steps'])}\n{json.dumps(answer)}\n\n"
    )
    return text.replace("{", "{{").replace("}", "}}")


def _memory_for(shape: SizedShape, cells: int) -> int:
    budget = shape.weight_bytes + GIB
    budget += cells * shape.layers * shape.cell_bytes_per_layer
    while plan_memory(shape, budget - MIB, _PROCESS_BYTES, "cpu").max_cells >= cells:
        budget -= MIB
    return budget + MIB
