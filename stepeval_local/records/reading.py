"""Reads results files."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.terminal import log
from stepeval_local._util.units import MIB
from stepeval_local.records.result import FORMAT, Result

_RECORD_START = f'{{"format": {FORMAT}, "id": '.encode()
_LONGEST_FIRST_LINE = 64 * MIB


def read_results(path: str | PathLike[str]) -> list[Result]:
    """Read every record. A last line that an interruption cut short is skipped."""
    if path == "-":
        return _parse(sys.stdin.buffer, "stdin")
    try:
        with Path(path).open("rb") as lines:
            return _parse(lines, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def first_result(path: Path) -> Result | None:
    """Read only the first record. Return None for a file that is absent or holds something else."""
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file():
            return Result.from_dict(json.loads(_first_line(path)))
    return None


def holds_other_rows(path: Path) -> bool:
    """Whether a file is plainly JSON Lines of something else. A damaged file may be results."""
    with suppress(ValueError, RecursionError):
        row = json.loads(_first_line(path))
        return isinstance(row, dict) and not {"format", "verdict"} <= row.keys()
    return False


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        lines = iter(lambda: file.readline(_LONGEST_FIRST_LINE), b"")
        return next((line for line in lines if not line.isspace()), b"")


def _parse(lines: Iterable[bytes], name: str) -> list[Result]:
    results: list[Result] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            if not _is_cut_short(line, error, follows_records=bool(results)):
                raise _not_a_record(number, name, "it is not JSON", results) from error
            log.warning("The last line of %s was cut short, and is not counted.", name)
            break
        try:
            results.append(Result.from_dict(record))
        except ValueError as error:
            raise _not_a_record(number, name, error, results) from error
    return results


def _is_cut_short(line: bytes, error: Exception, follows_records: bool) -> bool:
    """Whether a line is an unfinished last record. If none precede it, it must start like one."""
    begins_like_one = _RECORD_START.startswith(line[: len(_RECORD_START)])
    holds_a_whole_one = getattr(error, "msg", None) == "Extra data"
    is_last = not line.endswith(b"\n")
    return is_last and not holds_a_whole_one and (follows_records or begins_like_one)


def _not_a_record(number: int, name: str, reason: object, earlier: list[Result]) -> InputError:
    remedy = (
        "Correct or delete that line."
        if earlier
        else "`judge -o` did not write this file. Check the file's name."
    )
    return InputError(f"Line {number} of {name} is not a record: {reason}. {remedy}")
