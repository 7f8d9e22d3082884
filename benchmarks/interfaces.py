"""Time the command line, Python, Inspect and Ray on the same cases, with start-up apart."""

import os
import time
from collections.abc import Callable

import click
from cases import write_cases
from measure import print_table
from sides import ours
from workload import Workload, workload_options

from stepeval_local import Judge, read_cases
from stepeval_local.protocol.prompt import numbered


def with_python(workload: Workload, count: int) -> None:
    with Judge(**workload.judge_options) as judge:
        # An iterator, since a list takes the same path as the command line.
        assert len(list(judge.evaluate_many(iter(read_cases(write_cases(count)))))) == count


def with_inspect(workload: Workload, count: int) -> None:
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.solver import Generate, Solver, TaskState, solver

    from stepeval_local.integrations.inspect import _shared_judge, stepeval

    @solver
    def recorded_plan() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            state.output = ModelOutput.from_content("recorded", state.metadata["plan"])
            return state

        return solve

    samples = [
        Sample(
            c.goal or "",
            target=[*(c.reference_steps or [])],
            metadata={"plan": numbered(c.candidate_steps or [])},
        )
        for c in read_cases(write_cases(count))
    ]
    task = Task(samples, solver=recorded_plan(), scorer=stepeval(**workload.judge_options))
    logs = str(workload.prompt.with_name("inspect-logs"))
    [log] = eval(task, "mockllm/model", max_samples=128, display="none", log_dir=logs)
    assert log.status == "success"
    _shared_judge.cache_clear()


@click.command(help=__doc__, context_settings={"show_default": True})
@workload_options
@click.option("--cases", "count", default=64)
def main(workload: Workload, count: int) -> None:
    if workload.checkpoint:
        raise click.UsageError(
            "Pass --real MODEL. A random model's answers end only on the command line."
        )
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Keeps Ray on loopback.
    interfaces: dict[str, Callable[[Workload, int], object]] = {
        "Command line": lambda work, cases: ours(work, write_cases(cases)),
        "Python": with_python,
        "Inspect": with_inspect,
        "Ray, one actor": lambda work, cases: ours(work, write_cases(cases), "--ray", "local"),
    }

    def seconds(interface: Callable[[Workload, int], object], cases: int) -> float:
        start = time.perf_counter()
        interface(workload, cases)
        return time.perf_counter() - start

    with_inspect(workload, 1)  # Imports Inspect, and saves the prefix.
    # A one-case run measures the start-up, since that case is the same work for every interface.
    times = {name: (seconds(each, 1), seconds(each, count)) for name, each in interfaces.items()}
    quickest = min(one for one, _ in times.values())
    net = {name: (whole - (one - quickest)) / count for name, (one, whole) in times.items()}
    rows = [
        [
            name,
            f"{times[name][0] - quickest:.1f}",
            f"{each:.2f}",
            f"{net['Command line'] / each:.0%}",
        ]
        for name, each in net.items()
    ]
    print_table([["Interface", "Extra start-up, s", "s/case", "Throughput"], *rows])


if __name__ == "__main__":
    main()
