"""Digests of Word's XML that stay the same when a file is only saved again.

Only what is listed here is ignored, so a change to an unknown element is still detected.
"""

import hashlib
import re
from collections.abc import Collection, Iterator

from stepeval_local.inputs.documents.word.markup import RELATION, Element, W, child_of, name_of
from stepeval_local.inputs.documents.word.package import Package

# Marks that Word adds for its own use: revision ids, spelling, and where pages last broke.
_INCIDENTAL_TAGS = {
    W + name
    for name in (
        *("rsid", "rsids", "nsid", "tmpl", "id"),
        *("proofErr", "noProof", "lang", "lastRenderedPageBreak", "bookmarkEnd"),
    )
}
_INCIDENTAL_ATTRIBUTE = re.compile(
    r"\}(?:rsid\w*|paraId|textId|anchorId|editId|durableId|tplc|tentative|hint"
    r"|space(?<=namespace\}space)|Ignorable|gfxdata|abstractNumId|spid)$"
    r"|^(?:ObjectID|ShapeID)$"
)
_RENUMBERED = ("docPr", "cNvPr", "shape")  # Pictures, whose ids Word changes when it saves.
_AUTOMATIC_BOOKMARKS = ("_GoBack", "_Hlk", "_Toc")
_STYLE_REFERENCES = {W + name for name in ("pStyle", "rStyle", "tblStyle", "basedOn")}
_PAGE_NUMBER = re.compile(r"\s*(?:PAGE|NUMPAGES|SECTIONPAGES)\b")


def digest_of(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def is_incidental(element: Element) -> bool:
    if element.tag == f"{W}bookmarkStart":
        return bool(element.get(f"{W}name", "").startswith(_AUTOMATIC_BOOKMARKS))
    return element.tag in _INCIDENTAL_TAGS


def attributes_of(element: Element) -> list[tuple[str, str]]:
    return sorted(each for each in element.items() if not _INCIDENTAL_ATTRIBUTE.search(each[0]))


class Fingerprints:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._parts: dict[str, str] = {}
        self.lists: dict[str, str] = {}  # Digests by list id, because Word renumbers lists.
        self.styles_in_use: set[str] = set()

    def of(self, element: Element | None, part: str, without: Collection[str] = ()) -> str:
        """Return the digest of an element in `part`, ignoring descendants named in `without`."""
        if element is None:
            return ""
        pieces = "".join(self._pieces(element, part, without))
        # Empty properties get the same digest as absent ones.
        return digest_of(pieces) if pieces else ""

    def of_part(self, part: str) -> str:
        if part not in self._parts:
            self._parts[part] = ""  # Parts may refer to each other in a circle.
            is_xml = part.endswith(".xml") and part.startswith(("word/", "customxml/"))
            self._parts[part] = (
                self.of(self._package.xml(part), part) if is_xml else self._package.sha256(part)
            )
        return self._parts[part]

    def _pieces(self, element: Element, part: str, without: Collection[str]) -> Iterator[str]:
        attributes = [(n, self._value(element, n, v, part)) for n, v in attributes_of(element)]
        text = element.text or ""
        inside = "".join(self._children(element, part, without))
        if attributes or inside or text.strip() or element.tag not in (f"{W}pPr", f"{W}rPr"):
            # XML cannot hold these control codes, so text cannot be mistaken for a tag.
            yield f"\1{element.tag}{attributes}\2"
            yield text.strip() if len(element) else text
            yield f"{inside}\3"

    def _children(self, parent: Element, part: str, without: Collection[str]) -> Iterator[str]:
        """Yield the children's pieces. Word splits runs anywhere, so those alike are merged."""
        current_look, is_page_number = None, bool(_PAGE_NUMBER.match(parent.get(f"{W}instr", "")))
        for child in _significant(parent, without):
            if child.tag != f"{W}r":
                current_look = None
                yield from self._pieces(child, part, without)
                yield (child.tail or "").strip()
                continue
            look = f"\4{self.of(child_of(child, 'rPr'), part)}{attributes_of(child)}\2"
            for item in _significant(child, (*without, "rPr")):
                if item.tag == f"{W}instrText" and _PAGE_NUMBER.match(item.text or ""):
                    is_page_number = True
                elif item.get(f"{W}fldCharType") == "end":
                    is_page_number = False
                if look != current_look:
                    current_look = look
                    yield look
                if item.tag != f"{W}t":
                    yield from self._pieces(item, part, without)
                elif not (is_page_number and (item.text or "").isdigit()):
                    yield item.text or ""

    def _value(self, element: Element, name: str, value: str, part: str) -> str:
        """Return an attribute's value. An id becomes its target's digest, or "" if it has none."""
        if element.tag in _STYLE_REFERENCES:
            self.styles_in_use.add(value)
        elif element.tag == f"{W}numId":
            return self.lists.get(value, value)
        elif name == f"{W}id" or (name == "id" and name_of(element) in _RENUMBERED):
            return ""
        elif (name.startswith(RELATION) or name.endswith("}relid")) and (
            relation := self._package.relations(part).get(value)
        ):
            return self.of_part(relation.target) if relation.is_part else digest_of(relation.target)
        return value


def _significant(parent: Element, without: Collection[str]) -> Iterator[Element]:
    return (each for each in parent if not is_incidental(each) and name_of(each) not in without)
