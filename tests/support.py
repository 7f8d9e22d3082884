"""What many tests need: the command, the tiny model's examples, and made-up records."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from stepeval_local import Case
from stepeval_local.protocol.verdict import Failure
from stepeval_local.records.result import CaseError, JudgeInfo, Result
from stepeval_local.records.run_spec import RunPosition

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
TINY = DATA / "tiny-qwen3"
COMMAND = str(Path(sys.executable).with_name("stepeval-local"))
CASE_FIELDS = ("id", "goal", "reference_steps", "candidate_steps")
JUDGE = JudgeInfo("a/model", None, "Q4_K_M", "f" * 64, "p" * 64, 4096, "cpu", "0.1.0")


unix_only = pytest.mark.skipif(
    sys.platform == "win32", reason="Windows has no such limits or signals"
)


def limited(**limits):
    """Options that start a process under `setrlimit`'s limits, such as FSIZE."""

    def set_limits():
        import resource

        for name, most in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

    return {} if sys.platform == "win32" else {"preexec_fn": set_limits}


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_jsonl(path, rows):
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return Path(path)


KNOWN_BY_ID = {example["id"]: example for example in read_jsonl(DATA / "tiny-answers.jsonl")}
KNOWN = [example for example in KNOWN_BY_ID.values() if example["well_formed"]]
ROWS = [{field: example[field] for field in CASE_FIELDS} for example in KNOWN]
CASES = [Case(**row) for row in ROWS]


def case_named(name):
    return Case(**{field: KNOWN_BY_ID[name][field] for field in CASE_FIELDS})


def assert_known_answers(records, examples=KNOWN):
    """The answers are those of transformers, and the grammar changed nothing."""
    records = [record if isinstance(record, dict) else record.to_dict() for record in records]
    assert len(records) == len(examples)
    for record, example in zip(records, examples, strict=True):
        answer = json.loads(example["answer"].strip("`json\n"))
        assert record["error"] is None
        assert {field: record[field] for field in answer} == answer
        assert record["verdict"] == ("has_failure" if answer["critical_failures"] else "no_failure")
        assert record["usage"]["grammar_overrides"] == 0
        assert record["usage"]["prompt_tokens"] == len(example["prompt_ids"])


def run(*arguments, status=0, command=COMMAND, **options):
    options = {"input": "", "timeout": 150} | options
    done = subprocess.run(
        [command, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout[-2000:] + done.stderr
    return done


def records_of(*arguments, **options):
    return [json.loads(line) for line in run(*arguments, "--json", **options).stdout.splitlines()]


def json_of(*arguments, **options):
    [printed] = records_of(*arguments, **options)
    return printed


def start(*arguments, **options):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([COMMAND, *map(str, arguments)], **(streams | options))


def kill(process):
    """With its children, since on Windows a console script only starts Python."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True)
    for child in family:
        with suppress(psutil.Error):
            child.kill()
    process.kill()
    process.communicate()  # Its pipes close only once every child has let go of its files.


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError):  # On Windows, a file cannot be read while it is being replaced.
            if condition():
                return
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def made_up(verdict, goal="g", row=None, rows=None, name="plans", candidate=None, **more):
    """A record, with `verdict` one of pass, fail and error."""
    failures = {"pass": [], "fail": [Failure("It fails.", [2], [1])], "error": None}[verdict]
    fields = {
        "id": row,
        "verdict": {"pass": "no_failure", "fail": "has_failure", "error": None}[verdict],
        "error": CaseError("truncated", "Cut off.") if verdict == "error" else None,
        "reasoning": None if verdict == "error" else "Because.",
        "critical_failures": failures,
        "goal": goal,
        "reference_steps": ["first", "second"],
        "candidate_steps": candidate or [f"{name} {row}"],
        "run": RunPosition(name=name, input_sha256=f"digest of {name}", row=row, rows=rows)
        if row
        else None,
        "judge": JUDGE,
    }
    return Result(**(fields | more))


def write_results(path, results):
    return write_jsonl(path, [result.to_dict() for result in results])


def write_run(path, verdicts, name="plans", **more):
    """A whole run with a goal for each verdict."""
    numbered = enumerate(verdicts, 1)
    size = len(verdicts)
    return write_results(
        path, [made_up(v, f"goal {n}", n, size, name, **more) for n, v in numbered]
    )


def assert_drafts_change_nothing(judge, monkeypatch):
    """Each draft is right for three tokens and then wrong."""
    prompt, done = judge.trace(CASES[4]).result()
    right, steps = prompt + [choice.token for choice in done.trace], []

    def draft(tokens):
        steps.append(len(tokens))
        return [*right[len(tokens) :][:3], 7, 7]

    monkeypatch.setattr("stepeval_local.engine.batcher.draft_for", draft)
    assert_known_answers([judge.evaluate(CASES[4])], KNOWN[4:5])
    assert steps == list(range(len(prompt) + 1, len(right), 4))
