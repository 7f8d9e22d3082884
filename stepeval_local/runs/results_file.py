"""A run's results file, and the files beside it. At every moment they hold each finished record."""

import json
import os
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import msgspec

from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.files import Source, replacing, sole_writer
from stepeval_local.records.reading import first_result, read_results
from stepeval_local.records.result import Result
from stepeval_local.records.run_spec import RunSpec

SET_ASIDE_ENDING = ".unmatched"


class ResultsFile:
    """What the file held when it was opened, and ways to change it."""

    def __init__(self, path: Path, made_from: Sequence[Source]) -> None:
        """It will be as private as the files that it is `made_from`."""
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file, so it cannot hold results.")
        self.path, self._made_from = path, [path, *made_from]
        self.records = read_results(path) if path.exists() else []
        self.spec = spec_of_run_in(path)
        self.set_aside_path = _set_aside_path(path)
        old_path = _old_set_aside_path(path)
        # For a file whose name has no ending, the old path is the new one.
        must_move = old_path != self.set_aside_path and is_set_aside_file(old_path, [path])
        self._old_set_aside = old_path if must_move else None
        kept = (
            each for each in (self.set_aside_path, self._old_set_aside) if each and each.exists()
        )
        self.set_aside = [record for each in kept for record in read_results(each)]

    def append(self, results: Iterable[Result]) -> None:
        with _writing(self.path), self.path.open("ab") as file:
            file.writelines(map(_line, results))
            file.flush()
            os.fsync(file.fileno())

    def rewrite(self, spec: RunSpec, results: Iterable[Result]) -> None:
        """A run with no rows has no record to describe it, so its spec is kept beside the file."""
        with _writing(self.path):
            _spec_path(self.path).unlink(missing_ok=True)
        self._replace(self.path, map(_line, results))
        if spec.rows == 0:
            self._replace(_spec_path(self.path), [json.dumps(asdict(spec)).encode()])

    def rewrite_set_aside(self, results: Sequence[Result]) -> None:
        if self._old_set_aside or results != self.set_aside:
            self._replace(self.set_aside_path, dict.fromkeys(map(_line, results)))
        if self._old_set_aside:
            self._old_set_aside.unlink()

    def _replace(self, path: Path, lines: Iterable[bytes]) -> None:
        made_from = [*self._made_from, self._old_set_aside or self.path]
        with _writing(path), replacing(path, made_from) as scratch, scratch.open("wb") as file:
            file.writelines(lines)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from writing a results file."""
    with ExitStack() as stack:
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(sole_writer(path))
        yield


def spec_of_run_in(path: Path) -> RunSpec | None:
    """Find which run a results file holds, without reading all of it."""
    if first := first_result(path):
        return first.run.spec if first.run else None
    return spec_of_empty_run(path)


def spec_of_empty_run(path: Path) -> RunSpec | None:
    """A spec says nothing about a file that was emptied after it was written."""
    with suppress(OSError, ValueError):
        found, spec_path = path.stat(), _spec_path(path)
        if not found.st_size and found.st_mtime_ns <= spec_path.stat().st_mtime_ns:
            return msgspec.convert(json.loads(spec_path.read_bytes()), RunSpec)
    return None


def files_of(path: Path) -> list[Path]:
    """List a results file and all that a run may leave beside it."""
    kept = [path, _set_aside_path(path), _old_set_aside_path(path), _spec_path(path)]
    hidden = [(each, ending) for each in kept for ending in ("lock", "partial")]
    return kept + [each.with_name(f".{each.name}.{ending}") for each, ending in hidden]


def is_set_aside_file(path: Path, results_files: Container[Path]) -> bool:
    """Whether a file holds the records that one of `results_files` no longer uses."""
    if path.suffix == SET_ASIDE_ENDING and path.with_suffix("") in results_files:
        return True
    if not path.stem.endswith(SET_ASIDE_ENDING):
        return False
    first = first_result(path)
    is_a_run_itself = not first or (
        first.run and (first.run.started or first.run.name == path.stem)
    )
    owner = path.with_name(path.stem.removesuffix(SET_ASIDE_ENDING) + path.suffix)
    return owner in results_files and not is_a_run_itself


def _set_aside_path(path: Path) -> Path:
    return path.with_name(path.name + SET_ASIDE_ENDING)


def _old_set_aside_path(path: Path) -> Path:
    """Where releases 0.1 and 0.2 kept those records."""
    return path.with_suffix(SET_ASIDE_ENDING + path.suffix)


def _spec_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.run")


def _line(result: Result) -> bytes:
    return f"{result.to_json()}\n".encode()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StepEvalError(
            f"Cannot write {path}: {error.strerror}. Finished records are safe: "
            "once that is put right, the same command resumes."
        ) from error
