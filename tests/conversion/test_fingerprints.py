"""Whether two machines that convert one checkpoint get the same judge."""

import platform

import pytest

from stepeval_local.model_format.model_file import read_model_file


@pytest.mark.arm
def test_only_q4_k_m_depends_on_the_processor(ggufs):
    """Its search for each block's scale rounds differently where a compiler fuses arithmetic."""
    found = {quant: read_model_file(path).fingerprint[:12] for quant, path in ggufs.items()}
    assert (found["q8_0"], found["bf16"]) == ("6eb0ca4be670", "7806f19e5e13")
    if platform.machine().lower() in ("x86_64", "amd64"):
        assert found["q4_k_m"] == "4c689b025033"
