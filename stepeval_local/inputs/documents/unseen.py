"""Finds the differences between two documents that the judge would not see in their steps."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from stepeval_local.inputs.documents.case import left_out_texts
from stepeval_local.inputs.documents.document import Document
from stepeval_local.inputs.documents.quoting import first_changed_line, from_and_to
from stepeval_local.inputs.documents.word.appearance import (
    Appearance,
    changed_appearance,
    changed_digests,
)
from stepeval_local.protocol.case import Case, size_problem

_NAMES = {"front_matter": "the front matter", "courtesy": "a first or last line"}
# A line's lead is its indent and its list marker.
_LEAD = re.compile(r"[ \t]*(?:(?:[-*+]|(?:> ?)?(?:#{1,6} +)?[0-9]{1,4}[.)])[ \t]+)?")
_SPACING = "the list markers or the spacing"


def unseen_in_text(case: Case, old: Document, new: Document) -> list[str]:
    """Describe each difference in the text that the steps do not show. The texts must differ."""
    changes = [*_changes_left_out(case, old.text, new.text)]
    if case.reference_steps == case.candidate_steps and not changes:
        place = "" if new.appearance else f" at line {first_changed_line(old.text, new.text):,}"
        return [f"{_SPACING}{place}, {from_and_to(old.text, new.text)}"]
    # In a Word file, leads are formatting, and are compared as such.
    has_leads = not old.appearance and not new.appearance and not size_problem(case)
    if has_leads and (lines := _line_with_unseen_lead(case, old.text, new.text)):
        changes.append(f"{_SPACING}, {from_and_to(*lines)}")
    return changes


def unseen_in_word(old: Document, new: Document) -> list[str]:
    """Describe each difference between Word files that their text does not show."""
    if old.appearance and new.appearance:
        return changed_appearance(old.appearance, new.appearance, old.text == new.text)
    # When one side is a text file, compare only what the author added, such as pictures.
    return [*changed_digests(*((each.appearance or Appearance()).contents for each in (old, new)))]


def _changes_left_out(case: Case, old: str, new: str) -> Iterator[str]:
    for kind in dict.fromkeys(each.kind for each in case.left_out):
        was, now = left_out_texts(case, kind)
        # A title stays in the steps once the document has a second heading of its rank.
        is_kept = not (was and now) and _has_line(new if was else old, was or now)
        # An editor stretches the dashes under a table's header to fit a longer cell.
        is_table_rule = kind == "markup" and not (was + now).strip("-|: \t")
        if was != now and not is_kept and not is_table_rule:
            yield f"{_NAMES.get(kind, f'the {kind}')}, {from_and_to(was, now)}"


def _has_line(text: str, wanted: str) -> bool:
    return any(line.lstrip("# ") == wanted for line in text.split("\n"))


def _line_with_unseen_lead(case: Case, old: str, new: str) -> tuple[str, str] | None:
    """Return the old and new form of a line whose lead changed without the steps showing it."""
    old_leads, new_leads = _leads(old), _leads(new)
    old_shown, new_shown = (
        _leads("\n".join(f"1. {step}" for step in steps))
        for steps in (case.reference_steps, case.candidate_steps)
    )
    for words, leads in new_leads.items():
        lost, gained = old_leads[words] - leads, leads - old_leads[words]
        if lost and gained and old_shown[words] == new_shown[words]:
            return next(iter(lost)) + words, next(iter(gained)) + words
    return None


def _leads(text: str) -> defaultdict[str, Counter[str]]:
    """Count the leads for each line's text. All numbers count as 1, as a new step shifts them."""
    leads: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for line in filter(str.strip, text.split("\n")):
        words = _LEAD.sub("", line, count=1)
        leads[words][re.sub("[0-9]+", "1", line.removesuffix(words))] += 1
    return leads
