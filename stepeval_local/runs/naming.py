"""Which name and which results file each input gets, and whether a file there is really its own."""

import os
import re
from collections import Counter
from collections.abc import Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stepeval_local import __version__
from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local._util.units import counted
from stepeval_local.inputs.dataset import Dataset
from stepeval_local.inputs.request import lasting_path
from stepeval_local.protocol.case import case_key
from stepeval_local.records.run_spec import RunSpec
from stepeval_local.runs.results_file import ResultsFile, files_of, spec_of_run_in
from stepeval_local.runs.selection import Selection


class Input(NamedTuple):
    name: str
    path: Path | None  # A pipe has none.
    sha256: str | None = None

    @property
    def possible_names(self) -> list[str]:
        """Its folder's name is added if another input has the same name."""
        return [self.name, f"{self.path.parent.name}-{self.name}"] if self.path else [self.name]


@dataclass(frozen=True)
class Output:
    """What `-o` names: one results file, or a folder with a file for each run."""

    path: Path
    is_folder: bool

    @staticmethod
    def of(output: Source, runs: int) -> "Output":
        path = Path(output)
        is_folder = path.is_dir() or os.fspath(output).endswith(("/", os.sep))
        if runs > 1 and not is_folder and (path.exists() or path.suffix == ".jsonl"):
            raise InputError(f"With several inputs, -o names a folder, which {output} is not.")
        return Output(path, is_folder or runs > 1)

    def file_for(self, name: str) -> Path:
        """A name such as meta/llama:8b changes only here, and stays as it is in the records."""
        file_name = re.sub(r'[\x00-\x1f\\/:*?"<>|]', "-", name) + ".jsonl"
        path = self.path / file_name if self.is_folder else self.path
        return path.resolve() if path.is_symlink() else path

    def files_for(self, names: Sequence[str], inputs: Sequence[Source]) -> list[Path]:
        paths = [self.file_for(name) for name in names]
        if len(set(paths)) < len(paths):
            raise InputError("Two runs' names would give one file. Choose others with --name.")
        files = [each for each in inputs if Path(each).is_file()]
        if any(path.is_file() and any(map(path.samefile, files)) for path in paths):
            raise InputError("-o names the input file. Choose another.")
        return paths

    def all_files_for(self, names: Sequence[str]) -> list[Path]:
        return [path for name in names for path in files_of(self.file_for(name))]


def run_names(inputs: Sequence[Input], given: Sequence[str], output: Output | None) -> list[str]:
    """Use the names given, or else the inputs' own. A run in a folder keeps its name."""
    if given and len(given) != len(inputs):
        raise InputError(f"Give --name once for each of the {len(inputs)} inputs, or not at all.")
    names = list(given) or _own_names(inputs, output if output and output.is_folder else None)
    [(commonest, count)] = Counter(name.casefold() for name in names).most_common(1)
    if count > 1 or not all(name.strip() for name in names):
        raise InputError(
            f"Each run needs a name of its own, and {count} have {commonest!r}. "
            "Give --name for each input."
        )
    return names


def path_from(folder: Path, target: Path | None) -> str | None:
    """A relative path stays right when a project is moved, and names no home folder."""
    if target is None:
        return None
    with suppress(ValueError):  # On Windows, the two may be on different drives.
        target = Path(os.path.relpath(target, folder.resolve()))
    return target.as_posix()


def require_own_file(file: ResultsFile, selection: Selection, dataset: Dataset) -> None:
    """Refuse a results file that holds another input's run."""
    spec = selection.spec
    if (file.records or file.spec) and not _may_continue(file, selection, dataset):
        has_other_input = file.spec and file.spec.input != spec.input
        owner = _find(file.spec.input, file.path) if file.spec and has_other_input else None
        whose = f", that of {owner}" if owner else ""
        raise InputError(
            f"{file.path} belongs to another run{whose}: too few of its "
            f"{counted(len(file.records), 'record')} match this input. Choose another -o or "
            "--name. In the same folder, cases that it has judged are not judged again."
        )


def _may_continue(file: ResultsFile, selection: Selection, dataset: Dataset) -> bool:
    spec, earlier = selection.spec, file.spec or RunSpec(name="")
    is_unclaimed = not _find(earlier.input, file.path)
    # A gate's reference is often a temporary checkout, which is somewhere else each time.
    has_same_reference = earlier.reference == spec.reference or not _find(
        earlier.reference, file.path
    )
    has_same_paths = spec.input is not None and earlier.input == spec.input and has_same_reference
    judged = [record for record in file.records if not record.is_about_bad_case]
    if earlier.is_of_documents and spec.is_of_documents:
        # Every revision may have changed since then, so only the names can tell.
        names_ours = not file.records or any(str(r.id) in dataset.documents for r in file.records)
        if has_same_paths or (is_unclaimed and earlier.name == spec.name and names_ours):
            return True
    if not judged:
        return has_same_paths or (is_unclaimed and not earlier.is_of_documents)

    is_same_file = earlier.input_sha256 == spec.input_sha256 and (has_same_paths or is_unclaimed)
    is_same_part = (earlier.shard, earlier.seed) == (spec.shard, spec.seed)
    if is_same_file and is_same_part and judged[0].judge.version != __version__:
        return True  # That release may have read every row differently.
    theirs, ours = set(map(case_key, judged)), set(map(case_key, dataset.cases))
    if not any(case_key(row.case) in theirs for row in selection.rows.values()):
        return False
    if is_same_file:  # Other field options may have picked another generator's plans from it.
        plans, our_plans = ({key[2] for key in keys} for keys in (theirs, ours))
        return _is_most(plans & our_plans, plans)
    shared = theirs & ours
    return has_same_paths or _is_most(shared, theirs) or (is_unclaimed and _is_most(shared, ours))


def _is_most(part: Sized, whole: Sized) -> bool:
    return 2 * len(part) > len(whole)


def _own_names(inputs: Sequence[Input], folder: Output | None) -> list[str]:
    kept = [_earlier_name(each, folder) if folder else None for each in inputs]
    # Identical files may both fit an older run. The first of them keeps it.
    kept = [None if name in kept[:at] else name for at, name in enumerate(kept)]
    wanted = Counter(name or each.name for each, name in zip(inputs, kept, strict=True))

    def new_name(each: Input) -> str:
        names = each.possible_names[-1:] if wanted[each.name] > 1 else each.possible_names
        for name in names:
            if not folder or not _is_claimed(folder.file_for(name)):
                return name
        raise InputError(
            f"The folder already has a run named {names[-1]} from another input. "
            "Give this one a --name."
        )

    return [name or new_name(each) for each, name in zip(inputs, kept, strict=True)]


def _earlier_name(each: Input, folder: Output) -> str | None:
    """A run is known by its input's path, or by its content if that path is unknown or gone."""
    for name in each.possible_names:
        if earlier := spec_of_run_in(path := folder.file_for(name)):
            owner = _find(earlier.input, path)
            is_ours = (owner == each.path) if owner else (earlier.input_sha256 == each.sha256)
            if is_ours:
                return name
    return None


def _is_claimed(path: Path) -> bool:
    earlier = spec_of_run_in(path)
    return bool(earlier and _find(earlier.input, path))


def _find(recorded: str | None, results_path: Path) -> Path | None:
    """Find an input that a results file names, if it is still where it was."""
    with suppress(OSError):  # It may be in a folder that this user cannot read.
        return lasting_path(results_path.parent / recorded) if recorded else None
    return None
