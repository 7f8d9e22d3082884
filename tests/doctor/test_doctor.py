import json
import shutil
from pathlib import Path

import pytest
from support import records_of, run

from stepeval_local import InputError, Judge
from stepeval_local.airgap.target import Target
from stepeval_local.doctor.selftest import make_self_test, run_self_test, self_test_path


def checks(*options, status=0):
    [report] = records_of("doctor", *options, status=status)
    assert report["ok"] == (status == 0)
    return {check["name"]: check for check in report["checks"]}


@pytest.fixture
def packed(tiny):
    model = Path(shutil.copy(tiny, "model.gguf"))
    with Judge(model) as judge:
        self_test_path(model).write_text(json.dumps(make_self_test(judge)))
    return model


def test_with_no_model_it_checks_the_machine_and_downloads_nothing(home):
    shown = run("doctor").stdout
    for part in (
        "llama-cpp-python 0.3",
        "back ends: ",
        "4.7 GiB of weights",
        str(home),
        "not converted",
    ):
        assert part in shown
    assert not home.exists()


def test_with_a_model_it_checks_the_file_and_measures_speed(packed):
    found = checks("--model", packed)
    assert "tiny-qwen3 Q4_K_M" in found["model"]["detail"]
    assert found["integrity"]["status"] == "ok"
    assert "4 prompts and 4 verdicts" in found["self-test"]["detail"]
    assert found["speed"]["cases_per_hour"] > 0


def test_a_flipped_byte_fails(packed):
    content = bytearray(packed.read_bytes())
    content[-1000] ^= 1
    packed.write_bytes(content)
    assert checks("--model", packed, status=1)["integrity"]["status"] == "failed"


def test_the_self_test_notices_other_tokens_and_other_verdicts(packed):
    path = self_test_path(packed)
    test = json.loads(path.read_text())
    passing, failing = test["cases"][:2]
    assert (passing["verdict"], failing["verdict"]) == ("no_failure", "has_failure")
    with Judge(packed) as judge:
        for change, cause in [
            ({"prompt": failing["prompt"]}, "tokenized differently"),
            ({"answer": passing["answer"][:-1] + failing["answer"][-1:]}, "no longer gets"),
        ]:
            path.write_text(json.dumps(test | {"cases": [passing | change]}))
            with pytest.raises(ValueError, match=cause):
                run_self_test(judge, path)
    assert checks("--model", packed, status=1)["self-test"]["status"] == "failed"


@pytest.mark.parametrize(
    ("tag", "described", "accepts"),
    [
        ("manylinux2014_aarch64", "Linux aarch64, Python 3.12, cpu", "manylinux_2_17_aarch64"),
        ("linux_x86_64", "Linux x86_64, Python 3.12, cpu", "manylinux2014_x86_64"),
        ("macosx_14_0_arm64", "Darwin arm64, Python 3.12, metal", "macosx_11_0_universal2"),
        ("win_amd64", "Windows AMD64, Python 3.12, cpu", "win_amd64"),
    ],
)
def test_targets(tag, described, accepts):
    target = Target.of(tag, "3.12.1", "auto")
    assert (str(target), accepts in target.platforms) == (described, True)


@pytest.mark.parametrize(
    "choice", [("windows", "3.12", "cpu"), (None, "3.9", "cpu"), ("win_amd64", None, "metal")]
)
def test_impossible_targets_are_refused(choice):
    with pytest.raises(InputError):
        Target.of(*choice)
