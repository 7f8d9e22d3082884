"""Compares a file with its revision, and decides whether the judge or a person must see it."""

import codecs
import stat
from dataclasses import replace
from pathlib import Path, PurePath

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source, sha256_of
from stepeval_local.inputs.documents.case import case_of
from stepeval_local.inputs.documents.document import (
    MARKDOWN_AND_WORD,
    MAX_TEXT_BYTES,
    Document,
    read_document,
)
from stepeval_local.inputs.documents.folders import Link
from stepeval_local.inputs.documents.quoting import first_changed_line
from stepeval_local.inputs.documents.unseen import unseen_in_text, unseen_in_word
from stepeval_local.inputs.steps.framing import title_of
from stepeval_local.protocol.case import AnyCase, BadCase

_DOCUMENT_ENDINGS = (*MARKDOWN_AND_WORD, ".txt", ".text")
_MOST_NAMED = 10


def revision_in_folders(
    goal: str | None, name: str, reference: Path | Link | None, candidate: Path | Link | None
) -> list[AnyCase]:
    """Compare one file of two folders. If it cannot be read, it needs review instead of raising."""
    if reference is None or candidate is None:
        side, what = ("candidate", "removed") if reference else ("reference", "added")
        return [_review(name, f"The {side} folder has no such file, so {name} was {what}.")]
    if isinstance(reference, Link) or isinstance(candidate, Link):
        return [] if reference == candidate else [_review(name, f"The link {name} has changed.")]
    try:
        if not all(stat.S_ISREG(path.stat().st_mode) for path in (reference, candidate)):
            return [_review(name, f"{name} is not a regular file, so it cannot be compared.")]
        return revision(goal, name, reference, candidate)
    except OSError as error:
        return [_review(name, f"Cannot read {error.filename}: {error.strerror}.")]
    except InputError as error:
        return [_review(name, str(error))]


def revision(goal: str | None, name: str, reference: Source, candidate: Source) -> list[AnyCase]:
    """Return the cases for a revised file, or none if only the way it was saved differs."""
    if _are_identical(Path(reference), Path(candidate)):
        return []
    path = PurePath(name)
    # A file with no extension may be a runbook, but a dotfile such as .env is not.
    if path.suffix.lower() not in _DOCUMENT_ENDINGS and (path.suffix or path.name.startswith(".")):
        return _other_file(name, _plain_text(reference), _plain_text(candidate))
    old, new = read_document(reference), read_document(candidate)
    if not path.suffix and (old.text.startswith("#!") or new.text.startswith("#!")):
        return _other_file(name, old.text, new.text)
    return _document(goal or title_of(old.text) or Path(reference).stem, name, old, new)


def review_of(name: str, unseen: list[str], goal: str) -> list[AnyCase]:
    """Return a needs-review case that lists the changes in `unseen`, or none if it is empty."""
    named = [*dict.fromkeys(unseen)]
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED:,} more"]
    message = f"The judge cannot be shown the change to {'; '.join(named)}."
    return [_review(name, message, goal)] if named else []


def _review(name: str, message: str, goal: str | None = None) -> BadCase:
    return BadCase(message, goal, id=name, kind="needs_review")


def _document(goal: str, name: str, old: Document, new: Document) -> list[AnyCase]:
    unseen = unseen_in_word(old, new)
    if old.text.rstrip("\n") == new.text.rstrip("\n"):
        return review_of(name, unseen, goal)
    case = case_of(goal, old.text, new.text)
    if isinstance(case, BadCase):
        return [_review(name, f"{name} has changed, and cannot be judged. {case.problem}", goal)]
    judged = [replace(case, id=name)] if case.reference_steps != case.candidate_steps else []
    return [*judged, *review_of(name, [*unseen_in_text(case, old, new), *unseen], goal)]


def _other_file(name: str, old: str | None, new: str | None) -> list[AnyCase]:
    """Compare a file that is not a document. Its lines are not quoted, as it may hold passwords."""
    place = ""
    if old is not None and new is not None:
        if old.removesuffix("\n") == new.removesuffix("\n"):
            return []
        place = f" at line {first_changed_line(old, new):,}"
    message = f"{name} has changed{place}, and the judge reads only Markdown, text and .docx."
    return [_review(name, message)]


def _plain_text(path: Source) -> str | None:
    """Read a file as Latin-1 with plain line endings. Return None if it is binary or too large."""
    with Path(path).open("rb") as file:
        content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES or b"\0" in content:
        return None
    text = content.removeprefix(codecs.BOM_UTF8).decode("latin-1")
    return text.replace("\r\n", "\n")


def _are_identical(reference: Path, candidate: Path) -> bool:
    """Whether two regular files have the same bytes. A pipe is left unread, and gives False."""
    if not reference.is_file() or not candidate.is_file():
        return False
    has_same_size = reference.stat().st_size == candidate.stat().st_size
    return has_same_size and sha256_of(reference) == sha256_of(candidate)
