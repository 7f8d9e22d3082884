"""The log for notices, and ways to show users' text so that it stays text."""

import logging
import re

log = logging.getLogger("stepeval_local")

# Control codes, direction overrides and lone surrogates: all but a line break and a tab.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: object, width: int = 80) -> str:
    line = printable(" ".join(str(text)[: 20 * width].split()))
    return line if len(line) <= width else f"{line[: width - 3]}..."


def spreadsheet_cell(text: str) -> str:
    """Mark text that a spreadsheet would otherwise run as a formula."""
    safe = printable(text.replace("\r\n", "\n").strip())
    return f"'{safe}" if safe.startswith(("=", "+", "-", "@")) else safe
