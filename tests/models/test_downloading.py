"""Getting a model from the hub, and making no connection afterwards."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from mock_hub import COMMIT, WITHOUT_SOCKETS
from support import (
    KNOWN,
    ROWS,
    TINY,
    assert_known_answers,
    records_of,
    run,
    start,
    write_jsonl,
)


def test_the_first_run_downloads_and_later_ones_make_no_connection(hub):
    first = run("judge", "cases.jsonl")
    assert first.stderr.index("Downloading rahmanidashti/StepEval") < first.stderr.index("To free")
    assert "rahmanidashti/StepEval@c0ffee0 Q4_K_M" in first.stdout
    assert not [
        path
        for _, path, _ in hub.requests
        if path.endswith(("/optimizer.pt", "/other.safetensors"))
    ]
    assert not [agent for _, _, agent in hub.requests if "agent/" in agent or "torch" in agent]

    offline = {"command": sys.executable}
    other_quant = records_of(
        "-c", WITHOUT_SOCKETS, "judge", "cases.jsonl", "--quant", "q8_0", **offline
    )
    assert other_quant[0]["judge"]["quant"] == "Q8_0"
    shutil.rmtree("hf")
    records = records_of("-c", WITHOUT_SOCKETS, "judge", "cases.jsonl", **offline)
    assert_known_answers(records, KNOWN[:2])
    assert records[0]["judge"]["revision"] == COMMIT
    run("-c", WITHOUT_SOCKETS, "judge", "cases.jsonl", "--model", "not/here", status=99, **offline)


def test_a_local_model_makes_no_connection_with_no_variable_set(tmp_path):
    cases = write_jsonl("cases.jsonl", ROWS[:1])
    bare = {"command": sys.executable, "env": {"HOME": str(tmp_path)}}
    assert_known_answers(
        records_of("-c", WITHOUT_SOCKETS, "judge", cases, "--model", TINY, **bare), KNOWN[:1]
    )


@pytest.mark.parametrize("refuses", ["status", "file_status"])
def test_a_refusal_gives_the_true_cause_and_the_ways_out(hub, refuses):
    setattr(hub, refuses, 403)
    message = run("judge", "cases.jsonl", status=1).stderr
    for part in ("HTTP 403", "hf auth login", "--model FOLDER", "--prompt brief"):
        assert part in message


def test_no_network_says_so(hub):
    hub.shutdown()
    hub.server_close()
    assert "cannot be reached" in run("judge", "cases.jsonl", status=1).stderr


def test_a_model_with_no_prompt_is_refused_before_its_weights_are_fetched(hub):
    del hub.files["prompt.md"]
    assert "--prompt generic" in run("judge", "cases.jsonl", status=2).stderr
    assert not [p for method, p, _ in hub.requests if method == "GET" and p.endswith("tensors")]


def test_a_download_that_is_cut_short_is_never_used_and_the_next_run_recovers(hub, home):
    hub.cuts = True
    assert "Cannot get" in run("judge", "cases.jsonl", status=1).stderr
    assert not list(home.rglob("*.gguf"))
    hub.cuts = False
    stranded = next(Path("hf").glob("hub/models--*/blobs")) / "abc.123.incomplete"
    stranded.write_text("what a killed download left")
    assert_known_answers(records_of("judge", "cases.jsonl"), KNOWN[:2])
    assert not stranded.exists()


def test_two_first_runs_at_once_convert_once(hub):
    runs = [start("judge", "cases.jsonl", "--json", "--threads", 1) for _ in range(2)]
    outputs = [process.communicate() for process in runs]
    for output, _ in outputs:
        assert_known_answers(map(json.loads, output.splitlines()), KNOWN[:2])
    assert sum(b"Downloading rahmanidashti" in notices for _, notices in outputs) == 1


def test_a_model_that_cannot_fit_is_refused_once_and_before_its_weights_are_fetched(hub):
    done = run("judge", "cases.jsonl", "--memory", 0.1, status=1)
    assert done.stderr.count("does not fit in 0.10 GiB") == 1
    assert not [p for method, p, _ in hub.requests if method == "GET" and p.endswith("tensors")]


def test_a_plain_file_is_calibrated_only_while_its_checkpoint_is_on_disk(hub):
    run("convert", "--quant", "q4_k_m", "--no-calibration")
    Path("hf").rename("elsewhere")
    done = run("-c", WITHOUT_SOCKETS, "judge", "cases.jsonl", command=sys.executable)
    assert "Q4_K_M, not calibrated (" in done.stdout
    assert "run `stepeval-local convert" in done.stderr
    Path("elsewhere").rename("hf")
    done = run("-c", WITHOUT_SOCKETS, "judge", "cases.jsonl", command=sys.executable)
    assert "Q4_K_M, calibrated (" in done.stdout
