"""Time our uncalibrated Q4_K_M conversion against llama.cpp's converter and quantizer."""

import tempfile
from pathlib import Path

import click
from measure import COMMAND, print_table, run

from stepeval_local._util.units import GIB

EXISTING = click.Path(exists=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("checkpoint", type=EXISTING)
@click.option("--upstream", type=EXISTING, required=True, help="llama.cpp's convert_hf_to_gguf.py.")
@click.option("--quantize", type=EXISTING, required=True, help="llama.cpp's llama-quantize.")
@click.option("--reference-python", type=EXISTING, required=True, help="A Python that has torch.")
def main(checkpoint: Path, upstream: Path, quantize: Path, reference_python: Path) -> None:
    for shard in checkpoint.glob("*.safetensors"):
        run("cksum", shard)  # Both sides find the weights in the page cache.
    table: list[list[object]] = [["Side", "Seconds", "GiB written", "Peak GiB"]]
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        options = ["--quant", "q4_k_m", "--prompt", "generic", "--no-calibration", "-o", ours]
        full, small = Path(theirs, "bf16.gguf"), Path(theirs, "q4.gguf")
        steps = {
            ours: [run(COMMAND, "convert", checkpoint, *options)],
            theirs: [
                run(reference_python, upstream, checkpoint, "--outtype", "bf16", "--outfile", full),
                run(quantize, full, small, "Q4_K_M"),
            ],
        }
        for side, (folder, done) in zip(("stepeval-local", "upstream"), steps.items(), strict=True):
            written = sum(path.stat().st_size for path in Path(folder).iterdir())
            seconds = sum(each.seconds for each in done)
            peak = max(each.peak_bytes for each in done)
            table.append([side, f"{seconds:.1f}", f"{written / GIB:.2f}", f"{peak / GIB:.2f}"])
    print_table(table)


if __name__ == "__main__":
    main()
