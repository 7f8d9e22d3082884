"""Agreement with labels, and between two judges, in words and tables."""

from collections.abc import Callable, Iterator

from stepeval_local._util.terminal import one_line
from stepeval_local._util.units import counted
from stepeval_local.analysis.agreement import VERDICTS, Agreement
from stepeval_local.analysis.labels.check import LabelCheck, LabelReport
from stepeval_local.analysis.labels.words import listed_values
from stepeval_local.render.formats import MOST_LISTED, Table
from stepeval_local.render.summary import percent, span


def agreement_text(found: Agreement) -> str:
    kappa = "undefined" if found.kappa is None else f"{found.kappa:.2f}"
    return (
        f"{found.agreement:.1%} agreement on {counted(found.cases, 'case')} "
        f"(95% CI {span(found.agreement_ci95)}), Cohen's kappa {kappa}."
    )


def confusion_table(found: Agreement, first: str, second: str) -> list[list[str]]:
    header = ["", *(f"{second} {verdict}" for verdict in VERDICTS)]
    rows = found.confusion.items()
    return [header, *([f"{first} {name}", *map(str, row.values())] for name, row in rows)]


def label_notes(labels: LabelReport) -> list[str]:
    checks = [*labels.by_group.items(), *labels.by_run.items()]
    notes = [f"{name} against its labels: {_check_text(check)}" for name, check in checks]
    if labels.overall and len(labels.by_run) > 1:
        notes.append(f"All runs together: {_check_text(labels.overall)}")
    if any(check.corrected_ci95 for check in labels.by_run.values()):
        notes.append("A corrected VPR holds only for labels on a random sample.")
    for a, b, agreement in labels.between_files:
        found = agreement_text(agreement) if agreement else "no case has a label in both."
        notes.append(f"{a} against {b}: {found}")
    if labels.disputed:
        notes.append(
            f"The files disagree on {counted(labels.disputed, 'case')}. Such a case is left out of "
            "the judge's agreement, and counts as the mean of its labels in a corrected VPR."
        )
    for file, reasons in labels.skipped.items():
        first = f"At {reasons[0]}." if len(reasons) == 1 else f"The first is at {reasons[0]}."
        again = "`label` offers a changed case again."
        notes.append(f"Skipped {counted(len(reasons), 'label')} in {file}. {first} {again}")
    values = labels.values
    kinds = {
        "Labels taken as passes": values.passes,
        "Labels taken as failures": values.failures,
        "Left out as no label": values.no_label,
        "Left out until you correct them, as likely typos of the passing label": values.typos,
    }
    return notes + [f"{kind}: {listed_values(counts)}." for kind, counts in kinds.items() if counts]


def label_sections(
    labels: LabelReport, text: Callable[[str], str], table: Callable[[Table], str]
) -> Iterator[str]:
    """`text` and `table` write Markdown or LaTeX."""
    yield from map(text, label_notes(labels))
    if not labels.overall:
        return
    yield table(confusion_table(labels.overall.agreement, "label", "judge"))
    if found := labels.overall.disagreements:
        header = ["goal", "run", "row", "id", "label", "verdict"]
        rows = (
            [one_line("" if each[name] is None else each[name], 48) for name in header]
            for each in found[:MOST_LISTED]
        )
        more = f" --json lists all {len(found):,}." if len(found) > MOST_LISTED else ""
        yield text(f"On these cases, the judge and the label disagree.{more}")
        yield table([[*map(str.title, header)], *rows])


def _check_text(check: LabelCheck) -> str:
    text = agreement_text(check.agreement)
    if check.corrected_vpr is not None:
        rate = f"{percent(check.corrected_vpr)} (95% CI {span(check.corrected_ci95)})"
        return f"{text} Corrected to the labels, the VPR is {rate}."
    if check.why_not_corrected:
        return (
            f"{text} There is no corrected VPR, because the labels are not a random sample: "
            f"{check.why_not_corrected}. Label the cases that were skipped, or draw a new file."
        )
    return text
