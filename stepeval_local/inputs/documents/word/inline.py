"""Converts the inside of a paragraph to text: its runs, links, fields, equations and pictures."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from stepeval_local.inputs.documents.word.equations import equation_text, unwritten_parts
from stepeval_local.inputs.documents.word.fields import Field, link_text
from stepeval_local.inputs.documents.word.fingerprints import digest_of
from stepeval_local.inputs.documents.word.markup import (
    MATH,
    RELATION,
    Element,
    W,
    child_of,
    name_of,
    tags,
)
from stepeval_local.inputs.documents.word.package import Package
from stepeval_local.inputs.documents.word.recorder import EARLIER_FORMATTING, Recorder
from stepeval_local.inputs.documents.word.styles import Styles, TextFormat
from stepeval_local.inputs.documents.word.symbols import shown_character, shown_text
from stepeval_local.inputs.rows import Unreadable
from stepeval_local.protocol.case import MAX_CHARACTERS

_DEEPEST_FIELDS = 50
_ALTERNATIVES = "{http://schemas.openxmlformats.org/markup-compatibility/2006}AlternateContent"
_CHARACTERS = {f"{W}tab": " ", f"{W}ptab": " ", f"{W}br": "\n", f"{W}cr": "\n"}
_CHARACTERS |= {f"{W}noBreakHyphen": "-", f"{W}softHyphen": ""}
_PICTURES = tags("drawing", "pict", "object")


class RunStyle(NamedTuple):
    text_format: TextFormat = TextFormat()
    look: str = ""  # A digest of all its formatting.


class Span(NamedTuple):
    text: str
    style: RunStyle


_PLAIN = RunStyle()


class InlineWriter:
    """Collects the text of one paragraph at a time. A field may continue into the next one."""

    def __init__(self, package: Package, styles: Styles, recorder: Recorder) -> None:
        self._package, self._styles, self._recorder = package, styles, recorder
        self._characters = 0
        self._fields: list[Field] = []  # The fields that are still open.
        self._known_styles: dict[tuple[str, Element | None], RunStyle] = {}
        self.notes: dict[tuple[str, str], int] = {}  # Each cited note's number, by its kind and id.
        # These belong to the paragraph that is being read.
        self.paragraph_styles: Sequence[Element] = ()
        self._spans: list[Span] = []
        self._text_boxes: list[Element] = []

    @property
    def has_content(self) -> bool:
        return bool(self._spans or self._text_boxes)

    def end_paragraph(self, properties: Element | None) -> tuple[str, list[Element]]:
        """Return the paragraph's text as Markdown, and the text boxes that are anchored in it."""
        spans, text_boxes = self._spans, self._text_boxes
        self._spans, self._text_boxes = [], []
        merged = [
            Span("".join(span.text for span in alike), style)
            for style, alike in groupby(spans, lambda span: span.style)
        ]
        self._recorder.end_paragraph(properties, [(span.text, span.style.look) for span in merged])
        return _marked(merged).rstrip().lstrip("\n"), text_boxes

    def read(self, element: Element, style: RunStyle = _PLAIN) -> None:
        tag = element.tag
        if tag == f"{W}r":
            self._read_children(element, self._style_of(element))
        elif tag == f"{W}t":
            self._write(shown_text(element.text or "", style.text_format), style)
        elif tag in _CHARACTERS:
            self._recorder.marks.append(self._recorder.digest(element))
            self._write(_CHARACTERS[tag], style)
        elif tag == f"{W}sym":
            code = int(element.get(f"{W}char", "20")[-4:], 16)
            self._recorder.marks.append(self._recorder.digest(element))
            self._write(shown_character(code, element.get(f"{W}font", "")), style)
        elif tag == f"{W}hyperlink":
            self._link(element, style)
        elif tag in (f"{W}fldChar", f"{W}instrText", f"{W}fldSimple"):
            self._field_part(element, style)
        elif tag in (f"{W}footnoteReference", f"{W}endnoteReference"):
            note = name_of(element).removesuffix("Reference"), element.get(f"{W}id", "")
            self._write(f"[^{self.notes.setdefault(note, len(self.notes) + 1)}]", _PLAIN)
        elif tag in (f"{MATH}oMath", f"{MATH}oMathPara"):
            self._equation(element, style)
        elif tag in _PICTURES or tag == _ALTERNATIVES:
            self._picture(element, style)
        else:
            self._recorder.note_unknown(element)
            self._read_children(element, style)

    def _read_children(self, parent: Element, style: RunStyle) -> None:
        for child in self._recorder.content_of(parent):
            self.read(child, style)

    def _style_of(self, run: Element) -> RunStyle:
        look = self._recorder.digest(child_of(run, "rPr"), EARLIER_FORMATTING)
        key = look, self.paragraph_styles[0] if self.paragraph_styles else None
        if key not in self._known_styles:
            text_format = self._styles.text_format(run, self.paragraph_styles)
            self._known_styles[key] = RunStyle(text_format, look)
        return self._known_styles[key]

    def _link(self, link: Element, style: RunStyle) -> None:
        first = len(self._spans)
        self._read_children(link, style)
        relation = self._package.relations(self._recorder.part).get(link.get(f"{RELATION}id"))
        shown = "".join(span.text for span in self._spans[first:])
        address = relation.target if relation else ""
        self._write(link_text(shown, address, link.get(f"{W}anchor")), style)
        self._recorder.note_attributes(link, known=(f"{RELATION}id", f"{W}anchor", f"{W}history"))

    def _field_part(self, element: Element, style: RunStyle) -> None:
        """Read a field's start, code, separator or end. They may be in different paragraphs."""
        mark = element.get(f"{W}fldCharType")
        if element.tag == f"{W}fldSimple":
            self._fields.append(Field(None, [element.get(f"{W}instr", "")], result_parts=[]))
            self._read_children(element, style)
            self._end_field(style)
        elif mark == "begin":
            if len(self._fields) >= _DEEPEST_FIELDS:
                raise ValueError(f"its fields are nested more than {_DEEPEST_FIELDS} deep")
            self._fields.append(Field(child_of(element, "ffData")))
            if len(element):
                self._recorder.note("a form field", element, without=("result", "checked"))
        elif not self._fields:
            self._recorder.note_unknown(element)
        elif element.tag == f"{W}instrText":
            self._fields[-1].code_parts.append(element.text or "")
        elif mark == "separate":
            self._fields[-1].result_parts = []
        else:
            self._end_field(style)

    def _end_field(self, style: RunStyle) -> None:
        field = self._fields.pop()
        if not field.is_shown_in_full:
            self._recorder.appearance.contents["a field's code"].append(digest_of(field.code))
        # The bookmarks of a table of contents get new names whenever it is updated.
        kept = (
            self._recorder.appearance.layout if field.kind == "HYPERLINK" else self._recorder.marks
        )
        kept.append(re.sub(r"_Toc[0-9]+", "", field.code))
        self._write(field.closing_text(), style)

    def require_ended_fields(self) -> None:
        if self._fields:
            raise ValueError("one of its fields has no end mark")

    def _equation(self, equation: Element, style: RunStyle) -> None:
        self._recorder.marks.append(self._recorder.digest(equation))
        for part in unwritten_parts(equation):
            self._recorder.note("an equation's layout", part, without=("t",))
        follows_word = bool(self._spans) and self._spans[-1].text[-1].isalnum()
        self._write(f"{' ' if follows_word else ''}{equation_text(equation)}", style)

    def _picture(self, picture: Element, style: RunStyle) -> None:
        shown = picture[0] if picture.tag == _ALTERNATIVES and len(picture) else picture
        if picture.tag == _ALTERNATIVES and not any(each.tag in _PICTURES for each in shown):
            # Newer content, such as an emoji. Its last alternative is in the oldest markup.
            self._recorder.note_unknown(picture)
            self._read_children(picture[-1] if len(picture) else picture, style)
            return
        boxes = list(_text_boxes_in(shown))
        self._text_boxes += boxes
        self._recorder.note(
            "a text box" if boxes else "a picture", picture, without=("txbxContent",)
        )
        if not boxes:
            described = shown.find(".//{*}docPr[@descr]")
            description = "" if described is None else " ".join(described.get("descr").split())
            self._write(f"![{description}](picture)", style)

    def _write(self, text: str, style: RunStyle) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise Unreadable(f"it has more than {MAX_CHARACTERS:,} characters. Split it")
        for field in reversed(self._fields):
            if field.result_parts is None:  # One field's result is part of another's code.
                field.code_parts.append(text)
                return
            field.result_parts.append(text)
        if text:
            self._spans.append(Span(text, style))


def _text_boxes_in(element: Element) -> Iterator[Element]:
    for child in element:
        if child.tag == f"{W}txbxContent":
            yield child
        else:
            yield from _text_boxes_in(child)


def _marked(spans: Sequence[Span]) -> str:
    def meaning(span: Span) -> TextFormat:
        return span.style.text_format._replace(ascii_font="", other_font="")

    return "".join(
        text_format.marked("".join(span.text for span in alike))
        for text_format, alike in groupby(spans, meaning)
    )
