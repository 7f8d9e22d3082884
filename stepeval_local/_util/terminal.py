"""The package's logger, and functions that make users' text safe to display."""

import logging
import re

log = logging.getLogger("stepeval_local")

# Control codes other than a line break or tab, text direction overrides, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape the characters that a terminal would act on instead of displaying."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: object, width: int = 80) -> str:
    line = printable(" ".join(str(text)[: 20 * width].split()))
    return line if len(line) <= width else f"{line[: width - 3]}..."


def spreadsheet_cell(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    safe = printable(text.replace("\r\n", "\n").strip())
    return f"'{safe}" if safe.startswith(("=", "+", "-", "@")) else safe
