"""Finding, caching and downloading a model."""

import hashlib
import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gguf
import pytest
from checkpoints import copy_tiny
from support import (
    CASES,
    KNOWN,
    ROWS,
    TINY,
    assert_known_answers,
    records_of,
    run,
    start,
    write_jsonl,
)

from stepeval_local import Judge, StepEvalError, convert
from stepeval_local.models.locate import locate

COMMIT = "c0ffee" + "0" * 34
WITHOUT_SOCKETS = """
import os, sys
EVENTS = "socket.connect", "socket.getaddrinfo"
sys.addaudithook(lambda event, _: event in EVENTS and os._exit(99))
from stepeval_local.cli import main
main()
"""


class MockHub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append((self.command, path, self.headers["User-Agent"]))
        name, status = path.rpartition("/")[2], hub.status
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": n, "size": len(c), "oid": sha(c)}
                for n, c in hub.files.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "rahmanidashti/StepEval", "sha": COMMIT}).encode()
        else:
            body, status = hub.files[name], hub.file_status or status
        self.send_response(status)
        for header in [
            ("Content-Length", len(body)),
            ("ETag", sha(body)),
            ("X-Repo-Commit", COMMIT),
        ]:
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:1000] if hub.cuts and name.endswith("tensors") else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def sha(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockHub)
    server.files = {path.name: path.read_bytes() for path in TINY.iterdir()}
    server.files |= {"optimizer.pt": b"not needed", "other.safetensors": b"not needed"}
    server.requests, server.status, server.file_status, server.cuts = [], 200, None, False
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    write_jsonl("cases.jsonl", ROWS[:2])
    yield server
    server.shutdown()
    server.server_close()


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


def test_a_changed_folder_is_converted_again(home):
    folder = copy_tiny()
    first = locate(folder, "q8_0")
    assert locate(folder, "q8_0").path.stat().st_mtime_ns == first.path.stat().st_mtime_ns
    (folder / "prompt.md").write_text("New. {goal} {reference_steps} {steps}")
    assert locate(folder, "q8_0").prompt.text.startswith("New.")
    assert len(list(home.rglob("*.gguf"))) == 1


def test_a_conversion_with_another_prompt_never_stands_in():
    run("convert", TINY, "--prompt", "generic", "--no-calibration")
    assert locate(TINY, "q8_0").prompt.text == (TINY / "prompt.md").read_text()


def test_a_given_prompt_gets_past_a_bad_one_and_needs_no_second_conversion(home):
    (copy_tiny() / "prompt.md").write_text("{unknown}")
    assert (
        locate("checkpoint", prompt=TINY / "prompt.md").path
        == locate("checkpoint", prompt="generic").path
    )


def test_the_quantization_is_the_one_asked_for(ggufs):
    folder = ggufs["bf16"].parent
    assert [locate(folder, quant).quant for quant in (None, "q8_0")] == ["Q4_K_M", "Q8_0"]
    assert locate(ggufs["bf16"]).quant == "BF16"
    with pytest.raises(StepEvalError, match="has no Q8_0 model"):
        locate(ggufs["bf16"], "q8_0")


def test_a_cache_that_cannot_be_written_matters_only_for_converting(tiny, home):
    home.write_text("a file where the folder should be")
    with Judge() as judge:
        assert_known_answers([judge.evaluate(CASES[0])], KNOWN[:1])
    assert "Set STEPEVAL_HOME" in run("convert", TINY, status=1).stderr


def of_another_kind(_):
    writer = gguf.GGUFWriter("other.gguf", "bert")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return Path("other.gguf").read_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "not a GGUF file"),
        (lambda content: content[:3000], "not a GGUF file"),
        (lambda content: content[:-1000], "cut short"),
        (lambda content: content.replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"), "header has changed"),
        (of_another_kind, "bert model"),
    ],
)
def test_a_bad_gguf_gets_one_clear_message(tiny, damage, cause):
    Path("bad.gguf").write_bytes(damage(tiny.read_bytes()))
    assert (
        cause
        in run("judge", write_jsonl("cases.jsonl", ROWS), "--model", "bad.gguf", status=1).stderr
    )


def test_a_gguf_from_another_converter_judges_with_a_given_prompt(tiny):
    Path("plain.gguf").write_bytes(tiny.read_bytes().replace(b"stepeval.", b"whatever."))
    with pytest.raises(StepEvalError, match="no evaluation prompt"):
        Judge("plain.gguf")
    with Judge("plain.gguf", prompt=TINY / "prompt.md") as judge:
        assert_known_answers(judge.evaluate_many(CASES))


