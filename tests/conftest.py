import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import TINY

from stepeval_local import Judge
from stepeval_local.models.source import Source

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
    paths = Source(str(TINY)).convert_to(tmp_path_factory.mktemp("ggufs"), quants, None)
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


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("STEPEVAL_TEST_DATA"):
        pytest.skip("STEPEVAL_TEST_DATA does not name the folder of public test data")
    return Path(os.environ["STEPEVAL_TEST_DATA"])
