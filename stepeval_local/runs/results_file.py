"""The results file of a run in progress. At every moment it holds each finished record."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stepeval_local import __version__
from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.files import Source, replacing, sole_writer
from stepeval_local._util.terminal import log
from stepeval_local._util.units import counted
from stepeval_local.protocol.case import AnyCase, case_key
from stepeval_local.records.reading import read_results
from stepeval_local.records.result import COPY_ONE_FILE, JudgeInfo, Result


@contextmanager
def open_results(
    path: Path, cases: Sequence[AnyCase], inputs: Sequence[Source]
) -> Iterator["ResultsFile"]:
    """Lock and read the file. Nothing in it changes until `begin`."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file, so it cannot hold results.")
    path = path.resolve() if path.is_symlink() else path
    with ExitStack() as stack:
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(sole_writer(path))
        yield ResultsFile(path, cases, inputs)


def files_of(path: Path) -> list[Path]:
    """A results file, and all that a run may leave beside it."""
    kept = [path, _aside_path(path)]
    hidden = [(each, ending) for each in kept for ending in ("lock", "partial")]
    return kept + [each.with_name(f".{each.name}.{ending}") for each, ending in hidden]


class ResultsFile:
    def __init__(self, path: Path, cases: Sequence[AnyCase], inputs: Sequence[Source]) -> None:
        self.path, self._made_from = path, [path, *inputs]
        self._aside_path = _aside_path(path)
        self._found = read_results(path) if path.exists() else []
        self._aside = read_results(self._aside_path) if self._aside_path.exists() else []
        keys = set(map(case_key, cases))
        judged = [r for r in self._found if not r.is_about_bad_case]
        if judged and not any(case_key(r) in keys or _is_same_run(r, cases) for r in judged):
            raise InputError(
                f"None of the {counted(len(self._found), 'record')} in {path} matches a row of "
                "this run, so it belongs to another. Choose another -o."
            )

    @property
    def judge(self) -> JudgeInfo | None:
        """The one that wrote the file."""
        return self._found[0].judge if self._found else None

    def require_same_judge(self, judge: JudgeInfo) -> None:
        for result in self._found:
            if result.judge.identity != judge.identity:
                is_twin = judge.is_other_calibration_of(result.judge)
                advice = COPY_ONE_FILE if is_twin else "Choose another -o."
                raise InputError(
                    f"{self.path} was written by another judge, and a run must have only one. "
                    f"{advice}\n  there: {result.judge}\n  here:  {judge}"
                )

    def earlier_results(self, judge: JudgeInfo) -> list[Result]:
        """What this judge has already said, records that were once set aside included."""
        return self._found + [r for r in self._aside if r.judge.identity == judge.identity]

    def begin(self, known: Iterable[Result], accounted_for: Iterable[Result]) -> None:
        """Leave only the records that stand, and set aside whatever would then be lost."""
        safe = set(map(id, accounted_for))
        if unmatched := [result for result in self._found if id(result) not in safe]:
            self._replace(self._aside_path, dict.fromkeys(map(_line, unmatched + self._aside)))
            moved = counted(len(unmatched), "record")
            log.warning("Moved %s that this run cannot use to %s.", moved, self._aside_path)
        self.rewrite(known)
        self._found = self._aside = []

    def append(self, results: Iterable[Result]) -> None:
        with _writing(self.path), self.path.open("ab") as file:
            file.writelines(map(_line, results))
            file.flush()
            os.fsync(file.fileno())

    def rewrite(self, results: Iterable[Result]) -> None:
        self._replace(self.path, map(_line, results))

    def _replace(self, path: Path, lines: Iterable[bytes]) -> None:
        with (
            _writing(path),
            replacing(path, self._made_from) as scratch,
            scratch.open("wb") as file,
        ):
            file.writelines(lines)


def _aside_path(path: Path) -> Path:
    return path.with_suffix(f".unmatched{path.suffix}")


def _is_same_run(record: Result, cases: Sequence[AnyCase]) -> bool:
    """It is of the same folders, or of this very input as another version read it."""
    now, then = cases[0].run if cases else None, record.run
    if not now or not then:
        return bool(not cases and then and then.unchanged is not None)
    if now.unchanged is not None and then.unchanged is not None:
        return now.name == then.name
    return now.input_sha256 == then.input_sha256 and record.judge.version != __version__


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
