"""Results as Jupyter shows them."""

from collections.abc import Container, Sequence
from html import escape

from stepeval_local.records.result import Result


def text_html(text: str) -> str:
    return f"<p>{escape(text)}</p>".replace("\n", "<br>")


def result_html(result: Result) -> str:
    failures = result.critical_failures or []
    explanation = result.error.message if result.error else result.reasoning
    cited = {(step.side, step.number) for each in failures for step in result.cited_steps(each)}
    reference = _steps("reference", result.reference_steps or [], cited)
    candidate = _steps("candidate", result.candidate_steps or [], cited)
    items = "".join(f"<li>{escape(each.failure)}</li>" for each in failures)
    return (
        f"<p><b>{result.verdict or 'error'}</b>: {escape(result.goal or '')}</p>"
        f"<p>{escape(explanation or '')}</p>"
        f"<ul>{items}</ul>"
        "<table><tr><th>Reference</th><th>Candidate</th></tr>"
        f"<tr>{reference}{candidate}</tr></table><small>{escape(str(result.judge))}</small>"
    ).replace("$", "<span>$</span>")  # Or two prices would be typeset as a formula.


def _steps(side: str, steps: Sequence[str], cited: Container[tuple[str, int]]) -> str:
    items = (
        f"<li><mark>{escape(step)}</mark></li>"
        if (side, n) in cited
        else f"<li>{escape(step)}</li>"
        for n, step in enumerate(steps, 1)
    )
    return f'<td style="text-align: left; vertical-align: top"><ol>{"".join(items)}</ol></td>'
