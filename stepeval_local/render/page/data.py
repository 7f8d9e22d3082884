"""What the page's script draws."""

from typing import Any

from stepeval_local.analysis.groups import as_text, naturally
from stepeval_local.analysis.labels.check import LabelReport
from stepeval_local.analysis.report import Report
from stepeval_local.protocol.case import GoalKey, goal_key
from stepeval_local.records.result import Result
from stepeval_local.render.labels import confusion_table, label_notes
from stepeval_local.render.report import notes, rates_table
from stepeval_local.render.summary import percent, rate_line, span

_GENERATOR_FIELDS = ("run", "generator", "model")


def page_data(report: Report) -> dict[str, Any]:
    labels = report.labels
    parts = enumerate(report.parts.values())
    part_of = {part.key_of(row): at for at, part in parts for row in part.rows}
    goals: dict[GoalKey, int] = {}
    cases = [
        _case(result)
        | {
            "run": number,
            "row": row,
            "part": part_of[run.key_of(row)],
            "goal": goals.setdefault(goal_key(result), len(goals)),
            "label": labels and labels.labels.get(run.key_of(row)),
        }
        for number, run in enumerate(report.runs)
        for row, result in run.rows.items()
    ]
    return {
        "runs": [
            {
                "name": run.name,
                "rate": percent(run.summary.vpr),
                "text": rate_line(run.summary),
                "unfinished": bool(run.summary.missing),
                "judge": None if report.overall.judge or not run.judge else str(run.judge),
            }
            for run in report.runs
        ],
        "notes": notes(report),
        "wide": rates_table(report) if report.columns else None,
        "labels": labels and _labels(labels),
        "dimensions": [
            {"name": name, "values": sorted({key[at] for key in report.parts}, key=naturally)}
            for at, name in enumerate(report.dimensions)
        ],
        "parts": list(report.parts),
        "chart": _chart(report),
        "goals": [{"text": goal or "", "reference": reference or []} for goal, reference in goals],
        "cases": cases,
    }


def _labels(labels: LabelReport) -> dict[str, Any]:
    confusion = labels.overall and confusion_table(labels.overall.agreement, "label", "judge")
    return {"notes": label_notes(labels), "confusion": confusion}


def _chart(report: Report) -> list[dict[str, Any]]:
    """Clusters of bars: the generators together, within each value of the other fields."""
    generators = (
        at for at, name in enumerate(report.dimensions) if name.lower() in _GENERATOR_FIELDS
    )
    series, clusters = next(generators, 0), dict[str, list[dict[str, Any]]]()
    for key, part in report.parts.items():
        summary = part.summary
        clusters.setdefault(" / ".join(key[:series] + key[series + 1 :]), []).append(
            {
                "name": key[series] if key else part.name,
                "vpr": summary.vpr,
                "interval": summary.vpr_ci95,
                "figures": f"{percent(summary.vpr)} ({span(summary.vpr_ci95)}), "
                f"n = {summary.rated:,}",
            }
        )
    return [{"name": name, "bars": clusters[name]} for name in sorted(clusters, key=naturally)]


def _case(result: Result) -> dict[str, Any]:
    error = result.error
    return {
        "id": as_text(result.id) or "",
        "verdict": result.verdict or "error",
        "candidate": result.candidate_steps or [],
        "reasoning": f"{error.kind}: {error.message}" if error else result.reasoning,
        "raw": error and error.raw,
        "failures": [
            {"text": failure.failure, "reference": failure.L1_steps, "candidate": failure.L2_steps}
            for failure in result.critical_failures or []
        ],
    }
