"""Small files that unpack to a great deal, and huge cells, get an answer in little memory."""

import gzip
import json
from pathlib import Path

import pytest
from support import limited, run, unix_only, write_jsonl

ROW = {"goal": "g", "reference": "a", "output": "b"}
LINE = json.dumps(ROW).encode() + b"\n"

pytestmark = unix_only


def answer(file, status):
    done = run("judge", file, "--dry-run", status=status, **limited(DATA=2**30, CPU=20))
    return done.stdout + done.stderr


def test_a_tiny_gzip_file_takes_little_memory():
    Path("a.gz").write_bytes(gzip.compress(LINE * 3))
    assert "Read 3 rows" in answer("a.gz", 0)


@pytest.mark.parametrize(
    ("piece", "millions", "cause"),
    [
        (LINE, 30, "unpacks to more than"),
        (b"a,b,c\n", 30, "20,000,000 lines"),
        (b"\n", 300, "20,000,000 lines"),
        (b"\r\n", 10, "no rows"),
        (b"{}\n", 2, "1,000,000 rows"),
        (b"[{}]", 30, "20,000,000 JSON objects"),
        (b"a,", 1, "16,384 columns"),
    ],
    ids=["rows", "CSV rows", "blank lines", "fewer blank lines", "empty rows", "lists", "columns"],
)
def test_a_gzip_file_that_holds_too_much_is_refused(piece, millions, cause):
    Path("a.gz").write_bytes(gzip.compress(piece * 100_000) * 10 * millions)
    assert cause in answer("a.gz", 2)


@pytest.mark.parametrize("field", ["output", "completions"])
def test_a_huge_cell_is_a_bad_row_alone(field):
    huge, small = "1. a\n" * 2_000_000, "1. a\n2. b"
    cells = [[huge, small]] if field == "completions" else [huge, small]
    file = write_jsonl("a.jsonl", [{"goal": "g", "gold": "a", field: cell} for cell in cells])
    said = answer(file, 3)
    assert "1 bad row" in said
    assert "characters, and the limit is 1,000,000" in said
