"""Reads a text file or a Word file as a document."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.units import MIB, size_text
from stepeval_local.inputs.documents.word.appearance import Appearance
from stepeval_local.inputs.formats import decode, read_bytes, reading
from stepeval_local.inputs.rows import Unreadable

MARKDOWN_AND_WORD = (".md", ".markdown", ".mdown", ".docx")
MAX_TEXT_BYTES = 16 * MIB

_ZIP, _OLD_OR_LOCKED_WORD = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Document:
    text: str  # Line endings are converted to \n.
    appearance: Appearance | None = None  # Only a Word file has one.


def read_document(path: Source) -> Document:
    try:
        with reading(path), _opened(path) as file:
            return _document_in(file, Path(path).suffix.lower() == ".docx")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _opened(path: Source) -> BinaryIO:
    """Open a file. A pipe is read into memory, because reading a Word file needs seeking."""
    is_file = path != "-" and Path(path).is_file()
    return Path(path).open("rb") if is_file else io.BytesIO(read_bytes(path))


def _document_in(file: BinaryIO, is_named_as_word: bool) -> Document:
    start = file.read(len(_ZIP))
    file.seek(0)
    if start == _OLD_OR_LOCKED_WORD:
        raise Unreadable(
            "it has a password or is in an old Office format. Save it as .docx, with no password"
        )
    if start == _ZIP or is_named_as_word:
        # Imported here, so that a run without Word files does not wait for lxml.
        from stepeval_local.inputs.documents.word.reader import read_word

        return Document(*read_word(file))
    content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise Unreadable(f"it is larger than {size_text(MAX_TEXT_BYTES)}. Split it")
    return Document(decode(content).replace("\r\n", "\n").replace("\r", "\n"))
