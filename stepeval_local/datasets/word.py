"""A Word document as Markdown, with the numbers that Word would show."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsmap, qn
from lxml import etree

from stepeval_local._util.units import MIB, size_text
from stepeval_local.datasets.rows import Unreadable

MAX_XML_BYTES = 64 * MIB
_CHARACTERS = {qn("w:tab"): " ", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_ON = "[not(@w:val='0' or @w:val='false')]"
# Formatting without which the words would say something else.
_MEANINGFUL = {
    f"w:rPr/w:strike{_ON} | w:rPr/w:dstrike{_ON}": "~~{}~~",
    f"w:rPr/w:vanish{_ON}": "[hidden: {}]",
    "w:rPr/w:vertAlign[@w:val='superscript']": "^{}",
}
# The commonest in Word's Symbol font, by their codes there.
_SYMBOLS = dict(
    zip(
        "mDW\xb0\xb1\xb4\xa3\xb3\xae", "\xb5\u0394\u03a9\xb0\xb1\xd7\u2264\u2265\u2192", strict=True
    )
)
# Text that was deleted or moved away, a paragraph's settings, and a second copy for old programs.
_NOT_SHOWN = ("}del", "}moveFrom", "}pPr", "}Fallback")


def word_as_markdown(content: bytes) -> str:
    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(part.file_size for part in parts if part.filename.endswith(".xml")) > MAX_XML_BYTES:
            raise Unreadable(f"its text unpacks to more than {size_text(MAX_XML_BYTES)}")
        document = docx.Document(io.BytesIO(content))
        related = {rel.reltype.rpartition("/")[2]: rel for rel in document.part.rels.values()}
        numbering, *notes = (
            parse_xml(related[name].target_part.blob) if name in related else None
            for name in ("numbering", "footnotes", "endnotes")
        )
        _write_out_links(document)
        writer = _Writer(document.styles.element, numbering)
        blocks = [*writer.blocks(document.element.body)]
        footnotes = [
            _text(p).strip() for part in notes if part is not None for p in part.iter(qn("w:p"))
        ]
    except (zipfile.BadZipFile, LookupError, ValueError, SyntaxError) as error:
        raise Unreadable(f"it is not a readable Word document ({error})") from error
    if any(footnotes):
        blocks.append("\n".join(["## Footnotes", *(f"- {note}" for note in footnotes if note)]))
    return "\n\n".join(block for block in blocks if block.strip())


class _Writer:
    def __init__(self, styles: Any, numbering: Any) -> None:
        self._styles = {_value(style, "@w:styleId"): style for style in _find(styles, "w:style")}
        self._numbering = numbering
        self._counts: dict[str | None, dict[int, int]] = {}  # By abstract list, then by level.
        self._begun: set[tuple[str, int]] = set()

    def blocks(self, parent: Any) -> Iterator[str]:
        for element in parent:
            if element.tag == qn("w:p"):
                yield self._paragraph(element)
            elif element.tag == qn("w:tbl"):
                yield self._table(element)
            elif not element.tag.endswith(_NOT_SHOWN):
                yield from self.blocks(element)

    def _table(self, table: Any) -> str:
        rows = [
            [
                " ".join(" ".join(self.blocks(cell)).split())
                for cell in _find(row, "w:tc | w:sdt//w:tc")
            ]
            for row in _find(table, "w:tr | w:sdt/w:sdtContent/w:tr")
        ]
        if not rows or re.match(r"1\b", "".join(rows[0][:1])):  # It has no header.
            return "\n\n".join(re.sub(r"^(\d+)\.? \|", r"\1.", " | ".join(row)) for row in rows)
        rows.insert(1, ["---"] * len(rows[0]))
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def _paragraph(self, paragraph: Any) -> str:
        chain, name = [paragraph], _value(paragraph, "w:pPr/w:pStyle/@w:val")
        while (style := self._styles.get(name)) is not None and style not in chain:
            chain.append(style)
            name = _value(style, "w:basedOn/@w:val")

        def inherited(path: str) -> str:
            return next(filter(None, (_value(each, path) for each in chain)), "")

        level, text = int(inherited("w:pPr/w:numPr/w:ilvl/@w:val") or 0), _text(paragraph)
        is_deleted = _find(paragraph, "w:pPr/w:rPr/w:del") and not text
        marker = (
            "" if is_deleted else self._marker(inherited("w:pPr/w:numPr/w:numId/@w:val"), level)
        )
        outline = inherited("w:pPr/w:outlineLvl/@w:val")
        # Word's Title outranks its first level of headings.
        rank = 1 if inherited("w:name/@w:val") == "Title" else int(outline or 9) + 2
        if rank <= 10:
            return f"{'#' * min(rank, 6)} {marker}{' '.join(text.split())}"
        indent, text = ("    " * level, text.lstrip()) if marker else ("", text)
        return indent + marker + text.replace("\n", f"\n{indent}{' ' * len(marker)}")

    def _marker(self, list_id: str, level: int) -> str:
        if self._numbering is None or not list_id.isdigit():
            return ""
        own = f"w:num[@w:numId='{list_id}']"
        abstract = _value(self._numbering, f"{own}/w:abstractNumId/@w:val")
        shared = f"w:abstractNum[@w:abstractNumId='{int(abstract or 0)}']"
        form = _value(self._numbering, f"{shared}/w:lvl[@w:ilvl='{level}']/w:numFmt/@w:val")
        if abstract is None or form in ("bullet", "none"):
            return "- " if form == "bullet" else ""
        start = _value(self._numbering, f"{shared}/w:lvl[@w:ilvl='{level}']/w:start/@w:val")
        restart = _value(
            self._numbering, f"{own}/w:lvlOverride[@w:ilvl='{level}']/w:startOverride/@w:val"
        )
        counts = {n: count for n, count in self._counts.get(abstract, {}).items() if n <= level}
        counts[level] = counts[level] + 1 if level in counts else int(start or 1)
        if restart and (list_id, level) not in self._begun:
            counts[level] = int(restart)
        self._begun.add((list_id, level))
        self._counts[abstract] = counts
        if level and form in ("lowerLetter", "upperLetter") and counts[level] <= 26:
            return f"- {chr(ord('a') + counts[level] - 1)}) "
        return f"{counts[level]}. "


def _write_out_links(document: Any) -> None:
    """A link's address is not in the text, but in a table of relations."""
    for link in _find(document.element, "//w:hyperlink[@r:id]"):
        address = document.part.rels[link.get(qn("r:id"))].target_ref
        if address != _text(link):
            etree.SubElement(link, qn("w:t")).text = f" ({address})"


