"""Prepares the model and prompt that every program in a benchmark gets."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click
import platformdirs
from random_model import write_checkpoint

from stepeval_local import convert
from stepeval_local._util.units import GIB
from stepeval_local.engine.memory import plan_memory
from stepeval_local.engine.planning import PROCESS_BYTES
from stepeval_local.model_format.model_file import ModelFile
from stepeval_local.model_format.shape import QWEN3_8B_Q4_K_M
from stepeval_local.models.locate import locate
from stepeval_local.models.source import Conversion
from stepeval_local.native.model import Model
from stepeval_local.protocol.prompt import Prompt, numbered

WORK = Path(
    os.environ.get("STEPEVAL_BENCHMARK_DIR") or platformdirs.user_cache_path("stepeval-bench")
)
EXAMPLES = Path(__file__).parents[1] / "examples" / "cases.jsonl"
MAX_TOKENS = 400
REAL_MODEL = "HuggingFaceTB/SmolLM3-3B"
# The KV cells that fit beside the full-size weights in a laptop's 8 GB.
CELLS = plan_memory(QWEN3_8B_Q4_K_M, 8 * 10**9, PROCESS_BYTES, 0).max_cells
_SUFFIX_TOKENS = 256
_REMINDER = "Remember that other wording and harmless extra steps are not failures. "


@dataclass(frozen=True)
class Workload:
    model: ModelFile  # With the benchmark's prompt.
    checkpoint: Path | None  # Set for a random model, whose answers end at a given length.
    prompt: Path

    @property
    def memory_gib(self) -> float:
        """The `--memory` that gives this model a KV cache of `CELLS` cells."""
        return plan_memory(self.model.shape, 2**40, PROCESS_BYTES, 0).host.of(CELLS + 1) / GIB

    @property
    def judge_options(self) -> dict[str, Any]:
        files = {"model": str(self.model.path), "prompt": str(self.prompt)}
        return files | {"max_tokens": MAX_TOKENS, "memory": self.memory_gib}


def workload_options(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--layers", default=4, help="Give the random model this many of Qwen3-8B's 36.")
    @click.option("--real", metavar="MODEL", help="Use this model instead of a random one.")
    @click.option("--prefix", default=2600, help="Begin every prompt with this many shared tokens.")
    @wraps(command)
    def with_workload(layers: int, real: str | None, prefix: int, **others: Any) -> None:
        checkpoint = None if real else WORK / f"random-qwen3-{layers}"
        source = real or _random_model(WORK / f"random-qwen3-{layers}", layers)
        # A calibrated file is no faster or slower, and takes long to make.
        model = locate(source, prompt="brief", conversion=Conversion(calibration=False))
        path = _write_prompt(model, prefix)
        model = replace(model, prompt=Prompt(path.read_text(encoding="utf-8")))
        command(Workload(model, checkpoint, path), **others)

    return with_workload


def test_data() -> Path:
    if not os.environ.get("STEPEVAL_TEST_DATA"):
        sys.exit("Set STEPEVAL_TEST_DATA to the folder with data/ and qwen3-tokenizer/.")
    return Path(os.environ["STEPEVAL_TEST_DATA"])


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def _random_model(checkpoint: Path, layers: int) -> Path:
    gguf = WORK / f"{checkpoint.name}-Q4_K_M.gguf"
    if not gguf.exists():
        write_checkpoint(checkpoint, layers, test_data() / "qwen3-tokenizer")
        convert(checkpoint, WORK, quant="q4_k_m", prompt="brief", calibration=False)
    return gguf


def _write_prompt(model: ModelFile, prefix_tokens: int) -> Path:
    """Write the brief prompt, padded with examples before the case and reminders after it."""
    head, goal, rest = model.required_prompt.text.partition("Goal: {goal}")
    case, steps, tail = rest.partition("{steps}\n\n")
    examples, number = read_jsonl(EXAMPLES), 0
    with closing(Model(model.path)) as vocabulary:
        while len(vocabulary.tokenize(head)) < prefix_tokens - 60:
            head += _worked_example(number + 1, examples[number % len(examples)])
            number += 1
        while len(vocabulary.tokenize(tail)) < _SUFFIX_TOKENS - 16:  # The chat template adds more.
            tail = _REMINDER + tail
    WORK.mkdir(parents=True, exist_ok=True)
    path = WORK / f"prompt-{model.path.stem}-{prefix_tokens}.md"
    path.write_text(head + goal + case + steps + tail, encoding="utf-8")
    return path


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
