"""Cases per hour and peak memory: us, then each peer, on the same model, cases and threads."""

from pathlib import Path

import click
import sides
from measure import print_ratios
from server import Flags, Server
from workload import random_workload, real_workload, write_cases

EXISTING = click.Path(exists=True, path_type=Path)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--layers", default=4, help="Of the random model. Qwen3-8B has 36.")
@click.option("--real", metavar="MODEL", help="Use this model's own answers instead.")
@click.option("--prefix", default=2600, help="Tokens that every prompt shares.")
@click.option("--cases", "count", default=96)
@click.option(
    "--few", default=8, help="Cases for Llama, and half those for a default server. 0 skips."
)
@click.option("--server", type=EXISTING, help="A llama-server from the bindings' own source.")
@click.option("--server-flags", type=(int, str), metavar="SLOTS FLAGS", help="Skip the search.")
@click.option("--reference-python", type=EXISTING, help="A Python that has transformers.")
def main(
    layers: int,
    real: str | None,
    prefix: int,
    count: int,
    few: int,
    server: Path | None,
    server_flags: tuple[int, str] | None,
    reference_python: Path | None,
) -> None:
    workload = real_workload(real, prefix) if real else random_workload(layers, prefix)
    cases, one_case = write_cases(count), write_cases(1)
    print(f"{workload.model.name}: {workload.cells:,} cells, --memory {workload.memory_gib:.2f}")
    peer = Server(server, workload, cases) if server else None
    best = Flags(*server_flags) if server_flags else peer.search() if peer else None

    # This saves the prefix, as a first run does. A lone case would save another kind of state.
    sides.ours(workload, write_cases(2), "--max-tokens", 1)
    results = [sides.ours(workload, cases)]
    if peer and best:
        results.append(peer.measure(best))
    if server and few:
        results.append(Server(server, workload, write_cases(2 * few)).measure(Flags()))
    if few:
        results.append(sides.bindings(workload, write_cases(few)))
    if reference_python:
        results.append(sides.card(workload, one_case, reference_python))
    print_ratios(results)


if __name__ == "__main__":
    main()
