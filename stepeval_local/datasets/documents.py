"""Two documents as a case, and two folders of them as a dataset."""

import hashlib
import os
import unicodedata
from dataclasses import replace
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.terminal import log, one_line
from stepeval_local._util.units import counted
from stepeval_local.datasets.cases import Entry
from stepeval_local.datasets.dataset import Dataset
from stepeval_local.datasets.formats import decode
from stepeval_local.datasets.single import FIELDS, case_from_values
from stepeval_local.datasets.sources import read_bytes, reading
from stepeval_local.datasets.steps.framing import title_of
from stepeval_local.protocol.case import BadCase

_READABLE = (".md", ".markdown", ".mdown", ".txt", ".text", ".docx")
# If one of these has changed, a gate must not pass over it.
_UNREADABLE = tuple(
    f".{ending}"
    for ending in [
        "adoc",
        "asciidoc",
        "doc",
        "docm",
        "htm",
        "html",
        "ipynb",
        "mdx",
        "odt",
        "org",
        "pages",
        "pdf",
        "rst",
        "rtf",
        "tex",
    ]
)


def load_documents(goal: str | None, reference: Source, candidate: Source) -> Dataset:
    are_folders = [Path(each).is_dir() for each in (reference, candidate)]
    if any(are_folders) and not all(are_folders):
        raise InputError("--reference and --candidate must be two files or two folders.")
    if all(are_folders):
        name, pairs = Path(candidate).resolve().name, _pairs(Path(reference), Path(candidate))
        found = [_folder_entry(goal, path, *pair) for path, pair in pairs.items()]
    elif goal is None:
        name = "case"
        found = [_entry(goal, Path(candidate).name, read_bytes(reference), read_bytes(candidate))]
    else:  # One case, which is judged even if its two sides are alike.
        texts = (_text(each, read_bytes(each)) for each in (reference, candidate))
        entry = case_from_values(goal, *texts)
        return Dataset("case", _digest([entry]), [entry], FIELDS)
    entries = [entry for entry in found if entry]
    return Dataset(name, _digest(entries), entries, FIELDS, len(found) - len(entries))


def documents_in(source: Source) -> list[Source]:
    """The files that a source stands for."""
    return [*_listed(Path(source))[0].values()] if Path(source).is_dir() else [source]


def _pairs(reference: Path, candidate: Path) -> dict[str, tuple[Path | None, Path | None]]:
    (references, ignored), (candidates, more) = _listed(reference), _listed(candidate)
    if not references and not candidates:
        raise InputError(f"Neither folder has a document ({', '.join(_READABLE)}).")
    if others := sorted({*ignored, *more}):
        log.info(
            "Passed over %s of other kinds: %s",
            counted(len(others), "file"),
            one_line(", ".join(others)),
        )
    return {
        name: (references.get(name), candidates.get(name))
        for name in sorted({*references, *candidates})
    }


def _listed(folder: Path) -> tuple[dict[str, Path], list[str]]:
    """Documents by their path in the folder, and other files, but no hidden file or Word lock."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    documents, others = {}, []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = (name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in files if not name.startswith((".", "~$"))):
            # macOS may store an accent apart from its letter.
            name = unicodedata.normalize("NFC", path.relative_to(folder).as_posix())
            if path.suffix.lower() in ("", *_READABLE, *_UNREADABLE):
                documents[name] = path
            else:
                others.append(name)
    return documents, others


def _folder_entry(
    goal: str | None, name: str, reference: Path | None, candidate: Path | None
) -> Entry | None:
    if not reference or not candidate:
        side = "candidate" if reference else "reference"
        return Entry(BadCase(f"The {side} folder has no such file.", id=name), name)
    try:
        return _entry(goal, name, read_bytes(reference), read_bytes(candidate))
    except InputError as error:
        return Entry(BadCase(str(error), id=name), name)


def _entry(goal: str | None, name: str, reference: bytes, candidate: bytes) -> Entry | None:
    """None if both sides have the same text, however it was saved."""
    if reference == candidate:
        return None
    if name.lower().endswith(_UNREADABLE):
        raise InputError(f"{name} has changed, and only Markdown, text and .docx can be read.")
    old, new = _text(f"the reference for {name}", reference), _text(name, candidate)
    if old.rstrip().splitlines() == new.rstrip().splitlines():
        return None
    if not (goal := goal or title_of(old)):
        raise InputError(
            f"The reference for {name} has no title: a heading, or a short line apart, at its "
            "start. Give it one, or pass --goal."
        )
    case = case_from_values(goal, old, new).case
    return Entry(replace(case, id=name), name)


def _text(name: object, content: bytes) -> str:
    with reading(name):
        if content.startswith(b"PK\x03\x04"):
            from stepeval_local.datasets.word import word_as_markdown

            return word_as_markdown(content)
        return decode(content)


def _digest(entries: list[Entry]) -> str:
    return hashlib.sha256(ascii([entry.case for entry in entries]).encode()).hexdigest()
