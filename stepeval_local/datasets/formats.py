"""From a file's bytes to its rows. The content decides the format, since names often mislead."""

import gzip
import io
import re
import zlib
from contextlib import suppress

from stepeval_local._util.units import GIB, size_text
from stepeval_local.datasets.json_rows import json_rows
from stepeval_local.datasets.rows import Likeness, Row, Unreadable
from stepeval_local.datasets.table_rows import delimited_rows, parquet_rows, spreadsheet_rows

# A table may begin with a title such as "[Draft] plans", or a column named "[id]".
_JSON_START = re.compile(r"""(\s*+(#|//).*+)*+\s*+(\{\s*+(["'}]|$)|\[\s*+([\[\]{"]|$))""")
_JSON_LINE = re.compile(r'(?m)^\s?\{"[^"]')
MAX_UNPACKED_BYTES = GIB
_ZIP, _OLD_EXCEL, _PARQUET, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b"


def read_rows(content: bytes, likeness: Likeness) -> list[Row]:
    if content.startswith(_GZIP):
        content = _gunzipped(content)
    if content.startswith((_ZIP, _OLD_EXCEL)):
        return spreadsheet_rows(content, likeness)
    if content.startswith(_PARQUET):
        return parquet_rows(content)
    text = _without_fence(decode(content))
    if _JSON_START.match(text):
        return json_rows(text, likeness)
    if not _JSON_LINE.search(text, 0, 100_000):
        return delimited_rows(text, likeness)
    # Either JSON Lines whose first line is bad, or a table with JSON in a cell.
    with suppress(Unreadable):
        if (rows := delimited_rows(text, likeness)) and likeness(rows[0].fields) > 1:
            return rows
    return json_rows(text, likeness)


def _gunzipped(content: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(content)) as packed:
            unpacked = packed.read(MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Unreadable(f"it is a damaged or unfinished gzip file ({error})") from error
    if len(unpacked) > MAX_UNPACKED_BYTES:
        raise Unreadable(f"it unpacks to more than {size_text(MAX_UNPACKED_BYTES)}. Split it")
    return unpacked


def _without_fence(text: str) -> str:
    """A file that was pasted from a chat may still be in its code fence."""
    if not text.startswith("```"):
        return text
    return "\n" + text.partition("\n")[2].rstrip().removesuffix("```")


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable(
            f'line {line} is not UTF-8 text. Save the file as UTF-8 (in Excel, "CSV UTF-8")'
        ) from error
