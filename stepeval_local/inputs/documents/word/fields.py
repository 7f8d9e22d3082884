"""Reads Word's fields: links, drop-down lists, check boxes and other computed text."""

import re
from dataclasses import dataclass, field

from stepeval_local.inputs.documents.word.markup import (
    Element,
    W,
    child_of,
    is_on,
    number_in,
    value_of,
)
from stepeval_local.inputs.documents.word.symbols import shown_character

# These only repeat a number or a text from elsewhere in the document, or hold what was typed.
_SELF_EXPLAINING = ("REF", "PAGEREF", "NOTEREF", "SEQ", "FORMTEXT", "FORMDROPDOWN", "FORMCHECKBOX")
_INVISIBLE = ("XE", "TC", "TA", "SET")
_LINK = re.compile(r'(?i)\s*HYPERLINK\s*(?:"([^"]*)"|([^\s"\\]\S*))?\s*(?:\\l\s*"([^"]*)")?\s*')
_SYMBOL = re.compile(r'(?i)\s*SYMBOL\s+([0-9]{1,4})\s.*?\\f\s*"?([^"\\]+)')


@dataclass
class Field:
    form: Element | None = None  # The settings of a drop-down list or a check box.
    code_parts: list[str] = field(default_factory=list)
    result_parts: list[str] | None = None  # None while the code is being read.

    @property
    def code(self) -> str:
        return "".join(self.code_parts).strip()

    @property
    def kind(self) -> str:
        return self.code.partition(" ")[0].upper()

    @property
    def is_shown_in_full(self) -> bool:
        return self.kind in _SELF_EXPLAINING or bool(_LINK.fullmatch(self.code))

    def closing_text(self) -> str:
        """Return the text to add after the field's stored result, such as a link's address."""
        result = "".join(self.result_parts or [])
        if link := _LINK.match(self.code):
            return link_text(result, link[1] or link[2] or "", link[3])
        if (choices := child_of(self.form, "ddList")) is not None:
            entries = [value_of(entry) or "" for entry in choices.findall(f"{W}listEntry")]
            chosen = number_in(value_of(choices, "result") or value_of(choices, "default"))
            entry = entries[chosen] if 0 <= chosen < len(entries) else ""
            return "" if entry == result.strip() else entry
        if (box := child_of(self.form, "checkBox")) is not None:
            state = child_of(box, "checked")
            return "☒" if is_on(child_of(box, "default") if state is None else state) else "☐"
        if result or not self.code or self.kind in (*_INVISIBLE, "FORMTEXT"):
            return ""
        if symbol := _SYMBOL.match(self.code):
            return shown_character(int(symbol[1]), symbol[2].strip())
        return f"[field: {self.code}]"


def link_text(shown: str, address: str, bookmark: str | None) -> str:
    """Return the address to add after a link's text. A table of contents' links get none."""
    if bookmark and not bookmark.startswith("_Toc"):
        address = f"{address}#{bookmark}"
    return f" ({address})" if address and address != shown else ""
