"""A VPR in words, with all that must be said beside it."""

from collections.abc import Mapping, Sequence

from stepeval_local._util.statistics import Interval
from stepeval_local._util.terminal import printable
from stepeval_local._util.units import counted
from stepeval_local.runs.run import Run
from stepeval_local.runs.summary import Summary
from stepeval_local.runs.unfinished import WHY_TOO_EARLY


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"


def span(interval: Interval | None) -> str:
    return "n/a" if interval is None else f"{interval[0]:.1%} to {interval[1]:.1%}"


def summary_text(summary: Summary) -> str:
    no_errors = ["No errors."] if summary.cases and not summary.errors else []
    return "\n".join([rate_line(summary), *no_errors, *caveats(summary)])


def runs_text(runs: Sequence[Run], with_rates: bool = True) -> str:
    """What `judge` prints at its end."""
    parts = []
    for run in runs:
        lines = [run.name] if len(runs) > 1 else []
        lines += [summary_text(run.summary)] if with_rates else []
        if run.spec.shard:
            lines.append(f"This is shard {run.spec.shard} only. Give all shards to `report`.")
        parts.append("\n".join(lines))
    judges = judged_by({run.name: run.summary for run in runs})
    return printable("\n".join(["\n\n".join(parts), *judges]).strip())


def judged_by(runs: Mapping[str, Summary]) -> list[str]:
    """Name the judge once, or once for each run if they had several."""
    judges = {name: summary.judge for name, summary in runs.items() if summary.judge}
    if len({judge.identity for judge in judges.values()}) > 1:
        return [f"{name}: Judged by {judge}." for name, judge in judges.items()]
    return [f"Judged by {judge}." for judge in list(judges.values())[:1]]


def notes_on(runs: Mapping[str, Summary]) -> list[str]:
    """List each run's caveats, under its name if there are several."""
    return [
        f"{name}: {line}" if len(runs) > 1 else line
        for name, summary in runs.items()
        for line in caveats(summary)
    ]


def rate_line(summary: Summary) -> str:
    if not summary.cases:
        return "Nothing to judge."
    if summary.is_too_early:
        return "No VPR yet."
    if summary.vpr is None:
        return f"No VPR: none of {counted(summary.cases, 'case')} was judged."
    rate = f"VPR {percent(summary.vpr)} (95% CI {span(summary.vpr_ci95)})"
    if summary.estimated_from:
        return f"{rate}, estimated from {counted(summary.estimated_from, 'verdict')}."
    return f"{rate}: {summary.no_failure:,} of {summary.judged:,} judged have no critical failure."


def caveats(summary: Summary) -> list[str]:
    lines = []
    if summary.missing:
        lines.append(f"UNFINISHED: {summary.missing:,} of {summary.cases:,} rows have no record.")
    if summary.errors:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in summary.errors_by_kind.items())
        lines.append(f"{counted(summary.errors, 'error')} ({kinds}), left out of the VPR.")
    if not summary.size_known:
        lines.append("SIZE UNKNOWN: these records may be only the start of their run.")
    elif lines:
        lines.append(
            f"Over all {summary.cases:,} rows, the VPR lies in {span(summary.vpr_bounds)}."
        )
    if summary.is_too_early:
        lines.append(f"It is too early to estimate the VPR. {WHY_TOO_EARLY}")
    elif summary.estimated_from:
        lines.append(
            f"The estimate leaves out {counted(summary.judged - summary.rated, 'verdict')} that "
            "finished ahead of earlier rows, because quick answers are more often passes."
        )
    if not summary.is_representative:
        lines.append("The VPR is that of the judged rows alone. They may not be typical.")
    if summary.unchanged:
        lines.append(f"{counted(summary.unchanged, 'unchanged file')}, not judged.")
    if summary.overridden:
        verdicts = counted(summary.overridden, "verdict")
        lines.append(f"In {verdicts}, a token of the answer was replaced to keep its JSON valid.")
    return lines


def why_below(summary: Summary, fail_under: float) -> str:
    """Say why a run does not pass `--fail-under`."""
    if not summary.size_known:
        return "A run of unknown size cannot pass --fail-under. Judge it with -o."
    if not summary.cases:
        return "A run with no cases cannot pass --fail-under."
    # Rounded down, so that a rate just short of the threshold does not seem to reach it.
    rate = 1000 * summary.no_failure // summary.cases / 10
    reason = (
        f"{summary.no_failure:,} of {counted(summary.cases, 'case')} passed ({rate:g}%), "
        f"and --fail-under {fail_under:g} asks for {100 * fail_under:g}%."
    )
    if unjudged := summary.cases - summary.judged:
        return f"{reason} That counts {counted(unjudged, 'case')} with no verdict as failed."
    return reason
