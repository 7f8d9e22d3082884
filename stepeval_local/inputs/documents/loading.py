"""Loads two documents, or two folders of documents, as a dataset."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.terminal import log, one_line
from stepeval_local._util.units import counted
from stepeval_local.inputs.cases import FIELDS, Entry
from stepeval_local.inputs.dataset import Dataset
from stepeval_local.inputs.documents.case import case_of, with_differing_titles
from stepeval_local.inputs.documents.document import MARKDOWN_AND_WORD, Document, read_document
from stepeval_local.inputs.documents.folders import list_folder
from stepeval_local.inputs.documents.revisions import review_of, revision, revision_in_folders
from stepeval_local.inputs.documents.unseen import unseen_in_word
from stepeval_local.protocol.case import AnyCase

_ONE_CASE = "case"


def load_documents(
    goal: str | None,
    reference: Source,
    candidate: Source,
    exclude: Sequence[str] = (),
    output: Sequence[Path] = (),
) -> Dataset:
    """Pair two files or two folders. The run's own files, in `output`, are skipped."""
    are_folders = [Path(each).is_dir() for each in (reference, candidate)]
    if all(are_folders):
        return _folders(goal, Path(reference), Path(candidate), exclude, output)
    if any(are_folders):
        raise InputError("--reference and --candidate must be two files or two folders.")
    if goal is not None:
        return _one_case(goal, reference, candidate)
    name = Path(candidate).name
    try:
        cases = revision(None, name, reference, candidate)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return _dataset(_ONE_CASE, {name: cases}, [reference, candidate])


def name_of_run(candidate: Source) -> str:
    return Path(candidate).resolve().name if Path(candidate).is_dir() else _ONE_CASE


def _folders(
    goal: str | None,
    reference: Path,
    candidate: Path,
    exclude: Sequence[str],
    output: Sequence[Path],
) -> Dataset:
    old, new = (list_folder(folder, exclude, output) for folder in (reference, candidate))
    if excluded := sorted({*old.excluded, *new.excluded}):
        log.info("Excluded %s: %s", counted(len(excluded), "path"), one_line(", ".join(excluded)))
    if not old.files and not new.files:
        raise InputError(f"Neither folder has a file{' that is not excluded' if excluded else ''}.")
    revisions = {
        name: revision_in_folders(goal, name, old.files.get(name), new.files.get(name))
        for name in sorted({*old.files, *new.files})
    }
    changed = [name for name, cases in revisions.items() if cases]
    files = [side.files.get(name) for side in (old, new) for name in changed]
    made_from = [file for file in files if isinstance(file, Path)]
    return _dataset(name_of_run(candidate), revisions, made_from)


def _one_case(goal: str, reference: Source, candidate: Source) -> Dataset:
    """Load two files with a given goal. They are judged even if they are the same."""
    old, new, name = read_document(reference), read_document(candidate), Path(candidate).name
    case = with_differing_titles(case_of(goal, old.text, new.text, _is_reply(name, old, new)))
    if old.appearance and new.appearance and (unseen := unseen_in_word(old, new)):
        cases = [replace(case, id=name), *review_of(name, unseen, goal)]
        return _dataset(_ONE_CASE, {name: cases}, [reference, candidate])
    entries = [Entry(case, "the case")]
    return Dataset(_ONE_CASE, _digest(entries), entries, FIELDS, [reference, candidate])


def _is_reply(name: str, old: Document, new: Document) -> bool:
    """Whether the candidate may be a model's reply: plain text with a different first line."""
    first_lines = {each.text.lstrip().partition("\n")[0] for each in (old, new)}
    is_plain = not new.appearance and not name.lower().endswith(MARKDOWN_AND_WORD)
    return is_plain and len(first_lines) == 2


def _dataset(
    name: str, revisions: dict[str, list[AnyCase]], made_from: Sequence[Source]
) -> Dataset:
    entries = [Entry(case, path) for path, cases in revisions.items() for case in cases]
    unchanged = sum(not cases for cases in revisions.values())
    return Dataset(name, _digest(entries), entries, FIELDS, made_from, unchanged, revisions.keys())


def _digest(entries: list[Entry]) -> str:
    return hashlib.sha256(ascii([entry.case for entry in entries]).encode()).hexdigest()
