"""Helpers that write documents for tests and run the gate on them."""

import io
import struct
import zipfile
import zlib
from pathlib import Path

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from support import DATA

from stepeval_local import BadCase, Case
from stepeval_local.inputs.documents.loading import load_documents

FAULTS = DATA / "faults"
BODY = "word/document.xml"


def gate(reference="old", candidate="new", goal=None, exclude=()):
    """Return the cases that the judge would get, and the messages of those that need review."""
    dataset = load_documents(goal, reference, candidate, exclude)
    bad = [case for case in dataset.cases if isinstance(case, BadCase)]
    assert all(case.kind == "needs_review" for case in bad)
    judged = [case for case in dataset.cases if isinstance(case, Case)]
    return judged, [case.problem for case in bad]


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path)


def write(path, title, steps):
    if Path(path).suffix == ".docx":
        return save(word(steps, title), path)
    numbered = "".join(f"{number}. {step}\n" for number, step in enumerate(steps, 1))
    return put(path, f"# {title}\n\n{numbered}")


def word(steps=("Close the inlet valve.", "Open the tank."), title="Drain it"):
    document = docx.Document()
    document.add_heading(title, 0)
    for step in steps:
        document.add_paragraph(step, "List Number")
    return document


def save(document, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    document.save(str(path))
    return Path(path)


def elements(xml):
    return list(parse_xml(f"<w:p {nsdecls('w', 'r', 'm', 'w14')}>{xml}</w:p>"))


def run_of(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def edit_part(path, part, old, new):
    """Replace text in one part of a Word file. With no `old`, `new` is a part to add."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert not old or old.encode() in parts[part]
    parts[part] = parts[part].replace(old.encode(), new.encode()) if old else new.encode()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def png(shade):
    """A picture of one grey pixel."""
    header = struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(bytes([0, shade])), b"IEND"]
    packed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return io.BytesIO(b"\x89PNG\r\n\x1a\n" + b"".join(packed))