def _text(element: Any) -> str:
    def parts(parent: Any) -> Iterator[str]:
        for child in parent:
            if child.tag.endswith("}t"):
                yield child.text or ""
            elif child.tag == qn("w:sym"):
                yield _symbol(child)
            elif child.tag in _CHARACTERS:
                yield _CHARACTERS[child.tag]
            elif child.tag == qn("w:r"):
                form = next(
                    (form for path, form in _MEANINGFUL.items() if _find(child, path)), "{}"
                )
                yield form.format(text) if (text := "".join(parts(child))).strip() else text
            elif not child.tag.endswith(_NOT_SHOWN):
                yield from ["\n"] * (child.tag == qn("w:p"))  # In a text box.
                yield from parts(child)

    return "".join(parts(element)).rstrip().lstrip("\n")


def _symbol(element: Any) -> str:
    font, code = element.get(qn("w:font")), int(element.get(qn("w:char"), "0"), 16) & 0xFF
    return (font == "Symbol" and _SYMBOLS.get(chr(code))) or f"[{font} symbol {code}]"


def _find(element: Any, path: str) -> list[Any]:
    return list(_compiled(path)(element))


def _value(element: Any, path: str) -> str | None:
    return next(map(str, _find(element, path)), None)


@lru_cache(maxsize=256)
def _compiled(path: str) -> Any:
    return etree.XPath(path, namespaces=nsmap)
