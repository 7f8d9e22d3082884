"""Lays out the cache of converted models and saved prompt states.

STEPEVAL_HOME may hold a user's own files too, so ours are recognized by their whole path:
models/NAME-DIGEST/state-DIGEST/PROMPT/[calibrated/]NAME-QUANT.gguf.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from stepeval_local._util import defaults
from stepeval_local.protocol.prompt import Prompt

CALIBRATED = "calibrated"
_DIGEST = "[0-9a-f]" * 12  # This works both as a glob and as a regular expression.


def home() -> Path:
    chosen = os.environ.get("STEPEVAL_HOME")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("stepeval-local")


def prompt_states() -> Path:
    return home() / "prompt-states"


def model_folder(name: str, *identity: object) -> Path:
    return home() / "models" / f"{_file_stem(name)}-{short_digest(identity)}"


def model_folders() -> list[Path]:
    return sorted(home().glob(f"models/*-{_DIGEST}/"))


def prompt_folder(prompt: Prompt | None) -> str:
    return f"prompt-{prompt.sha256[:12]}" if prompt else "own-prompt"


def file_name(name: str, quant: str) -> str:
    return f"{_file_stem(name)}-{quant.upper()}.gguf"


def conversions_in(folder: Path) -> list[Path]:
    """List the GGUF files that we wrote in a model's folder, and the remains of unfinished ones."""
    stem = re.escape(folder.name.rpartition("-")[0])
    gguf = rf"{stem}-({'|'.join(defaults.QUANTS).upper()})\.gguf"
    ours = re.compile(
        rf"state-{_DIGEST}/(own-prompt|prompt-{_DIGEST})/({CALIBRATED}/)?"
        rf"({gguf}|\.{gguf}\.(partial|lock|calibrating/.+))"
    )
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in files if ours.fullmatch(path.relative_to(folder).as_posix()))


def note_download(folder: Path, repository: str, revision: str) -> None:
    """Record that we used this download. Other programs share the hub's cache, so we must know."""
    with suppress(OSError):  # A conversion into another folder needs no cache.
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"download-{revision}").write_text(repository, encoding="utf-8")


def download_notes(folder: Path) -> dict[Path, tuple[str, str]]:
    """Return the repository and revision of each recorded download, by the note's path."""
    return {
        note: (note.read_text(encoding="utf-8"), note.name.removeprefix("download-"))
        for note in folder.glob(f"download-{'[0-9a-f]' * 40}")
    }


def delete(files: Iterable[Path]) -> None:
    """Delete these files of the cache, and the folders that this leaves empty."""
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):  # The folder holds something else.
            for folder in file.relative_to(home() / "models").parents[:-1]:
                (home() / "models" / folder).rmdir()


def _file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name.rsplit("/", 1)[-1]).lstrip(".")


def short_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
