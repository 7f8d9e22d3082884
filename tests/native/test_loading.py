"""Another llama.cpp than ours is an error at load, and never a wrong answer."""

import ctypes
import sys

import pytest
from support import run

from stepeval_local import StepEvalError
from stepeval_local.native import library, preflight, tensor


def test_another_version_of_the_bindings(monkeypatch):
    monkeypatch.setattr(preflight.metadata, "version", lambda _: "0.3.39")
    with pytest.raises(StepEvalError, match=r"(?s)is 0\.3\.39.*pip install.*==0\.3\.38"):
        preflight.require_runnable_build()


def test_a_missing_function():
    with pytest.raises(StepEvalError, match="has no ggml_of_the_future"):
        library.ggml("ggml_of_the_future", None)


@pytest.mark.parametrize("place", [2, 5, 7, 10])
def test_a_tensor_with_another_layout(monkeypatch, place):
    fields = list(tensor.Tensor._fields_)
    fields.insert(place, ("added", ctypes.c_int64))
    monkeypatch.setattr(tensor, "Tensor", type("Tensor", (ctypes.Structure,), {"_fields_": fields}))
    with pytest.raises(StepEvalError, match="another layout"):
        tensor.checked_operations()


def test_the_trial_runs_in_a_new_process_too():
    run("-m", "stepeval_local.native.trial", command=sys.executable)
