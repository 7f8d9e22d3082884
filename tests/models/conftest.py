import os
import threading
from http.server import ThreadingHTTPServer

import pytest
from mock_hub import MockHub
from support import (
    ROWS,
    TINY,
    write_jsonl,
)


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
