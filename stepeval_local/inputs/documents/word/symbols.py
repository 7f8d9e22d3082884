"""Converts text in fonts such as Symbol, where an m is shown as a micro sign, to Unicode."""

from stepeval_local.inputs.documents.word.styles import TextFormat

_PRIVATE_USE = 0xF000  # Word often adds this to such a font's codes.
_UNUSED = "\ufffd"
# Adobe's Symbol encoding, in rows by their first code.
_SYMBOL_ROWS = {
    0x20: " !∀#∃%&∋()∗+,−./0123456789:;<=>?",
    0x40: "≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_",
    0x60: "‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼",
    0xA0: "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵",
    0xC0: "ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓",
    0xE0: f"◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪{_UNUSED}⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭",
}
_FONTS = {
    "symbol": {
        code: character
        for first, row in _SYMBOL_ROWS.items()
        for code, character in enumerate(row, first)
        if character != _UNUSED
    },
    "wingdings": {
        **{0x4E: "☠", 0x6F: "☐", 0xA8: "☐", 0xFD: "☒", 0xFE: "☑", 0xFB: "✗", 0xFC: "✓"},
        **{0xDF: "←", 0xE0: "→", 0xE1: "↑", 0xE2: "↓", 0xE8: "→"},
    },
    "wingdings 2": {0x4F: "✗", 0x50: "✓", 0x52: "☑", 0x54: "☒", 0xA3: "☐"},
    "wingdings 3": {},
    "webdings": {},
}
_FONTS |= dict.fromkeys(("symbol mt", "symbolmt", "symbolps"), _FONTS["symbol"])


def shown_text(text: str, text_format: TextFormat) -> str:
    ascii_font, other_font = text_format.ascii_font, text_format.other_font
    if ascii_font.lower() not in _FONTS and other_font.lower() not in _FONTS:
        return text
    return "".join(
        shown_character(ord(each), ascii_font if each.isascii() else other_font or ascii_font)
        for each in text
    )


def shown_character(code: int, font: str) -> str:
    own_code = code - _PRIVATE_USE if _PRIVATE_USE <= code <= _PRIVATE_USE + 0xFF else code
    if chr(own_code).isspace() or own_code > 0xFF:
        return chr(own_code)
    if font.lower() not in _FONTS:
        return chr(code)
    return _FONTS[font.lower()].get(own_code) or f"[{font} symbol {own_code}]"
