"""Measure how far each quantization moves a real model's next-token distributions from BF16's.

BF16's own answers to public cases are fed to every file, so one changed token does not change all
that follows. Calibration has seen none of those cases.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click
import numpy as np
from cases import edited_cases
from measure import THREADS, print_table, run
from scipy.special import log_softmax
from workload import REAL_MODEL

from stepeval_local import Judge
from stepeval_local.calibration.grid import Floats
from stepeval_local.calibration.text import CalibrationText, Exchange, answered_text
from stepeval_local.model_format.model_file import ModelFile, read_model_file
from stepeval_local.models.locate import locate
from stepeval_local.models.source import Conversion
from stepeval_local.native.context import Capacity, Context, Span
from stepeval_local.native.model import Model
from stepeval_local.protocol.encoding import Encoder
from stepeval_local.runtime.fit import Resources

_LONGEST_ANSWER = 200
_CAPACITY = Capacity(4096, 1, 4096)


def held_out_text(file: ModelFile, count: int) -> CalibrationText:
    """Answer one case for each of `count` goals, cycling through the kinds of edit."""
    cases = [goal[number % len(goal)] for number, goal in enumerate(edited_cases()[:count])]
    with Judge(file.path, prompt=file.prompt, max_tokens=_LONGEST_ANSWER) as judge:
        traces = [future.result() for future in [*map(judge.trace, cases)]]
    with closing(Model(file.path)) as model:
        prefix = Encoder(file.required_prompt, file.chat, file.token_rules, model.tokenize).prefix()
    return CalibrationText(
        prefix, [Exchange(prompt[len(prefix) :], list(done.tokens)) for prompt, done in traces]
    )


def log_probabilities(file: ModelFile, text: CalibrationText) -> Iterator[Floats]:
    """Yield the log-probabilities at each answer's tokens, using the engine's own attention."""
    shared = len(text.prefix)
    with (
        closing(Model(file.path)) as model,
        closing(Context(model, _CAPACITY, THREADS, file.shape, outputs=_LONGEST_ANSWER)) as context,
    ):
        context.kv.open(0, 0)
        context.kv.reserve(0, shared)
        context.run([Span(0, 0, text.prefix, 0)])
        for each in text.exchanges:
            tokens = each.prompt + each.answer[:-1]
            context.kv.open(1, shared)
            context.kv.reserve(1, len(tokens))
            yield log_softmax(context.run([Span(1, shared, tokens, len(each.answer))]), axis=1)
            context.kv.release(1)


def distance(base: list[Floats], file: ModelFile, text: CalibrationText) -> list[str]:
    """Return the mean KL divergence, its standard error by answer, and the top-1 agreement."""
    sums, same = [], 0
    for p, q in zip(base, log_probabilities(file, text), strict=True):
        sums.append(float((np.exp(p) * (p - q)).sum()))
        same += int((p.argmax(1) == q.argmax(1)).sum())
    lengths = np.array([*map(len, base)])
    mean = sum(sums) / lengths.sum()
    error = np.linalg.norm(sums - mean * lengths) / lengths.sum()
    return [f"{mean:.4f}", f"{error:.4f}", f"{same / lengths.sum():.1%}"]


def upstream_files(
    tools: Path, bf16: ModelFile, plain: ModelFile, folder: Path
) -> Iterator[tuple[str, ModelFile]]:
    """Yield llama.cpp's Q4_K_M, with an importance matrix from our calibration text, and Q6_K."""
    tokens = answered_text(plain, Resources(), {}, lambda: None).tokens.tolist()
    text, matrix, made = folder / "text", folder / "imatrix.gguf", folder / "made.gguf"
    markers = {token: name.encode() for name, token in plain.token_rules.added_tokens.items()}
    with closing(Model(plain.path)) as model:
        text.write_bytes(b"".join(markers.get(token) or model.piece(token) for token in tokens))
    chunk = len(tokens) // 4 // 256 * 256  # It drops what is left over after its last chunk.
    options = "--parse-special", "--no-ppl", "-c", chunk, "-t", THREADS
    run(tools / "llama-imatrix", "-m", bf16.path, "-f", text, "-o", matrix, *options)
    run(tools / "llama-quantize", "--imatrix", matrix, bf16.path, made, "Q4_K_M")
    yield "Q4_K_M from `llama-imatrix` and `llama-quantize`", read_model_file(made)
    run(tools / "llama-quantize", bf16.path, made, "Q6_K")
    yield "Q6_K from `llama-quantize`", read_model_file(made)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default=REAL_MODEL)
@click.option("--cases", "count", default=28)
@click.option(
    "--tools",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of llama-imatrix and llama-quantize.",
)
def main(model: str, count: int, tools: Path | None) -> None:
    bf16 = locate(model, "bf16", "generic")
    plain = locate(model, "q4_k_m", "generic", Conversion(calibration=False))
    ours = [locate(model, "q8_0", "generic"), locate(model, "q4_k_m", "generic"), plain]
    text = held_out_text(bf16, count)
    base = list(log_probabilities(bf16, text))
    table = [["File", "KL divergence", "Standard error", "Same top choice"]]
    table += [[file.kind, *distance(base, file, text)] for file in ours]
    with tempfile.TemporaryDirectory() as folder:
        for name, file in upstream_files(tools, bf16, plain, Path(folder)) if tools else ():
            table.append([name, *distance(base, file, text)])
    print_table(table)
    print(f"\n{sum(map(len, base)):,} tokens of answers to {len(base)} cases.")


if __name__ == "__main__":
    main()
