"""The names of a study's runs, and the files that keep them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source


def run_names(own: Sequence[str], files: Sequence[Source], given: Sequence[str]) -> list[str]:
    """Those given, or each input's own. Where those clash, their folders tell them apart."""
    if given and len(given) != len(own):
        raise InputError(f"Give --name once for each of the {len(own)} inputs, or not at all.")
    names, uses = list(given or own), Counter(own)
    if not given and len(uses) < len(own):
        folders = (Path(file).resolve().parent.name for file in files)
        names = [
            f"{f}-{name}" if uses[name] > 1 else name for f, name in zip(folders, own, strict=True)
        ]
    [(commonest, count)] = Counter(name.casefold() for name in names).most_common(1)
    if count > 1 or not all(name.strip() for name in names):
        raise InputError(
            f"Each run needs a name of its own, and {count} have {commonest!r}. "
            "Give --name for each input."
        )
    return names


def results_paths(output: Source, names: Sequence[str], inputs: Sequence[Source]) -> list[Path]:
    is_folder = Path(output).is_dir() or os.fspath(output).endswith(("/", os.sep))
    if (
        len(names) > 1
        and not is_folder
        and (Path(output).exists() or Path(output).suffix == ".jsonl")
    ):
        raise InputError(f"With several inputs, -o names a folder, which {output} is not.")
    paths = [Path(output)]
    if is_folder or len(names) > 1:
        # A name such as meta/llama:8b stays as it is in the records.
        paths = [
            Path(output, re.sub(r'[\x00-\x1f\\/:*?"<>|]', "-", name) + ".jsonl") for name in names
        ]
    if len(set(paths)) < len(paths):
        raise InputError("Two runs' names would give one file. Choose others with --name.")
    files = [each for each in inputs if Path(each).is_file()]
    if any(path.is_file() and any(map(path.samefile, files)) for path in paths):
        raise InputError("-o names the input file. Choose another.")
    return paths
