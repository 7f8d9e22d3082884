"""Writes a Word equation as one line of text, such as 1/2 or x^(n+1)."""

import re
from collections.abc import Iterator

from stepeval_local.inputs.documents.word.markup import MATH, REMOVED, Element, name_of

# Each structure's parts, by their names in Word's XML.
_PATTERNS = {
    "f": " {num}/{den} ",  # The spaces keep 1 1/2 from reading as 11/2.
    "sSup": "{e}^{sup} ",
    "sSub": "{e}_{sub} ",
    "sSubSup": "{e}_{sub}^{sup} ",
    "sPre": " _{sub}^{sup} {e}",
    "limLow": "{e}_{lim} ",
    "limUpp": "{e}^{lim} ",
}
_SEPARATORS = {"m": "; ", "mr": ", ", "eqArr": "; ", "oMathPara": "; ", "func": " "}
# Elements that the text already shows, or that only set the equation's usual font and italics.
_WRITTEN = {
    *_PATTERNS,
    *_SEPARATORS,
    *("oMath", "r", "t", "e", "num", "den", "sub", "sup", "lim", "fName", "deg", "rad", "nary"),
    *("d", "acc", "bar", "chr", "begChr", "sepChr", "endChr", "degHide", "subHide", "supHide"),
    *("limLoc", "ins", "rFonts", "i", "sty", "lang", "noProof"),
}


def equation_text(equation: Element) -> str:
    return " ".join(_written(equation).split())


def unwritten_parts(parent: Element) -> Iterator[Element]:
    """Yield what `equation_text` omits, such as a struck-out term or a hidden fraction bar."""
    for child in parent:
        if name_of(child) in _WRITTEN or name_of(child).endswith("Pr"):
            yield from unwritten_parts(child)
        elif child.tag not in REMOVED:
            yield child


def _written(element: Element) -> str:
    name = name_of(element)
    if name == "t":
        return element.text or ""
    children = [c for c in element if c.tag not in REMOVED and not name_of(c).endswith("Pr")]
    texts = [_written(child) for child in children]
    parts = {name_of(child): _grouped(text) for child, text in zip(children, texts, strict=True)}

    def setting(setting_name: str, default: str) -> str:
        found = element.find(f"{MATH}{name}Pr/{MATH}{setting_name}")
        return default if found is None else found.get(f"{MATH}val", "")

    if name in _PATTERNS and set(parts) == set(re.findall(r"\w+(?=\})", _PATTERNS[name])):
        return _PATTERNS[name].format(**parts)
    if name == "d":
        return setting("begChr", "(") + setting("sepChr", "|").join(texts) + setting("endChr", ")")
    if name == "rad":
        degree, radicand = parts.get("deg"), parts.get("e", "")
        return f"{radicand}^(1/{degree}) " if degree else f"√{radicand} "
    if name == "nary":
        limits = [sign + parts[n] for sign, n in (("_", "sub"), ("^", "sup")) if parts.get(n)]
        return f"{setting('chr', '∫')}{''.join(limits)} {parts.get('e', '')} "
    if name == "acc":
        return "".join(texts) + setting("chr", "\N{COMBINING CIRCUMFLEX ACCENT}")
    if name == "bar":
        return f"bar({''.join(texts)})"
    return _SEPARATORS.get(name, "").join(texts)


def _grouped(text: str) -> str:
    text = text.strip()
    return text if re.fullmatch(r"[\d.]*|[^\W\d]+|\([^()]*\)", text) else f"({text})"
