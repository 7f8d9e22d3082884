"""Run the StepEval procedure judge locally, with llama.cpp.

Names are imported on first use, so importing the package does not load llama.cpp.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from stepeval_local.datasets.dataset import read_cases as read_cases
    from stepeval_local.errors import InputError as InputError
    from stepeval_local.errors import StepEvalError as StepEvalError
    from stepeval_local.judge import Judge as Judge
    from stepeval_local.protocol.case import BadCase as BadCase
    from stepeval_local.protocol.case import Case as Case
    from stepeval_local.result import Result as Result
    from stepeval_local.runs.records import read_results as read_results
    from stepeval_local.scoring.summary import Summary as Summary
    from stepeval_local.scoring.summary import summarize as summarize

_MODULES = {
    "BadCase": "protocol.case",
    "Case": "protocol.case",
    "InputError": "errors",
    "Judge": "judge",
    "Result": "result",
    "StepEvalError": "errors",
    "Summary": "scoring.summary",
    "read_cases": "datasets.dataset",
    "read_results": "runs.records",
    "summarize": "scoring.summary",
}

if not TYPE_CHECKING:
    __all__ = [*_MODULES]

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
