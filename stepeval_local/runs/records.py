"""Reading results files."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from os import PathLike
from pathlib import Path

from stepeval_local.errors import InputError
from stepeval_local.protocol.case import RunPosition
from stepeval_local.result import FORMAT, Result
from stepeval_local.runs.merging import RunRecords, split_runs
from stepeval_local.terminal import log

_RECORD_START = f'{{"format": {FORMAT}, "id": '.encode()


def read_results(path: str | PathLike[str]) -> list[Result]:
    """Every whole record. A last line that an interruption tore is not one, and is passed over."""
    try:
        with Path(path).open("rb") as lines:
            return _parse(lines, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_runs(paths: Sequence[str]) -> list[RunRecords]:
    """The runs in some files, of which - is standard input."""
    files = [(p, _parse(sys.stdin.buffer, "stdin") if p == "-" else read_results(p)) for p in paths]
    files = [(path, [*map(partial(_placed, path), results, count(1))]) for path, results in files]
    empty = [path for path, results in files if not results]
    # A shard may have drawn no goal. Any other empty file is a run that did not get going.
    if empty and not any(r.run and r.run.shard for _, results in files for r in results[:1]):
        raise InputError(f"There are no records in {' or '.join(empty)}.")
    return split_runs(files)


def _placed(path: str, result: Result, line: int) -> Result:
    """A program that wrote `to_json()` lines itself may have stopped at any of them."""
    return result if result.run else replace(result, run=RunPosition(path, None, line, None))


def read_one_run(path: str) -> RunRecords:
    runs = read_runs([path])
    if len(runs) > 1:
        raise InputError(f"{path} holds {len(runs)} runs. Give each its own file.")
    return runs[0]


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
