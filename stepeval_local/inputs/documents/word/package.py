"""Reads the parts inside a .docx file, within limits on time and memory."""

import hashlib
import posixpath
import zipfile
from typing import NamedTuple
from urllib.parse import unquote

from lxml import etree

from stepeval_local._util.units import GIB, MIB, size_text
from stepeval_local.inputs.documents.word.markup import MATH, RELATION, Element, W
from stepeval_local.inputs.rows import Unreadable

MAX_PARTS = 10_000
MAX_UNPACKED_BYTES = 2 * GIB  # Pictures are never held in memory, so this only limits the time.
MAX_XML_BYTES = 64 * MIB
MAX_XML_NODES = 1_500_000  # Each takes up to 250 bytes, however short it is in the file.

# A Strict file has the same elements in other namespaces.
_STRICT_NAMESPACES = {
    b'"http://purl.oclc.org/ooxml/wordprocessingml/main"': W,
    b'"http://purl.oclc.org/ooxml/officeDocument/math"': MATH,
    b'"http://purl.oclc.org/ooxml/officeDocument/relationships"': RELATION,
}


class Relation(NamedTuple):
    kind: str  # Such as "image" or "styles".
    target: str  # A part's name, or an address.
    is_part: bool


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        members = [member for member in archive.infolist() if not member.is_dir()]
        self._archive = archive
        self.parts = {_part_name(member.filename): member for member in members}
        if len(self.parts) < len(members):
            raise ValueError("two of its parts have the same name")
        if len(members) > MAX_PARTS:
            raise Unreadable(f"it has more than {MAX_PARTS:,} parts. Split it")
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise Unreadable(f"it unpacks to more than {size_text(MAX_UNPACKED_BYTES)}. Split it")
        # zipfile cannot limit how much the other methods unpack at once.
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise ValueError("it is compressed in a way that Word does not use")
        self._xml_bytes = self._xml_nodes = 0
        self._trees: dict[str, Element] = {}
        self._relations: dict[str, dict[str, Relation]] = {}

    def xml(self, part: str) -> Element:
        if part not in self._trees:
            parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
            root = etree.fromstring(self._xml_content(part), parser)
            if root.getroottree().docinfo.doctype:
                raise ValueError(f"{part} declares a document type")
            self._trees[part] = root
        return self._trees[part]

    def sha256(self, part: str) -> str:
        digest = hashlib.sha256()
        with self._archive.open(self.parts[part]) as content:
            while chunk := content.read(MIB):
                digest.update(chunk)
        return digest.hexdigest()

    def relations(self, part: str) -> dict[str, Relation]:
        """Return what a part refers to, by id. The part "" means the whole file."""
        if part not in self._relations:
            folder, name = posixpath.split(part)
            table = posixpath.join(folder, "_rels", f"{name}.rels")
            rows = self.xml(table) if table in self.parts else []
            self._relations[part] = {row.get("Id"): self._relation(row, folder) for row in rows}
        return self._relations[part]

    def related(self, part: str, kind: str) -> str | None:
        relations = self.relations(part).values()
        return next((each.target for each in relations if each.kind == kind and each.is_part), None)

    def _relation(self, row: Element, folder: str) -> Relation:
        kind, target = row.get("Type", "").rpartition("/")[2], row.get("Target", "")
        part = _part_name(posixpath.normpath(posixpath.join("/", folder, target)))
        is_part = row.get("TargetMode") != "External" and part in self.parts
        return Relation(kind, part if is_part else target, is_part)

    def _xml_content(self, part: str) -> bytes:
        member = self.parts[part]
        self._xml_bytes += member.file_size
        if self._xml_bytes > MAX_XML_BYTES:
            raise Unreadable(f"its text unpacks to more than {size_text(MAX_XML_BYTES)}. Split it")
        with self._archive.open(member) as packed:
            content = packed.read(member.file_size)  # Read no more than its stated size.
        self._xml_nodes += content.count(b"<") + content.count(b"=")
        if self._xml_nodes > MAX_XML_NODES:
            raise Unreadable(f"it has more than {MAX_XML_NODES:,} tags and attributes. Split it")
        for strict, usual in _STRICT_NAMESPACES.items():
            content = content.replace(strict, f'"{usual.strip("{}")}"'.encode())
        return content


def _part_name(path: str) -> str:
    return unquote(path).lstrip("/").lower()
