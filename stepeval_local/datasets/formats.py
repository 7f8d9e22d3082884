"""From a file's bytes to its rows. The content decides the format, since names often mislead."""

import re

from stepeval_local.datasets.json_rows import json_rows
from stepeval_local.datasets.rows import Likeness, Row, Unreadable
from stepeval_local.datasets.table_rows import delimited_rows, parquet_rows, spreadsheet_rows

_JSON_START = re.compile(r"(\s*+(#|//).*+)*+\s*+[\[{]")
_ZIP, _OLD_EXCEL, _PARQUET, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b"


def read_rows(content: bytes, name: str, likeness: Likeness) -> list[Row]:
    if content.startswith((_ZIP, _OLD_EXCEL)):
        return spreadsheet_rows(content, likeness)
    if content.startswith(_PARQUET):
        return parquet_rows(content)
    if content.startswith(_GZIP):
        raise Unreadable("it is compressed. Unpack it first")
    text, name = _without_fence(decode(content)), name.lower()
    looks_like_json = bool(_JSON_START.match(text)) and not name.endswith((".csv", ".tsv"))
    if looks_like_json or name.endswith((".json", ".jsonl", ".ndjson")):
        return json_rows(text, likeness)
    return delimited_rows(text, likeness)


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
