"""Reads rows from an Inspect log. An `.eval` log is a zip with a JSON file for each sample."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import chain
from typing import Any
from zipfile import ZipFile

from stepeval_local._util import dotted
from stepeval_local._util.terminal import one_line
from stepeval_local.inputs.json_records import json_row
from stepeval_local.inputs.replies import Reply, objects_in, replies_in, request_failed
from stepeval_local.inputs.rows import Row, Unreadable, limited

_HEADERS = frozenset({"header.json", "_journal/start.json"})
_SAMPLE = re.compile(r"samples/.+\.json")
_EXPORT = "Export it with `inspect log dump FILE > log.json`, and judge that file"
_TRANSCRIPT = ("events", "events_data", "attachments")  # These are large, and no case uses them.


def is_eval_log(archive: ZipFile) -> bool:
    return not _HEADERS.isdisjoint(archive.namelist())


def is_json_log(document: Any) -> bool:
    return isinstance(document, dict) and document.keys() >= {"eval", "status", "samples"}


def eval_log_rows(archive: ZipFile) -> list[Row]:
    # Newer logs use Zstandard. Before Python 3.14, zipfile needs this dependency of Inspect for it.
    with suppress(ImportError):
        import_module("zipfile_zstd")
    # A sample that was logged again is in the file twice. Opening it by name gives the later one.
    names = dict.fromkeys(archive.namelist())
    if any(name.startswith("samples/") and name.count("/") > 1 for name in names):
        raise Unreadable(f"it is an Inspect log that keeps a sample in several parts. {_EXPORT}")
    header = _member(archive, "header.json" if "header.json" in names else "_journal/start.json")
    return _rows(header, (_member(archive, name) for name in names if _SAMPLE.fullmatch(name)))


def json_log_rows(log: Mapping[str, Any]) -> list[Row]:
    return _rows(log, objects_in(log["samples"]))


def inspect_replies(output: Mapping[str, Any]) -> list[Reply]:
    """Return the replies in a sample's `ModelOutput`."""
    replies = replies_in(output) or [Reply(None)]
    first, error = replies[0], output.get("error")
    if error and first.details.get("finish_reason") == "content_filter":
        return [Reply("", details={**first.details, "refusal": error})]
    if error:
        return [Reply(None, problem=request_failed(error))]
    # A solver may set the completion itself, and it is what Inspect's scorers read.
    is_set = output.get("completion") or first.value is None
    if len(replies) == 1 and is_set and "refusal" not in first.details:
        return [replace(first, value=output.get("completion"))]
    return replies


def _rows(header: Any, samples: Iterable[Any]) -> list[Row]:
    rows = limited(map(_row, samples))
    return limited(chain(rows, _unfinished(header, rows)))


def _row(sample: Any) -> Row:
    place = _place(dotted.pick(sample, "id"), dotted.pick(sample, "epoch"))
    if isinstance(sample, dict):
        sample = {name: value for name, value in sample.items() if name not in _TRANSCRIPT}
    return json_row(place, sample)


def _unfinished(header: Any, rows: list[Row]) -> Iterator[Row]:
    """Yield a bad row for each sample that a stopped run never logged, so that none is missed."""
    ids, epochs = (
        dotted.pick(header, f"eval.{p}") for p in ("dataset.sample_ids", "config.epochs")
    )
    if dotted.pick(header, "status") == "success" or not isinstance(ids, list):
        return
    logged = {row.place for row in rows}
    last_epoch = epochs if isinstance(epochs, int) else 1
    for sample_id in ids:
        for epoch in range(1, last_epoch + 1):
            if (place := _place(sample_id, epoch)) not in logged:
                problem = "Inspect's run stopped before it had finished this sample."
                yield Row(place, {"id": sample_id, "epoch": epoch}, problem)


def _place(sample_id: Any, epoch: Any) -> str:
    return f"sample {sample_id}" + ("" if epoch == 1 else f", epoch {epoch}")


def _member(archive: ZipFile, name: str) -> Any:
    try:
        with archive.open(name) as member:
            return json.loads(member.read(archive.getinfo(name).file_size))
    except NotImplementedError as error:
        raise Unreadable(
            f"it is an Inspect log whose compression needs the `inspect` extra. {_EXPORT}"
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise Unreadable(f"it is a damaged Inspect log ({name}: {one_line(error)})") from error
