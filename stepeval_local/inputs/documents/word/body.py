"""Converts a document's paragraphs and tables to blocks of Markdown."""

import re
from collections.abc import Iterator, Sequence

from stepeval_local.inputs.documents.word.fingerprints import digest_of
from stepeval_local.inputs.documents.word.inline import InlineWriter
from stepeval_local.inputs.documents.word.markup import (
    REMOVED,
    Element,
    W,
    child_of,
    number_in,
    value_of,
)
from stepeval_local.inputs.documents.word.outline import Outline
from stepeval_local.inputs.documents.word.package import Package
from stepeval_local.inputs.documents.word.recorder import Recorder
from stepeval_local.inputs.documents.word.styles import Styles

Cell = Sequence[str]  # A cell's paragraphs, and any tables inside it.

_MOST_COLUMNS = 63  # Word's own limit.
_WIDTHS = ("tblW", "tcW", "trHeight")  # Word resizes these to fit the text, so they are ignored.


class BodyWriter:
    """Converts one part of the file to Markdown: the main text, the footnotes or the endnotes."""

    def __init__(
        self, package: Package, styles: Styles, outline: Outline, recorder: Recorder
    ) -> None:
        self._styles, self._outline, self._recorder = styles, outline, recorder
        self.inline = InlineWriter(package, styles, recorder)

    def blocks(self, parent: Element) -> list[str]:
        blocks: list[str] = []
        for element in self._recorder.content_of(parent):
            if element.tag == f"{W}p":
                blocks += self._paragraph(element)
            elif element.tag == f"{W}tbl":
                blocks += self._table(element)
            elif element.tag == f"{W}sectPr":
                self._recorder.note_section(element)
            elif element.find(f".//{W}p") is not None:
                self._recorder.note_unknown(element)
                blocks += self.blocks(element)
            else:
                self.inline.read(element)
        if self.inline.has_content:
            blocks += self._finish_paragraph(None)
        return [block for block in blocks if block.strip()]

    def _paragraph(self, paragraph: Element) -> list[str]:
        self.inline.paragraph_styles = self._styles.of_paragraph(paragraph)
        for child in self._recorder.content_of(paragraph):
            self.inline.read(child)
        self._recorder.note_layout(paragraph.iterchildren(f"{W}pPr"))
        if (section := child_of(paragraph, "pPr", "sectPr")) is not None:
            self._recorder.note_section(section)
        end_mark = child_of(paragraph, "pPr", "rPr")
        if end_mark is not None and any(each.tag in REMOVED for each in end_mark):
            return []  # The paragraph mark was deleted, so the text joins the next paragraph.
        return self._finish_paragraph(paragraph)

    def _finish_paragraph(self, paragraph: Element | None) -> list[str]:
        text, text_boxes = self.inline.end_paragraph(child_of(paragraph, "pPr"))
        if paragraph is not None:
            text = self._outline.line(paragraph, self.inline.paragraph_styles, text)
        return [text, *(block for box in text_boxes for block in self.blocks(box))]

    def _table(self, table: Element) -> list[str]:
        self._recorder.note_layout(table.iterchildren(f"{W}tblPr", f"{W}tblGrid"))
        table_look = self._recorder.digest(child_of(table, "tblPr"), _WIDTHS)
        rows = [self._row(row, table_look) for row in self._children(table, "tr")]
        return _table_blocks(rows)

    def _row(self, row: Element, table_look: str) -> list[list[str]]:
        """Return each cell's blocks. A cell that spans columns is followed by empty ones."""
        cells: list[list[str]] = []
        properties = list(row.iterchildren(f"{W}trPr", f"{W}tblPrEx"))
        for cell in self._children(row, "tc"):
            span = min(number_in(value_of(cell, "tcPr", "gridSpan"), default=1), _MOST_COLUMNS)
            blocks, cell_properties = self.blocks(cell), child_of(cell, "tcPr")
            cells += [blocks, *[[]] * (span - 1)]
            properties.append(cell_properties)
            if blocks:
                cell_look = table_look + self._recorder.digest(cell_properties, _WIDTHS)
                self._recorder.appearance.passages[f"| {' '.join(blocks)} |", cell_look] += 1
        self._recorder.note_layout(properties)
        look = digest_of(table_look, [self._recorder.digest(each, _WIDTHS) for each in properties])
        self._recorder.appearance.passages[" | ".join(map(" ".join, cells)), look] += 1
        return cells

    def _children(self, parent: Element, name: str) -> Iterator[Element]:
        for child in self._recorder.content_of(parent):
            if child.tag == W + name:
                yield child
            else:
                self._recorder.note_unknown(child)


def _table_blocks(rows: Sequence[Sequence[Cell]]) -> list[str]:
    columns = max(map(len, rows), default=0)
    if columns <= 1:  # A one-column table is only a frame around its paragraphs.
        return [block for row in rows for cell in row for block in cell]
    lines = [[_cell_text(cell) for cell in row] for row in rows]
    if re.match(r"1\b", "".join(lines[0][:1])):  # The first row is step 1, so add an empty header.
        lines.insert(0, [])
    lines[0] += [""] * (columns - len(lines[0]))
    lines.insert(1, ["---"] * columns)
    return ["\n".join(f"| {' | '.join(line)} |" for line in lines)]


def _cell_text(cell: Cell) -> str:
    lines = (line.strip() for block in cell for line in block.split("\n"))
    return "<br>".join(lines).replace("|", r"\|")
