"""Reading results files."""

import json
import sys
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import log
from stepeval_local.records.result import FORMAT, Result

_RECORD_START = f'{{"format": {FORMAT}, "id": '.encode()


def read_results(path: str | PathLike[str]) -> list[Result]:
    """Every whole record. A last line that an interruption tore is not one, and is passed over."""
    if path == "-":
        return _parse(sys.stdin.buffer, "stdin")
    try:
        with Path(path).open("rb") as lines:
            return _parse(lines, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _parse(lines: Iterable[bytes], name: str) -> list[Result]:
    results: list[Result] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            if not _is_torn(line, error, follows_records=bool(results)):
                raise _foreign(number, name, "it is not JSON", results) from error
            log.warning("The last line of %s was cut short, and is not counted.", name)
            break
        try:
            results.append(Result.from_dict(record))
        except ValueError as error:
            raise _foreign(number, name, error, results) from error
    return results


def _is_torn(line: bytes, error: Exception, follows_records: bool) -> bool:
    """Only a last line can be. Alone in its file, it must at least begin like a record."""
    begins_like_one = _RECORD_START.startswith(line[: len(_RECORD_START)])
    holds_a_whole_one = getattr(error, "msg", None) == "Extra data"
    is_last = not line.endswith(b"\n")
    return is_last and not holds_a_whole_one and (follows_records or begins_like_one)


def _foreign(number: int, name: str, reason: object, earlier: list[Result]) -> InputError:
    remedy = "Mend or delete that line." if earlier else "`judge -o` did not write this file."
    return InputError(f"Line {number} of {name} is not a record: {reason}. {remedy}")