def test_a_model_that_cannot_fit_is_refused_once_and_before_its_weights_are_fetched(hub):
    done = run("judge", "cases.jsonl", "--memory", 0.1, status=1)
    assert done.stderr.count("does not fit in 0.10 GiB") == 1
    assert not [p for method, p, _ in hub.requests if method == "GET" and p.endswith("tensors")]


def kinds():
    [listed] = records_of("models")
    return {model["name"]: [file["kind"] for file in model["files"]] for model in listed["models"]}


def files_in(folder):
    return {path for path in Path(folder).rglob("*") if path.is_file()}


def test_models_are_listed_and_really_freed(hub, home):
    folder = copy_tiny("mine")
    assert "Fetching" not in run("convert", "--quant", "q8_0").stderr
    run("convert", folder, "--quant", "bf16")
    assert kinds() == {"rahmanidashti/StepEval": ["Q8_0", "download"], "mine": ["BF16"]}
    assert "They are: " in run("models", "remove", "other", status=2).stderr
    assert COMMIT in run("models", "remove", "stepeval", "--download-only").stdout
    assert sum(path.stat().st_size for path in files_in("hf")) < 10_000
    assert "Q8_0" in run("models").stdout
    for name, quant in (("rahmanidashti/StepEval", "Q8_0"), ("mine", "BF16")):
        assert f"-{quant}.gguf\nFreed" in run("models", "remove", name).stdout
    assert (kinds(), list((home / "models").iterdir())) == ({}, [])
    assert {path.name for path in folder.iterdir()} == {path.name for path in TINY.iterdir()}


def test_a_users_own_files_in_the_home_are_neither_listed_nor_deleted(home, tiny):
    own = [copy_tiny(home / "models" / name) for name in ("judge", "judge-v2", "judge-" + "a" * 12)]
    for folder in own:
        shutil.copy(tiny, folder / "judge-Q4_K_M.gguf")
    [ours] = convert(own[0], quant="q8_0")
    state = ours.parents[1]
    for beside in (ours.with_name("notes.txt"), state.parent / "state-of-the-art" / "a.gguf"):
        beside.parent.mkdir(exist_ok=True)
        beside.write_text("mine")
    theirs = files_in(home) - {ours, state.parent / "lock"}

    os.utime(own[0] / "config.json", (1, 1))
    convert(own[0], quant="bf16")  # This deletes what was converted before the change.
    assert kinds() == {"judge": ["BF16"]}
    run("models", "remove", "judge")
    assert files_in(home) == theirs


def test_of_the_hubs_cache_only_what_was_used_is_freed(hub):
    run("convert", "--quant", "q8_0", "-o", "out")
    [used] = Path("hf").glob("hub/*/snapshots/*")
    other = used.with_name("b" * 40)
    shutil.copytree(used, other, symlinks=True)  # The two share their files.
    (other / "config.json").unlink()
    (used / "README.md").write_text("Another program fetched this.")
    assert kinds() == {"rahmanidashti/StepEval": ["download"]}
    run("models", "remove", "stepeval", "--download-only")
    assert [path.name for path in used.iterdir()] == ["README.md"]
    assert (other / "tokenizer.json").read_bytes() == hub.files["tokenizer.json"]
    assert kinds() == {}


def test_what_a_killed_conversion_left_is_listed_and_freed(home):
    [path] = convert(TINY, quant="q8_0")
    path.rename(path.with_name(f".{path.name}.partial"))
    assert kinds() == {"tiny-qwen3": ["unfinished"]}
    assert ".partial" in run("models", "remove", "tiny-qwen3").stdout
    assert not files_in(home)


def test_a_plain_file_is_calibrated_only_while_its_checkpoint_is_on_disk(hub):
    run("convert", "--quant", "q4_k_m", "--no-calibration")
    Path("hf").rename("elsewhere")
    done = run("-c", WITHOUT_SOCKETS, "judge", "cases.jsonl", command=sys.executable)
    assert "Q4_K_M, not calibrated (" in done.stdout
    assert "run `stepeval-local convert" in done.stderr
    Path("elsewhere").rename("hf")
    done = run("-c", WITHOUT_SOCKETS, "judge", "cases.jsonl", command=sys.executable)
    assert "Q4_K_M, calibrated (" in done.stdout
