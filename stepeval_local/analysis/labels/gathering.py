"""Labels from a field of the records or from files, and whether a file's are a random sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.terminal import log, one_line
from stepeval_local._util.units import counted
from stepeval_local.analysis.groups import field_values
from stepeval_local.analysis.labels.sheet import Line, Matcher, cell, read_sheet
from stepeval_local.analysis.labels.words import LabelValues
from stepeval_local.protocol.verdict import Verdict
from stepeval_local.runs.run import RowKey, Run

POOL_COLUMN = "drawn_from"  # How many verdicts a line was drawn from.
_MOST_SKIPPED = 0.2
_MOST_GROWTH = 1.1
_TOO_UNLIKELY = 0.001


@dataclass(frozen=True)
class LabelSet:
    """The labels in one file or field."""

    name: str
    labels: dict[RowKey, Verdict]
    # For each run's id, None if its labels can be taken for a random sample, or else why not.
    why_not_random: dict[str, str | None] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)  # Why each label that fits no row was skipped.


@dataclass(frozen=True)
class Labels:
    sets: list[LabelSet]
    values: LabelValues


def labels_in_field(runs: Sequence[Run], choice: str) -> Labels:
    """These labels may be on any cases, so they are never taken for a random sample."""
    name = choice.partition("=")[0]
    written = {
        run.key_of(row): text
        for run in runs
        for (row, result), text in zip(
            run.rows.items(), field_values(run.results, name), strict=True
        )
        if result.verdict and text and text.strip()
    }
    values = LabelValues.of(written.values(), choice)
    labels = {key: label for key, text in written.items() if (label := values.verdict_of(text))}
    return Labels([LabelSet(name, labels)], values)


def labels_in_files(runs: Sequence[Run], paths: Sequence[Source], choice: str) -> Labels:
    column, matcher = choice.partition("=")[0], Matcher(runs)
    sheets = {str(path): _lines_in(path, column, matcher, runs) for path in paths}
    judged = (line for lines in sheets.values() for line in lines if _is_judged(line))
    values = LabelValues.of(filter(None, (line.cell(column) for line in judged)), choice)
    return Labels([_label_set(*sheet, column, values) for sheet in sheets.items()], values)


def _lines_in(path: Source, column: str, matcher: Matcher, runs: Sequence[Run]) -> list[Line]:
    rows = read_sheet(path, column)
    filled = [row for row in rows if cell(row, column)]
    if not filled:
        raise InputError(f"{path} has no label yet.")
    lines = matcher.lines(path, [row for row in rows if cell(row, column) or cell(row, "case")])
    usable = sum(_is_judged(line) for line in lines if line.cell(column))
    stale = [line for line in lines if line.problem and line.cell(column)]
    if not usable and stale:
        raise InputError(f"Cannot use {stale[0].cells.place} of {path}: {stale[0].problem}.")
    if not usable:
        theirs = one_line(", ".join(dict.fromkeys(cell(row, "run") for row in filled)))
        ours = one_line(", ".join(run.name for run in runs))
        advice = f" They are for {theirs}. If those cases are the same, change the column `run`."
        raise InputError(f"No label in {path} is for a judged case of {ours}.{theirs and advice}")
    if unused := len(filled) - usable - len(stale):
        labels = counted(unused, "label")
        log.warning("Skipped %s in %s, for other runs or cases with no verdict.", labels, path)
    return lines


def _is_judged(line: Line) -> bool:
    return line.row is not None and bool(line.run.rows[line.row].verdict)


def _label_set(path: str, lines: Sequence[Line], column: str, values: LabelValues) -> LabelSet:
    labels: dict[RowKey, Verdict] = {}
    places: dict[RowKey, str] = {}
    for line in filter(_is_judged, lines):
        if line.key and (label := values.verdict_of(line.cell(column))):
            place = places.setdefault(line.key, line.cells.place)
            if labels.setdefault(line.key, label) != label:
                raise InputError(
                    f"In {path}, {place} and {line.cells.place} give one case opposite labels."
                )
    # A line whose case was edited no longer matters once the new case has a line of its own.
    listed = {line.key for line in lines}

    def is_stale(line: Line) -> bool:
        is_replaced = line.changed_row and line.run.key_of(line.changed_row) in listed
        return bool(line.problem) and not is_replaced

    counting = [line for line in lines if _is_judged(line) or is_stale(line)]
    runs = {line.run.id: line.run for line in lines if line.key in labels}
    why_not_random = {
        run.id: _why_not_random(run, [n for n in counting if n.run is run], labels, column)
        for run in runs.values()
    }
    skipped = [
        f"{line.cells.place}: {line.problem}"
        for line in lines
        if is_stale(line) and line.cell(column)
    ]
    return LabelSet(path, labels, why_not_random, skipped)


def _why_not_random(
    run: Run, lines: Sequence[Line], labels: dict[RowKey, Verdict], column: str
) -> str | None:
    labelled = {line.row for line in lines if line.row and line.key in labels}
    # Those who stop part of the way leave blanks only at the end, and the rest is still random.
    last = max(at for at, line in enumerate(lines) if line.key in labels)
    seen = [line for at, line in enumerate(lines) if at < last or line.cell(column)]
    skipped = sum(line.key not in labels for line in seen)
    if skipped > _MOST_SKIPPED * len(seen):
        return f"{skipped:,} of the {len(seen):,} cases drawn were skipped"
    pools = [line.cell(POOL_COLUMN).partition(".")[0] for line in lines if line.key in labels]
    if all(pool.isdecimal() for pool in pools):
        then, now = min(map(int, pools)), len(run.rated)
        has_grown = now > _MOST_GROWTH * then
        return (
            f"the run has grown from {then:,} to {now:,} verdicts since they were drawn"
            if has_grown
            else None
        )
    if _are_all_near_the_start(run, labelled):
        return "they all lie near the start of the run, as if it had grown since"
    return None


def _are_all_near_the_start(run: Run, labelled: set[int]) -> bool:
    """A run grows at the end of its input, or at the end of the order in which goals are judged."""
    judging_order = {row: (each.run and each.run.order) or row for row, each in run.rows.items()}
    for place_of in (int, judging_order.__getitem__):
        last = max(map(place_of, labelled))
        share = sum(place_of(row) <= last for row in run.rows) / len(run.rows)
        if share * _MOST_GROWTH < 1 and share ** len(labelled) < _TOO_UNLIKELY:
            return True
    return False
