"""A checkpoint's source, and its conversion into a folder or the cache."""

import re
import shutil
from collections.abc import Callable, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from stepeval_local._util import defaults
from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.files import require_space
from stepeval_local._util.terminal import log
from stepeval_local._util.units import GIB, size_text
from stepeval_local.model_format.shape import SizedShape
from stepeval_local.models import cache
from stepeval_local.protocol.prompt import Prompt, PromptChoice, load_prompt, no_prompt_error

if TYPE_CHECKING:
    from stepeval_local.conversion.checkpoint import Checkpoint

# May refuse a model by its size, before it is downloaded or converted.
FitCheck = Callable[[SizedShape, Prompt], object]

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\S+)?")
_CONVERTER = 2  # Goes up when the same checkpoint would convert differently.
_OWN_PROMPT = "own-prompt"
_DOWNLOAD_BYTES_PER_MINUTE = 60 * 100e6 / 8  # At 100 Mbit/s.
_CONVERTED_BYTES_PER_MINUTE = 1.3 * GIB  # On two cores.


def convert(
    source: str | PathLike[str] = defaults.MODEL,
    output: str | PathLike[str] | None = None,
    *,
    quant: str | Sequence[str] = defaults.CONVERTED_QUANTS,
    prompt: PromptChoice = None,
) -> list[Path]:
    """Convert a hub repository or a folder, into `output` or the cache. Return each file's path."""
    quants = [each.lower() for each in ([quant] if isinstance(quant, str) else quant)]
    if not quants or not set(quants) <= set(defaults.QUANTS):
        raise InputError(f"quant must be among {', '.join(defaults.QUANTS)}, not {quant!r}.")
    checkpoint, chosen = ModelSource(fspath(source)), load_prompt(prompt)
    if output is None:
        return checkpoint.convert_to_cache(quants, chosen)
    paths = {each: Path(output, checkpoint.file_name(each)) for each in quants}
    checkpoint.write(paths, chosen)
    return [paths[each] for each in quants]


class ModelSource:
    """A hub repository (`NAME` or `NAME@REVISION`) or a checkpoint folder."""

    def __init__(self, text: str, check_fit: FitCheck | None = None) -> None:
        path = Path(text).expanduser()
        self.folder = path.resolve() if path.is_dir() else None
        self.name = self.folder.name if self.folder else text.partition("@")[0]
        self._text, self._check_fit = text, check_fit
        if path.is_file():
            raise InputError(f"{text} is a file. Name a checkpoint's folder or a hub repository.")
        if not self.folder and (not _HUB_NAME.fullmatch(text) or text.endswith(".gguf")):
            raise StepEvalError(f"There is no model at {text}: no such file or folder.")

    def file_name(self, quant: str) -> str:
        return cache.file_name(self.name, quant)

    def cached(self, quant: str, prompt: Prompt | None) -> Path | None:
        """A file that stores another prompt can serve only where the prompt is given anyway."""
        pattern = f"{'*' if prompt else _OWN_PROMPT}/{self.file_name(quant)}"
        return min((self._cache / self._state()).glob(pattern), default=None)

    def convert_to_cache(self, quants: Sequence[str], prompt: Prompt | None) -> list[Path]:
        """Convert whichever of `quants` the cache does not hold yet."""
        state = self._cache / self._state()
        folder = state / (f"prompt-{prompt.sha256[:12]}" if prompt else _OWN_PROMPT)
        paths = {quant: folder / self.file_name(quant) for quant in quants}
        try:
            self._cache.mkdir(parents=True, exist_ok=True)
            with _exclusive(self._cache / "lock"):
                for outdated in set(self._cache.glob("state-*")) - {state}:
                    shutil.rmtree(outdated, ignore_errors=True)
                if absent := {quant: path for quant, path in paths.items() if not path.exists()}:
                    self.write(absent, prompt)
        except OSError as error:
            raise StepEvalError(
                f"Cannot convert {self.name} into the cache at {cache.home()}: {error}. "
                "Set STEPEVAL_HOME to a writable folder with room."
            ) from error
        return [paths[quant] for quant in quants]

    @property
    def _cache(self) -> Path:
        return cache.model_folder(self.name, str(self.folder or self._text))

    def _state(self) -> str:
        """Changes when a file that conversion reads does."""
        files = sorted(self.folder.iterdir()) if self.folder else []
        read = [f for f in files if f.suffix in (".json", ".jinja", ".md", ".safetensors")]
        stats = [(f.name, f.stat()) for f in read if f.is_file()]
        marks = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
        # A hub model stays as it was converted, since its download may be gone.
        return f"state-{cache.short_digest([_CONVERTER, *marks] if marks else [])}"

    def write(self, paths: dict[str, Path], prompt: Prompt | None) -> None:
        # Imported here, so that judging with a cached model does not pay for them.
        from stepeval_local.conversion.checkpoint import open_checkpoint
        from stepeval_local.conversion.quants import file_size, sized
        from stepeval_local.conversion.streaming import write_ggufs
        from stepeval_local.models.hub import HubRepository

        folder = next(iter(paths.values())).parent
        hub = HubRepository(self._text)
        downloaded = 0

        def approve(checkpoint: "Checkpoint", download: int) -> None:
            nonlocal downloaded
            if not (used := prompt or checkpoint.prompt()):
                raise no_prompt_error(self.name)
            if self._check_fit:
                self._check_fit(sized(checkpoint.architecture, next(iter(paths))), used)
            size = sum(file_size(checkpoint.architecture, quant) for quant in paths)
            require_space(
                {hub.download_folder: download, folder: size} if download else {folder: size}
            )
            _announce(self.name, download, size, folder)
            downloaded = download

        checkpoint = open_checkpoint(self.folder, self.name) if self.folder else hub.on_disk()
        if checkpoint and (self.folder or prompt or checkpoint.prompt()):
            checkpoint.weights()
            approve(checkpoint, 0)
        else:
            checkpoint = hub.download(approve)
        stored_prompt = prompt or checkpoint.prompt()
        folder.mkdir(parents=True, exist_ok=True)
        write_ggufs(checkpoint, paths, stored_prompt)
        if downloaded:
            log.warning(
                "Judging needs only the converted file. To free the download (%s), run:\n"
                "  stepeval-local models remove %s --download-only",
                size_text(downloaded),
                self.name,
            )


def _announce(name: str, download: int, size: int, folder: Path) -> None:
    if download:
        minutes = download / _DOWNLOAD_BYTES_PER_MINUTE + size / _CONVERTED_BYTES_PER_MINUTE
        log.warning(
            "Downloading %s (%s) and converting it (%s more on disk, in %s). "
            "This happens once, and takes about %d min at 100 Mbit/s.",
            *(name, size_text(download), size_text(size), folder, max(1, round(minutes))),
        )
    else:
        log.info("Converting %s (%s, in %s).", name, size_text(size), folder)


def _exclusive(path: Path) -> FileLock:
    lock = FileLock(path)
    try:
        with lock.acquire(blocking=False):
            pass
    except Timeout:
        log.warning("Waiting for another process that is converting the same model.")
    return lock
