"""A result as Jupyter shows it."""

from collections.abc import Mapping
from html import escape
from typing import Any


def record_html(record: Mapping[str, Any], judge: str) -> str:
    failures = record["critical_failures"] or []
    explanation = record["error"]["message"] if record["error"] else record["reasoning"]
    reference = _steps(record["reference_steps"], {n for f in failures for n in f["L1_steps"]})
    candidate = _steps(record["candidate_steps"], {n for f in failures for n in f["L2_steps"]})
    items = "".join(f"<li>{escape(each['failure'])}</li>" for each in failures)
    return (
        f"<p><b>{record['verdict'] or 'error'}</b>: {escape(record['goal'] or '')}</p>"
        f"<p>{escape(explanation or '')}</p>"
        f"<ul>{items}</ul>"
        "<table><tr><th>Reference</th><th>Candidate</th></tr>"
        f"<tr>{reference}{candidate}</tr></table><small>{escape(judge)}</small>"
    ).replace("$", "<span>$</span>")  # Or two prices would be typeset as a formula.


def _steps(steps: list[str] | None, cited: set[int]) -> str:
    items = (
        f"<li><mark>{escape(step)}</mark></li>" if number in cited else f"<li>{escape(step)}</li>"
        for number, step in enumerate(steps or [], 1)
    )
    return f'<td style="text-align: left; vertical-align: top"><ol>{"".join(items)}</ol></td>'
