"""A result as Jupyter shows it."""

from collections.abc import Iterable, Sequence
from html import escape

from stepeval_local.result import Result


def result_html(result: Result) -> str:
    failures = result.critical_failures or []
    explanation = result.error.message if result.error else result.reasoning
    reference = _steps(result.reference_steps, (n for each in failures for n in each.L1_steps))
    candidate = _steps(result.candidate_steps, (n for each in failures for n in each.L2_steps))
    return (
        f"<p><b>{result.verdict or 'error'}</b>: {escape(result.goal or '')}</p>"
        f"<p>{escape(explanation or '')}</p>"
        f"<ul>{''.join(f'<li>{escape(each.failure)}</li>' for each in failures)}</ul>"
        "<table><tr><th>Reference</th><th>Candidate</th></tr>"
        f"<tr>{reference}{candidate}</tr></table><small>{escape(str(result.judge))}</small>"
    ).replace("$", "<span>$</span>")  # Or two prices would be typeset as a formula.


def _steps(steps: Sequence[str] | None, cited: Iterable[int]) -> str:
    marked = set(cited)
    items = (
        f"<li><mark>{escape(step)}</mark></li>" if number in marked else f"<li>{escape(step)}</li>"
        for number, step in enumerate(steps or [], 1)
    )
    return f'<td style="text-align: left; vertical-align: top"><ol>{"".join(items)}</ol></td>'
