"""Compare cases per hour and peak memory with other programs, on the same model and cases."""

from pathlib import Path

import click
import sides
from cases import write_cases
from measure import print_ratios
from server import Flags, Server
from workload import CELLS, Workload, workload_options

EXISTING = click.Path(exists=True, path_type=Path)


@click.command(help=__doc__, context_settings={"show_default": True})
@workload_options
@click.option("--cases", "count", default=96)
@click.option("--generators", default=1, help="Cases for each goal.")
@click.option("--server", type=EXISTING, help="A llama-server from the bindings' own source.")
@click.option(
    "--server-cases",
    type=int,
    help="Give the server only this many cases, of the same mean length. [default: --cases]",
)
@click.option(
    "--server-flags",
    type=(int, str),
    metavar="SLOTS FLAGS",
    help="Use these instead of searching for the best.",
)
@click.option(
    "--few",
    default=4,
    help="Give Llama this many cases, and the default server twice as many. 0 skips both.",
)
@click.option("--reference-python", type=EXISTING, help="A Python that has transformers.")
def main(
    workload: Workload,
    count: int,
    generators: int,
    server: Path | None,
    server_cases: int | None,
    server_flags: tuple[int, str] | None,
    few: int,
    reference_python: Path | None,
) -> None:
    print(f"{workload.model.name}: {CELLS:,} cells, --memory {workload.memory_gib:.2f}")
    peer = server and Server(
        server, workload, write_cases(server_cases or count, generators), generators
    )
    best = Flags(*server_flags) if server_flags else None
    if peer and not best:
        best = peer.search()

    # This saves the prefix, as a first run does.
    sides.ours(workload, write_cases(1), "--max-tokens", 1)
    results = [sides.ours(workload, write_cases(count, generators))]
    if peer and best:
        results.append(peer.measure(best))
    if server and few:
        results.append(Server(server, workload, write_cases(2 * few)).measure(Flags()))
    if few:
        results.append(sides.bindings(workload, write_cases(few)))
    if reference_python:
        results.append(sides.card(workload, write_cases(1), reference_python))
    print_ratios(results)


if __name__ == "__main__":
    main()
