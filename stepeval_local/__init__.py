"""Run the StepEval procedure judge locally, with llama.cpp.

Names are imported on first use, so importing the package does not load llama.cpp.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from stepeval_local._util.errors import InputError as InputError
    from stepeval_local._util.errors import StepEvalError as StepEvalError
    from stepeval_local.analysis.comparison import Comparison as Comparison
    from stepeval_local.analysis.comparison import compare as compare
    from stepeval_local.analysis.labels.labelling import Labelling as Labelling
    from stepeval_local.analysis.labels.labelling import label as label
    from stepeval_local.analysis.report import Report as Report
    from stepeval_local.analysis.report import report as report
    from stepeval_local.inputs.dataset import read_cases as read_cases
    from stepeval_local.inputs.steps.values import parse_steps as parse_steps
    from stepeval_local.judge.converting import convert as convert
    from stepeval_local.judge.judge import Judge as Judge
    from stepeval_local.protocol.case import BadCase as BadCase
    from stepeval_local.protocol.case import Case as Case
    from stepeval_local.protocol.case import LeftOut as LeftOut
    from stepeval_local.protocol.verdict import Failure as Failure
    from stepeval_local.records.reading import read_results as read_results
    from stepeval_local.records.result import CaseError as CaseError
    from stepeval_local.records.result import JudgeInfo as JudgeInfo
    from stepeval_local.records.result import Result as Result
    from stepeval_local.records.result import Usage as Usage
    from stepeval_local.records.run_spec import RunPosition as RunPosition
    from stepeval_local.records.run_spec import RunSpec as RunSpec
    from stepeval_local.runs.dry_run import DryRun as DryRun
    from stepeval_local.runs.judging import judge_dataset as judge_dataset
    from stepeval_local.runs.run import Run as Run
    from stepeval_local.runs.study import Study as Study
    from stepeval_local.runs.study import summarize as summarize
    from stepeval_local.runs.summary import Summary as Summary

_MODULES = {
    "BadCase": "protocol.case",
    "Case": "protocol.case",
    "CaseError": "records.result",
    "Comparison": "analysis.comparison",
    "DryRun": "runs.dry_run",
    "Failure": "protocol.verdict",
    "InputError": "_util.errors",
    "Judge": "judge.judge",
    "JudgeInfo": "records.result",
    "Labelling": "analysis.labels.labelling",
    "LeftOut": "protocol.case",
    "Report": "analysis.report",
    "Result": "records.result",
    "Run": "runs.run",
    "RunPosition": "records.run_spec",
    "RunSpec": "records.run_spec",
    "StepEvalError": "_util.errors",
    "Study": "runs.study",
    "Summary": "runs.summary",
    "Usage": "records.result",
    "compare": "analysis.comparison",
    "convert": "judge.converting",
    "judge_dataset": "runs.judging",
    "label": "analysis.labels.labelling",
    "parse_steps": "inputs.steps.values",
    "read_cases": "inputs.dataset",
    "read_results": "records.reading",
    "report": "analysis.report",
    "summarize": "runs.study",
}

if not TYPE_CHECKING:
    __all__ = [*_MODULES]

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
