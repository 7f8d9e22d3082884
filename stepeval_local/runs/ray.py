"""The same job on Ray Data, with one Judge in each actor."""

import json
import logging
import os
import pickle
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import ray
import ray.data

from stepeval_local._util.defaults import default_model
from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.terminal import log
from stepeval_local._util.units import GIB, MIB, counted
from stepeval_local.engine.machine import default_threads
from stepeval_local.engine.request import Activity
from stepeval_local.judge.judge import Gate, Judge
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.models.locate import locate
from stepeval_local.models.source import Conversion
from stepeval_local.protocol.case import AnyCase, by_goal
from stepeval_local.records.result import COPY_ONE_FILE, JudgeInfo, Result
from stepeval_local.runtime.fit import Resources

# Small tasks bring records home early. Many at once keep an actor's batches full.
_CASES_A_TASK = 4
_TASKS_AN_ACTOR = 32
_MEMORY_FOR_ACTORS = 0.9


@dataclass(frozen=True)
class Share:
    """How many actors the cluster holds, and what each gets."""

    actors: int
    cpus: int
    gpus: int
    memory: int


class RayJudge:
    """Each node finds or fetches the model by the same name or path.

    A calibrated file cannot be made twice, so every node must see this machine's, at its path.
    """

    def __init__(self, address: str, options: JudgeOptions) -> None:
        model = os.fspath(options.model or default_model())
        # On a cluster, the machine options are meant for the nodes.
        here = Resources(options.device, options.threads, options.memory)
        conversion = Conversion(options.calibration, here if address == "local" else Resources())
        file = locate(model, options.quant, options.prompt, conversion)
        model = os.fspath(file.path) if file.calibrated else model
        _connect(address)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if address == "local":  # One actor, which takes what a judge without Ray would.
            gpus = int(options.device in ("auto", "cuda") and "GPU" in nodes[0])
            self._share = share = Share(1, int(nodes[0]["CPU"]), gpus, 0)
        else:
            self._share = share = plan_share(nodes, options.device, options.threads, options.memory)
        device = "cpu" if options.device == "auto" and not share.gpus else options.device
        self.info = file.judge_info(options.max_tokens, device)
        self._options = replace(
            options,
            model=str(Path(model).resolve()) if Path(model).exists() else model,
            calibration=file.calibrated,
            prompt=file.prompt,
            device=device,
            memory=share.memory / GIB or options.memory,
        )
        memory = f" and {share.memory / GIB:.1f} GiB" if share.memory else ""
        log.info(
            "Ray: %s, each with %s%s.",
            counted(share.actors, "actor"),
            counted(share.cpus, "CPU"),
            memory,
        )

    def activity(self) -> Activity:
        return Activity(prefix_done=1, under_way=0, text=b"")

    def evaluate_unordered(
        self, cases: Sequence[AnyCase], gate: Gate | None = None
    ) -> Generator[tuple[int, Result], None, None]:
        assert gate is None, "every task is handed out at the start"
        # Ids and metadata stay here: the run puts them back into each record.
        ordered = [
            (i, replace(case, id=None, metadata={}, origin=None)) for i, case in by_goal(cases)
        ]
        starts = range(0, len(ordered), _CASES_A_TASK)
        tasks = [{"cases": pickle.dumps(ordered[at : at + _CASES_A_TASK])} for at in starts]
        pool = ray.data.ActorPoolStrategy(
            size=min(self._share.actors, len(tasks)),
            max_concurrent_calls_per_actor=_TASKS_AN_ACTOR,
            max_tasks_in_flight_per_actor=_TASKS_AN_ACTOR,
            enable_true_multi_threading=True,
        )
        judged = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map_batches(
            JudgeActor,
            batch_size=None,
            batch_format="pyarrow",
            compute=pool,
            fn_constructor_args=(self._options, self._share.cpus, self.info),
            num_cpus=self._share.cpus,
            num_gpus=self._share.gpus,
            memory=self._share.memory or None,
            max_task_retries=5,
        )
        try:
            for batch in judged.iter_batches(batch_size=None, prefetch_batches=0):
                for reply in map(json.loads, batch["reply"]):
                    if "refusal" in reply:
                        raise StepEvalError(f"On a Ray node: {reply['refusal']}")
                    yield reply["index"], Result.from_dict(reply["record"])
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise StepEvalError(f"The Ray job failed: {cause} The same command resumes.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        ray.shutdown()


class JudgeActor:
    def __init__(self, options: JudgeOptions, cpus: int, expected: JudgeInfo) -> None:
        self._refusal = None
        threads = options.threads or min(cpus, default_threads())  # Ray counts logical cores.
        try:
            if expected.calibrated and not Path(options.model or "").exists():
                raise StepEvalError(f"there is no {options.model}. {COPY_ONE_FILE}")
            self._judge = Judge(**vars(replace(options, threads=threads)))
            if self._judge.info.identity != expected.identity:
                raise StepEvalError(f"the model there is {self._judge.info}, not {expected}.")
        except StepEvalError as error:
            self._refusal = str(error)  # Raised here, it would reach the user as a traceback.

    def __call__(self, batch: Any) -> dict[str, list[str]]:
        if self._refusal:
            return {"reply": [json.dumps({"refusal": self._refusal})]}
        cases = [pair for task in batch["cases"].to_pylist() for pair in pickle.loads(task)]
        results = self._judge.evaluate_many([case for _, case in cases])
        pairs = zip(cases, results, strict=True)
        return {"reply": [json.dumps({"index": i, "record": r.to_dict()}) for (i, _), r in pairs]}


def plan_share(
    nodes: Sequence[dict[str, float]], device: str, threads: int | None, memory_gib: float | None
) -> Share:
    """An actor for each GPU, or with none, as many as are each the size of the smallest node."""
    nodes = [node for node in nodes if node.get("CPU", 0) >= (threads or 1)]
    gpus = int(device == "cuda" or (device == "auto" and any(n.get("GPU") for n in nodes)))
    nodes = [node for node in nodes if node.get("GPU", 0) >= gpus]
    if memory_gib:
        nodes = [node for node in nodes if node["memory"] >= memory_gib * GIB]
    if not nodes:
        raise StepEvalError("No node of the Ray cluster has the CPUs, GPU and memory for a judge.")
    cpus = threads or max(
        1, min(int(node["CPU"] // (node["GPU"] if gpus else 1)) for node in nodes)
    )
    counts = [int(min(node["CPU"] // cpus, node["GPU"] if gpus else node["CPU"])) for node in nodes]
    rooms = [node["memory"] for node in nodes]
    fair = min(room * _MEMORY_FOR_ACTORS / count for room, count in zip(rooms, counts, strict=True))
    memory = int(memory_gib * GIB if memory_gib else fair)
    actors = sum(min(count, int(room // memory)) for room, count in zip(rooms, counts, strict=True))
    return Share(actors, cpus, gpus, memory)


def _connect(address: str) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Only text passes through the object store, which would otherwise take 30% of the memory.
    local: dict[str, Any] = {"object_store_memory": 256 * MIB} if address == "local" else {}
    try:
        ray.init(
            address,
            **local,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise StepEvalError(f"Cannot join the Ray cluster at {address}: {error}") from error
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    settings = ray.data.DataContext.get_current()
    settings.enable_progress_bars = False
    settings.print_on_execution_start = False
