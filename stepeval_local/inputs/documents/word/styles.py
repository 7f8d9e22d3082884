"""Works out the formatting of a paragraph or a run of text, including what its styles set."""

from collections.abc import Sequence
from typing import NamedTuple

from stepeval_local.inputs.documents.word.markup import Element, W, child_of, is_on, value_of

_MOST_ANCESTORS = 50  # Styles may be based on each other in a circle.


class TextFormat(NamedTuple):
    """The formatting that changes what the text means."""

    ascii_font: str = ""
    other_font: str = ""
    is_struck: bool = False
    is_hidden: bool = False
    is_raised: bool = False

    def marked(self, text: str) -> str:
        if not text.strip():
            return text
        text = f"^{text}" if self.is_raised else text
        text = f"~~{text}~~" if self.is_struck else text
        return f"[hidden: {text}]" if self.is_hidden else text


class Styles:
    def __init__(self, root: Element | None) -> None:
        styles = [] if root is None else root.findall(f"{W}style")
        self.by_id: dict[str, Element] = {style.get(f"{W}styleId", ""): style for style in styles}
        self.defaults: dict[str, str] = {
            style.get(f"{W}type", ""): style.get(f"{W}styleId", "")
            for style in styles
            if style.get(f"{W}default") in ("1", "true", "on")
        }
        self._document_defaults = child_of(root, "docDefaults", "rPrDefault")

    def of_paragraph(self, paragraph: Element) -> list[Element]:
        """Return the paragraph's style, the style that it is based on, and so on."""
        return self._lineage(value_of(paragraph, "pPr", "pStyle") or self.defaults.get("paragraph"))

    def text_format(self, run: Element, paragraph_styles: Sequence[Element]) -> TextFormat:
        own_styles = self._lineage(value_of(run, "rPr", "rStyle"))
        holders = [run, *own_styles, *paragraph_styles, self._document_defaults]

        def is_switched_on(name: str) -> bool:
            if (direct := child_of(run, "rPr", name)) is not None:
                return is_on(direct)
            own, inherited = (
                is_on(inherited_child(styles, "rPr", name))
                for styles in (own_styles, [*paragraph_styles, self._document_defaults])
            )
            return own != inherited  # If both styles set it, they cancel out.

        return TextFormat(
            ascii_font=_font(holders, "ascii"),
            other_font=_font(holders, "hAnsi"),
            is_struck=is_switched_on("strike") or is_on(inherited_child(holders, "rPr", "dstrike")),
            is_hidden=is_switched_on("vanish"),
            is_raised=value_of(inherited_child(holders, "rPr", "vertAlign")) == "superscript",
        )

    def _lineage(self, style_id: str | None) -> list[Element]:
        lineage: list[Element] = []
        while style_id in self.by_id and len(lineage) < _MOST_ANCESTORS:
            lineage.append(self.by_id[style_id])
            style_id = value_of(lineage[-1], "basedOn")
        return lineage


def inherited_child(holders: Sequence[Element | None], *names: str) -> Element | None:
    """Return the property from the first of `holders` that has it, or None."""
    found = (child_of(holder, *names) for holder in holders)
    return next((each for each in found if each is not None), None)


def _font(holders: Sequence[Element | None], slot: str) -> str:
    for holder in holders:
        fonts = child_of(holder, "rPr", "rFonts")
        if font := value_of(fonts, attribute=f"{slot}Theme") or value_of(fonts, attribute=slot):
            return font
    return ""
