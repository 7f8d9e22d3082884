"""On a real cluster of two nodes, on loopback."""

import os
import sys
from pathlib import Path

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Makes Ray keep to 127.0.0.1, on Linux too.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import psutil
import pytest
from ray.cluster_utils import Cluster
from support import (
    ROOT,
    ROWS,
    TINY,
    assert_known_answers,
    read_jsonl,
    records_of,
    run,
    start,
    wait_until,
    write_jsonl,
)

from stepeval_local._util.units import GIB
from stepeval_local.judge.options import JudgeOptions
from stepeval_local.records.result import JudgeInfo
from stepeval_local.runs.ray import JudgeActor, Share, plan_share

pytestmark = pytest.mark.usefixtures("tiny")
OUT = Path("out.jsonl")


@pytest.fixture
def address():
    node = {"num_cpus": 1, "memory": GIB, "object_store_memory": 200 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    yield cluster.address
    cluster.shutdown()


def actors():
    titles = ((p, " ".join(p.info["cmdline"] or [])) for p in psutil.process_iter(["cmdline"]))
    return [
        process for process, title in titles if title.startswith("ray::") and "JudgeActor" in title
    ]


def test_records_equal_a_local_runs_and_either_resumes_the_other(address):
    cases = write_jsonl("cases.jsonl", [*ROWS, {"id": "bad"}, ROWS[0] | {"topic": "a twin"}])
    local = records_of("judge", cases, "--device", "cpu", status=3)
    run("judge", cases, "-o", OUT, "--sample", 1, "--device", "cpu", status=0)
    done = run("judge", cases, "-o", OUT, "--ray", address, status=3)
    assert "2 actors, each with 1 CPU and 0.9 GiB" in done.stderr
    assert "Resuming" in done.stderr
    on_ray = read_jsonl(OUT)
    for record in on_ray + local:
        del record["run"]["started"]
    assert on_ray == local
    assert (
        "does not fit" in run("judge", cases, "--ray", address, "--memory", 0.01, status=1).stderr
    )


def test_nodes_take_the_calibrated_file_and_never_make_their_own(address):
    records = records_of(
        "judge", write_jsonl("cases.jsonl", ROWS), "--model", TINY, "--ray", address
    )
    assert_known_answers(records)
    assert all(record["judge"]["calibrated"] for record in records)
    expected = JudgeInfo(**records[0]["judge"])
    lacking = JudgeActor(JudgeOptions("elsewhere/model.gguf"), 1, expected)
    assert "copy that one file" in lacking(None)["reply"][0]


def test_killing_an_actor_loses_nothing(address):
    rows = [ROWS[n % 30] | {"id": n, "goal": f"Brew tea {n}"} for n in range(900)] + ROWS
    arguments = ["judge", write_jsonl("cases.jsonl", rows), "-o", OUT, "--max-tokens", 150]
    with Path("log").open("w") as log, start(*arguments, "--ray", address, stdout=log) as process:
        wait_until(lambda: len(actors()) == 2 and OUT.exists() and OUT.stat().st_size, 120)
        actors()[0].kill()
        assert OUT.read_bytes().count(b"\n") < 800
        notices = process.communicate(timeout=150)[1]
    assert process.returncode in (0, 3), notices
    records = read_jsonl(OUT)
    assert [record["id"] for record in records] == [row["id"] for row in rows]
    assert "runtime" not in {record["error"]["kind"] for record in records if record["error"]}
    assert_known_answers(records[900:])


def test_the_example(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    run("--max-tokens", 5, command=ROOT / "examples" / "ray.sh", status=3)
    assert [record["error"]["kind"] for record in read_jsonl("results.jsonl")] == ["truncated"] * 4


def test_each_gpu_gets_an_actor_and_its_part_of_the_node():
    nodes = [
        {"CPU": 16, "GPU": 4, "memory": 40 * GIB},
        {"CPU": 8, "memory": 20 * GIB},
        {"memory": GIB},
    ]
    assert plan_share(nodes, "auto", None, None) == Share(4, 4, 1, 9 * GIB)
    assert plan_share(nodes, "cpu", None, None) == Share(3, 8, 0, 18 * GIB)
    assert plan_share(nodes, "cpu", 2, 10) == Share(6, 2, 0, 10 * GIB)
