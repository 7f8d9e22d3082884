"""Run the StepEval procedure judge locally, with llama.cpp.

Names are imported on first use, so importing the package does not load llama.cpp.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from stepeval_local._util.errors import InputError as InputError
    from stepeval_local._util.errors import StepEvalError as StepEvalError
    from stepeval_local.datasets.dataset import read_cases as read_cases
    from stepeval_local.datasets.steps.values import parse_steps as parse_steps
    from stepeval_local.judge.converting import convert as convert
    from stepeval_local.judge.judge import Judge as Judge
    from stepeval_local.protocol.case import BadCase as BadCase
    from stepeval_local.protocol.case import Case as Case
    from stepeval_local.records.reading import read_results as read_results
    from stepeval_local.records.result import Result as Result
    from stepeval_local.records.runs import Study as Study
    from stepeval_local.records.summary import Summary as Summary
    from stepeval_local.records.summary import summarize as summarize
    from stepeval_local.runs.judging import judge_dataset as judge_dataset
    from stepeval_local.scoring.labels.labelling import label as label
    from stepeval_local.scoring.ranking import compare as compare
    from stepeval_local.scoring.reporting import report as report

_MODULES = {
    "BadCase": "protocol.case",
    "Case": "protocol.case",
    "InputError": "_util.errors",
    "Judge": "judge.judge",
    "Result": "records.result",
    "StepEvalError": "_util.errors",
    "Study": "records.runs",
    "Summary": "records.summary",
    "compare": "scoring.ranking",
    "convert": "judge.converting",
    "judge_dataset": "runs.judging",
    "label": "scoring.labels.labelling",
    "parse_steps": "datasets.steps.values",
    "read_cases": "datasets.dataset",
    "read_results": "records.reading",
    "report": "scoring.reporting",
    "summarize": "records.summary",
}

if not TYPE_CHECKING:
    __all__ = [*_MODULES]

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
