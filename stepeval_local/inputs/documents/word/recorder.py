"""Records what a part of a Word file holds besides its text, so that every change is detected."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

from stepeval_local.inputs.documents.word.appearance import Appearance
from stepeval_local.inputs.documents.word.fingerprints import (
    Fingerprints,
    attributes_of,
    digest_of,
    is_incidental,
)
from stepeval_local.inputs.documents.word.markup import (
    REMOVED,
    Element,
    W,
    child_of,
    name_of,
    tags,
)

EARLIER_FORMATTING = ("pPrChange", "rPrChange")
_WRAPPERS = tags("ins", "moveTo", "sdt", "sdtContent", "smartTag", "customXml")
# These are read with the paragraph, run or table that they describe.
_PROPERTIES = tags("pPr", "rPr", "tblPr", "tblGrid", "tblPrEx", "trPr", "tcPr")
_LAYOUT_MARKS = tags(
    *("bookmarkStart", "sdtEndPr", "smartTagPr", "customXmlPr"),
    *("moveFromRangeStart", "moveFromRangeEnd", "moveToRangeStart", "moveToRangeEnd"),
    *("footnoteRef", "endnoteRef", "separator", "continuationSeparator"),
)
_UNSHOWN = {f"{W}sdtPr": "a form control", f"{W}altChunk": "an embedded document"}
_UNSHOWN |= dict.fromkeys(
    tags("commentRangeStart", "commentRangeEnd", "commentReference"), "a comment"
)


class Recorder:
    def __init__(self, part: str, fingerprints: Fingerprints, appearance: Appearance) -> None:
        self.part, self.appearance, self._fingerprints = part, appearance, fingerprints
        self.marks: list[str] = []  # What the current paragraph holds besides its text.

    def content_of(self, parent: Element) -> Iterator[Element]:
        """Yield the children that hold content, with tracked changes accepted. Record the rest."""
        for child in parent:
            if child.tag in _PROPERTIES or is_incidental(child):
                continue
            if child.tag in _WRAPPERS:
                self.appearance.layout.append(child.tag)
                yield from self.content_of(child)
            elif child.tag in _LAYOUT_MARKS or _is_removed(child):
                self.appearance.layout.append(self.digest(child))
            elif child.tag in _UNSHOWN:
                self.note(_UNSHOWN[child.tag], child, without=("checked", "showingPlcHdr"))
                self.appearance.layout.append(self.digest(child))
            else:
                if child.tag in (f"{W}p", f"{W}r", f"{W}t", f"{W}tbl", f"{W}tr", f"{W}tc"):
                    self.note_attributes(child)
                yield child

    def end_paragraph(self, properties: Element | None, spans: Sequence[tuple[str, str]]) -> None:
        """Record a paragraph's formatting. Each span is a text and a digest of its format."""
        text = "".join(words for words, _ in spans)
        shape = self.digest(properties, ("numPr", "rPr", "sectPr", *EARLIER_FORMATTING))
        label = self.digest(properties, ("sectPr", "ins", "moveTo", *EARLIER_FORMATTING))
        look = digest_of(label, spans, self.marks)
        self.marks = []
        self.appearance.layout.append(look)
        if text.strip():
            self.appearance.passages[text, look] += 1
        looks = [span_look for words, span_look in spans for _ in words]
        for first, second in pairwise(re.finditer(r"\S+", text)):
            shown = [[*dict.fromkeys(looks[slice(*word.span())])] for word in (first, second)]
            self.appearance.word_pairs[f"{first[0]} {second[0]}", f"{shape}{shown}"] += 1

    def note_section(self, section: Element) -> None:
        references = {"headerReference": "a page header", "footerReference": "a page footer"}
        for child in section:
            if name := references.get(name_of(child)):
                self.note(name, child)
        self.appearance.setup["the page layout"].append(self.digest(section, references))

    def note(self, name: str, element: Element, without: Collection[str] = ()) -> None:
        digest = self.digest(element, without)
        self.appearance.contents[name].append(digest)
        self.marks.append(name)  # So that moving it to another paragraph is a change.

    def note_layout(self, elements: Iterable[Element | None]) -> None:
        self.appearance.layout += map(self.digest, elements)

    def note_unknown(self, element: Element) -> None:
        self.note(f'an element of the kind "{name_of(element)}"', element)

    def note_attributes(self, element: Element, known: Collection[str] = ()) -> None:
        if unknown := [each for each in attributes_of(element) if each[0] not in known]:
            name = f'a setting of an element of the kind "{name_of(element)}"'
            self.appearance.contents[name].append(digest_of(unknown))

    def digest(self, element: Element | None, without: Collection[str] = ()) -> str:
        return self._fingerprints.of(element, self.part, without)


def _is_removed(element: Element) -> bool:
    if element.tag == f"{W}tr":
        return child_of(element, "trPr", "del") is not None
    if element.tag == f"{W}tc":
        return child_of(element, "tcPr", "cellDel") is not None
    return element.tag in REMOVED
