"""A document's text as Markdown. Whatever is not written out is noted in its `Appearance`."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from stepeval_local.datasets.documents.word.appearance import Appearance
from stepeval_local.datasets.documents.word.equations import equation_text, unwritten_parts
from stepeval_local.datasets.documents.word.fields import Field, link_text
from stepeval_local.datasets.documents.word.fingerprints import (
    Fingerprints,
    attributes_of,
    digest_of,
    is_incidental,
)
from stepeval_local.datasets.documents.word.markup import (
    MATH,
    RELATION,
    REMOVED,
    Element,
    W,
    child_of,
    name_of,
    number_in,
    value_of,
)
from stepeval_local.datasets.documents.word.outline import Outline
from stepeval_local.datasets.documents.word.package import Package
from stepeval_local.datasets.documents.word.styles import Styles, TextFormat
from stepeval_local.datasets.documents.word.symbols import shown_character, shown_text
from stepeval_local.datasets.documents.word.tables import table_blocks
from stepeval_local.datasets.rows import Unreadable
from stepeval_local.protocol.case import MAX_CHARACTERS

_MOST_COLUMNS = 63  # Word's own limit.
_DEEPEST_FIELDS = 50
_ALTERNATIVES = "{http://schemas.openxmlformats.org/markup-compatibility/2006}AlternateContent"


def _tags(*names: str) -> set[str]:
    return {W + name for name in names}


_CHARACTERS = {f"{W}tab": " ", f"{W}ptab": " ", f"{W}br": "\n", f"{W}cr": "\n"}
_CHARACTERS |= {f"{W}noBreakHyphen": "-", f"{W}softHyphen": ""}
_WRAPPERS = _tags("ins", "moveTo", "sdt", "sdtContent", "smartTag", "customXml")
_PICTURES = _tags("drawing", "pict", "object")
# These are read with the paragraph, run or table that they describe.
_PROPERTIES = _tags("pPr", "rPr", "tblPr", "tblGrid", "tblPrEx", "trPr", "tcPr")
_LAYOUT_MARKS = _tags(
    *("bookmarkStart", "sdtEndPr", "smartTagPr", "customXmlPr"),
    *("moveFromRangeStart", "moveFromRangeEnd", "moveToRangeStart", "moveToRangeEnd"),
    *("footnoteRef", "endnoteRef", "separator", "continuationSeparator"),
)
_UNSHOWN = {f"{W}sdtPr": "a form control", f"{W}altChunk": "an embedded document"}
_UNSHOWN |= dict.fromkeys(
    _tags("commentRangeStart", "commentRangeEnd", "commentReference"), "a comment"
)
_EARLIER_FORMATTING = ("pPrChange", "rPrChange")
_WIDTHS = ("tblW", "tcW", "trHeight")  # Word fits these to the text.


class _Style(NamedTuple):
    """Of a run of text."""

    text_format: TextFormat = TextFormat()
    look: str = ""


class _Span(NamedTuple):
    text: str
    style: _Style


class BodyWriter:
    """Writes out one part: the document itself, or its footnotes or endnotes."""

    def __init__(
        self,
        package: Package,
        part: str,
        styles: Styles,
        outline: Outline,
        fingerprints: Fingerprints,
        appearance: Appearance,
    ) -> None:
        self._package, self._part, self._styles = package, part, styles
        self._outline, self._fingerprints, self._appearance = outline, fingerprints, appearance
        self._characters = 0
        self._fields: list[Field] = []  # Those that have begun and not ended.
        self._known_styles: dict[tuple[str, Element | None], _Style] = {}
        # Of the paragraph that is being read.
        self._paragraph_styles: Sequence[Element] = ()
        self._spans: list[_Span] = []
        self._marks: list[str] = []
        self._text_boxes: list[Element] = []
        self.notes: dict[tuple[str, str], int] = {}  # Each cited note's number, by its kind and id.

    def blocks(self, parent: Element) -> list[str]:
        blocks: list[str] = []
        for element in self._unwrapped(parent):
            if element.tag == f"{W}p":
                blocks += self._paragraph(element)
            elif element.tag == f"{W}tbl":
                blocks += self._table(element)
            elif element.tag == f"{W}sectPr":
                self._section(element)
            elif element.find(f".//{W}p") is not None:
                self._note_unknown(element)
                blocks += self.blocks(element)
            else:
                self._inline(element, _Style())
        blocks += self._finish_paragraph(None) if self._spans or self._text_boxes else []
        return [block for block in blocks if block.strip()]

    def _unwrapped(self, parent: Element) -> Iterator[Element]:
        """The children that hold content, with tracked changes accepted."""
        for child in parent:
            if child.tag in _PROPERTIES or is_incidental(child):
                continue
            if child.tag in _WRAPPERS:
                self._appearance.layout.append(child.tag)
                yield from self._unwrapped(child)
            elif child.tag in _LAYOUT_MARKS or _is_removed(child):
                self._appearance.layout.append(self._digest(child))
            elif child.tag in _UNSHOWN:
                self._note(_UNSHOWN[child.tag], child, without=("checked", "showingPlcHdr"))
                self._appearance.layout.append(self._digest(child))
            else:
                if child.tag in (f"{W}p", f"{W}r", f"{W}t", f"{W}tbl", f"{W}tr", f"{W}tc"):
                    self._note_attributes(child)
                yield child

    def _paragraph(self, paragraph: Element) -> list[str]:
        self._paragraph_styles = self._styles.of_paragraph(paragraph)
        for child in self._unwrapped(paragraph):
            self._inline(child, _Style())
        self._appearance.layout += map(self._digest, paragraph.iterchildren(f"{W}pPr"))
        if (section := child_of(paragraph, "pPr", "sectPr")) is not None:
            self._section(section)
        end_mark = child_of(paragraph, "pPr", "rPr")
        if end_mark is not None and any(each.tag in REMOVED for each in end_mark):
            return []  # Its text runs on into the next paragraph.
        return self._finish_paragraph(paragraph)

    def _finish_paragraph(self, paragraph: Element | None) -> list[str]:
        spans, marks, text_boxes = self._spans, self._marks, self._text_boxes
        self._spans, self._marks, self._text_boxes = [], [], []
        merged = [
            _Span("".join(span.text for span in alike), style)
            for style, alike in groupby(spans, lambda span: span.style)
        ]
        self._note_looks(child_of(paragraph, "pPr"), merged, marks)
        text = _marked(merged).rstrip().lstrip("\n")
        if paragraph is not None:
            text = self._outline.line(paragraph, self._paragraph_styles, text)
        return [text, *(block for box in text_boxes for block in self.blocks(box))]

    def _note_looks(
        self, properties: Element | None, spans: Sequence[_Span], marks: Sequence[str]
    ) -> None:
        text = "".join(span.text for span in spans)
        shape = self._digest(properties, ("numPr", "rPr", "sectPr", *_EARLIER_FORMATTING))
        label = self._digest(properties, ("sectPr", "ins", "moveTo", *_EARLIER_FORMATTING))
        look = digest_of(label, [(span.text, span.style.look) for span in spans], marks)
        self._appearance.layout.append(look)
        if text.strip():
            self._appearance.passages[text, look] += 1
        looks = [span.style.look for span in spans for _ in span.text]
        for first, second in pairwise(re.finditer(r"\S+", text)):
            shown = [[*dict.fromkeys(looks[slice(*word.span())])] for word in (first, second)]
            self._appearance.word_pairs[f"{first[0]} {second[0]}", f"{shape}{shown}"] += 1

    def _table(self, table: Element) -> list[str]:
        self._appearance.layout += map(self._digest, table.iterchildren(f"{W}tblPr", f"{W}tblGrid"))
        table_look = self._digest(child_of(table, "tblPr"), _WIDTHS)
        rows = [self._row(row, table_look) for row in self._children(table, "tr")]
        return table_blocks(rows)

    def _row(self, row: Element, table_look: str) -> list[list[str]]:
        """Each cell's blocks. A cell that spans several columns is followed by empty ones."""
        cells: list[list[str]] = []
        properties = list(row.iterchildren(f"{W}trPr", f"{W}tblPrEx"))
        for cell in self._children(row, "tc"):
            span = min(number_in(value_of(cell, "tcPr", "gridSpan"), default=1), _MOST_COLUMNS)
            blocks, cell_properties = self.blocks(cell), child_of(cell, "tcPr")
            cells += [blocks, *[[]] * (span - 1)]
            properties.append(cell_properties)
            if blocks:
                cell_look = table_look + self._digest(cell_properties, _WIDTHS)
                self._appearance.passages[f"| {' '.join(blocks)} |", cell_look] += 1
        self._appearance.layout += map(self._digest, properties)
        look = digest_of(table_look, [self._digest(each, _WIDTHS) for each in properties])
        self._appearance.passages[" | ".join(map(" ".join, cells)), look] += 1
        return cells

    def _children(self, parent: Element, name: str) -> Iterator[Element]:
        for child in self._unwrapped(parent):
            if child.tag == W + name:
                yield child
            else:
                self._note_unknown(child)

    def _section(self, section: Element) -> None:
        references = {"headerReference": "a page header", "footerReference": "a page footer"}
        for child in section:
            if name := references.get(name_of(child)):
                self._note(name, child)
        self._appearance.setup["the page layout"].append(self._digest(section, references))

    def _inline(self, element: Element, style: _Style) -> None:
        tag = element.tag
        if tag == f"{W}r":
            self._inline_children(element, self._style_of(element))
        elif tag == f"{W}t":
            self._write(shown_text(element.text or "", style.text_format), style)
        elif tag in _CHARACTERS:
            self._marks.append(self._digest(element))
            self._write(_CHARACTERS[tag], style)
        elif tag == f"{W}sym":
            code = int(element.get(f"{W}char", "20")[-4:], 16)
            self._marks.append(self._digest(element))
            self._write(shown_character(code, element.get(f"{W}font", "")), style)
        elif tag == f"{W}hyperlink":
            self._link(element, style)
        elif tag in (f"{W}fldChar", f"{W}instrText", f"{W}fldSimple"):
            self._field_part(element, style)
        elif tag in (f"{W}footnoteReference", f"{W}endnoteReference"):
            note = name_of(element).removesuffix("Reference"), element.get(f"{W}id", "")
            self._write(f"[^{self.notes.setdefault(note, len(self.notes) + 1)}]", _Style())
        elif tag in (f"{MATH}oMath", f"{MATH}oMathPara"):
            self._equation(element, style)
        elif tag in _PICTURES or tag == _ALTERNATIVES:
            self._picture(element, style)
        else:
            self._note_unknown(element)
            self._inline_children(element, style)

    def _inline_children(self, parent: Element, style: _Style) -> None:
        for child in self._unwrapped(parent):
            self._inline(child, style)

    def _style_of(self, run: Element) -> _Style:
        look = self._digest(child_of(run, "rPr"), _EARLIER_FORMATTING)
        key = look, self._paragraph_styles[0] if self._paragraph_styles else None
        if key not in self._known_styles:
            text_format = self._styles.text_format(run, self._paragraph_styles)
            self._known_styles[key] = _Style(text_format, look)
        return self._known_styles[key]

    def _link(self, link: Element, style: _Style) -> None:
        first = len(self._spans)
        self._inline_children(link, style)
        relation = self._package.relations(self._part).get(link.get(f"{RELATION}id"))
        shown = "".join(span.text for span in self._spans[first:])
        address = relation.target if relation else ""
        self._write(link_text(shown, address, link.get(f"{W}anchor")), style)
        self._note_attributes(link, known=(f"{RELATION}id", f"{W}anchor", f"{W}history"))

    def _field_part(self, element: Element, style: _Style) -> None:
        """A field is a code and its result, between marks that may lie in different paragraphs."""
        mark = element.get(f"{W}fldCharType")
        if element.tag == f"{W}fldSimple":
            self._fields.append(Field(None, [element.get(f"{W}instr", "")], result_parts=[]))
            self._inline_children(element, style)
            self._end_field(style)
        elif mark == "begin":
            if len(self._fields) >= _DEEPEST_FIELDS:
                raise ValueError("its fields never end")
            self._fields.append(Field(child_of(element, "ffData")))
            if len(element):
                self._note("a form field", element, without=("result", "checked"))
        elif not self._fields:
            self._note_unknown(element)
        elif element.tag == f"{W}instrText":
            self._fields[-1].code_parts.append(element.text or "")
        elif mark == "separate":
            self._fields[-1].result_parts = []
        else:
            self._end_field(style)

    def _end_field(self, style: _Style) -> None:
        field = self._fields.pop()
        if not field.is_shown_in_full:
            self._appearance.contents["a field's code"].append(digest_of(field.code))
        # The bookmarks of a table of contents get new names whenever it is updated.
        kept = self._appearance.layout if field.kind == "HYPERLINK" else self._marks
        kept.append(re.sub(r"_Toc[0-9]+", "", field.code))
        self._write(field.closing_text(), style)

    def require_ended_fields(self) -> None:
        if self._fields:
            raise ValueError("a field in it never ends")

    def _equation(self, equation: Element, style: _Style) -> None:
        self._marks.append(self._digest(equation))
        for part in unwritten_parts(equation):
            self._note("an equation's layout", part, without=("t",))
        follows_word = bool(self._spans) and self._spans[-1].text[-1].isalnum()
        self._write(f"{' ' if follows_word else ''}{equation_text(equation)}", style)

    def _picture(self, picture: Element, style: _Style) -> None:
        shown = picture[0] if picture.tag == _ALTERNATIVES and len(picture) else picture
        if picture.tag == _ALTERNATIVES and not any(each.tag in _PICTURES for each in shown):
            # Newer content, such as an emoji. Its last alternative is in the oldest markup.
            self._note_unknown(picture)
            self._inline_children(picture[-1] if len(picture) else picture, style)
            return
        boxes = list(_text_boxes_in(shown))
        self._text_boxes += boxes
        self._note("a text box" if boxes else "a picture", picture, without=("txbxContent",))
        if not boxes:
            described = shown.find(".//{*}docPr[@descr]")
            description = "" if described is None else " ".join(described.get("descr").split())
            self._write(f"![{description}](picture)", style)

    def _write(self, text: str, style: _Style) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise Unreadable(f"it has more than {MAX_CHARACTERS:,} characters. Split it")
        for field in reversed(self._fields):
            if field.result_parts is None:  # One field's result is part of another's code.
                field.code_parts.append(text)
                return
            field.result_parts.append(text)
        if text:
            self._spans.append(_Span(text, style))

    def _note(self, name: str, element: Element, without: Collection[str] = ()) -> None:
        digest = self._digest(element, without)
        self._appearance.contents[name].append(digest)
        self._marks.append(name)  # So that moving it to another paragraph is a change.

    def _note_unknown(self, element: Element) -> None:
        self._note(f'an element of the kind "{name_of(element)}"', element)

    def _note_attributes(self, element: Element, known: Collection[str] = ()) -> None:
        if unknown := [each for each in attributes_of(element) if each[0] not in known]:
            name = f'a setting of an element of the kind "{name_of(element)}"'
            self._appearance.contents[name].append(digest_of(unknown))

    def _digest(self, element: Element | None, without: Collection[str] = ()) -> str:
        return self._fingerprints.of(element, self._part, without)


def _is_removed(element: Element) -> bool:
    if element.tag == f"{W}tr":
        return child_of(element, "trPr", "del") is not None
    if element.tag == f"{W}tc":
        return child_of(element, "tcPr", "cellDel") is not None
    return element.tag in REMOVED


def _text_boxes_in(element: Element) -> Iterator[Element]:
    for child in element:
        if child.tag == f"{W}txbxContent":
            yield child
        else:
            yield from _text_boxes_in(child)


def _marked(spans: Sequence[_Span]) -> str:
    def meaning(span: _Span) -> TextFormat:
        return span.style.text_format._replace(ascii_font="", other_font="")

    return "".join(
        text_format.marked("".join(span.text for span in alike))
        for text_format, alike in groupby(spans, meaning)
    )
