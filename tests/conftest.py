import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import TINY

from stepeval_local import Judge, convert

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own cache and working folder."""
    monkeypatch.setenv("STEPEVAL_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("STEPEVAL_MODEL", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def ggufs(tmp_path_factory):
    quants = ["q4_k_m", "q8_0", "bf16"]
    paths = convert(TINY, tmp_path_factory.mktemp("ggufs"), quant=quants, calibration=False)
    return dict(zip(quants, paths, strict=True))


@pytest.fixture
def tiny(ggufs, monkeypatch):
    """Makes the tiny model the default."""
    monkeypatch.setenv("STEPEVAL_MODEL", str(ggufs["q4_k_m"]))
    return ggufs["q4_k_m"]


@pytest.fixture
def judge(tiny):
    with Judge(max_tokens=150) as opened:
        yield opened


@pytest.fixture
def asked(monkeypatch):
    """The cases of each call to a judge."""
    calls, original = [], Judge.evaluate_unordered
    monkeypatch.setattr(
        Judge,
        "evaluate_unordered",
        lambda self, cases, gate: calls.append(cases) or original(self, cases, gate),
    )
    return calls


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("STEPEVAL_TEST_DATA"):
        pytest.skip("STEPEVAL_TEST_DATA does not name the folder of public test data")
    return Path(os.environ["STEPEVAL_TEST_DATA"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_skipped_unexpectedly((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_skipped_unexpectedly((yield))


def failed_if_skipped_unexpectedly(report):
    """CI sets the variable to a pattern of the reasons for which a test may be skipped there."""
    expected = os.environ.get("STEPEVAL_EXPECTED_SKIPS")
    if expected and report.skipped and not re.search(expected, report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"Not expected here. {report.longrepr[2]}"
    return report
