"""Converts a hub repository or a checkpoint folder, into the cache or a given folder."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from stepeval_local._util import defaults
from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local._util.files import require_space
from stepeval_local._util.terminal import log
from stepeval_local._util.units import GIB, size_text
from stepeval_local.conversion import SMALL_FILES
from stepeval_local.model_format.shape import SizedShape
from stepeval_local.models import cache
from stepeval_local.protocol.prompt import Prompt, no_prompt_error
from stepeval_local.runtime.fit import Resources

if TYPE_CHECKING:
    from stepeval_local.conversion.checkpoint import Checkpoint

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\S+)?")
_CONVERTER = 2  # Increase this when the same checkpoint would convert differently.
_DOWNLOAD_BYTES_PER_MINUTE = 60 * 100e6 / 8  # At 100 Mbit/s.
_CONVERTED_BYTES_PER_MINUTE = 1.3 * GIB  # On two cores.


@dataclass(frozen=True)
class Conversion:
    """How a checkpoint is converted, if it has to be."""

    calibration: bool = True
    resources: Resources = field(default_factory=Resources)  # For calibrating.
    # Raises an error if the model is too large, before it is downloaded or converted.
    check_fit: Callable[[SizedShape, Prompt], object] = lambda *_: None

    def calibrates(self, quant: str) -> bool:
        return self.calibration and quant.lower() == defaults.CALIBRATED_QUANT


class ModelSource:
    """A hub repository (`NAME` or `NAME@REVISION`) or a checkpoint folder."""

    def __init__(self, text: str) -> None:
        path = Path(text).expanduser()
        self.folder = path.resolve() if path.is_dir() else None
        self.name = self.folder.name if self.folder else text.partition("@")[0]
        self._text = text
        if path.is_file():
            raise InputError(f"{text} is a file. Name a checkpoint's folder or a hub repository.")
        if not self.folder and (not _HUB_NAME.fullmatch(text) or text.endswith(".gguf")):
            raise StepEvalError(f"There is no model at {text}: no such file or folder.")

    def file_name(self, quant: str) -> str:
        return cache.file_name(self.name, quant)

    def cached(self, quant: str, prompt: Prompt | None, calibrated: bool) -> list[Path]:
        """List the cached files, best first. With a `prompt`, any stored prompt will do."""
        exact = self._cache_path(quant, cache.prompt_folder(prompt), calibrated)
        pattern = self._cache_path(quant, "*", calibrated) if prompt else exact
        found = self._cache.glob(pattern.relative_to(self._cache).as_posix())
        return sorted(found, key=lambda path: (path != exact, path))

    def calibrated_files(self) -> list[Path]:
        """List those in the cache, the current ones first. They may store any prompt."""
        name = self.file_name(defaults.CALIBRATED_QUANT)
        found = self._cache.glob(f"state-*/*/{cache.CALIBRATED}/{name}")
        return sorted(found, key=lambda path: not self.is_current(path))

    def is_current(self, cached: Path) -> bool:
        """Whether a cached file was made from the checkpoint as it is now."""
        return self._cache / self._state(cache.CALIBRATED in cached.parts[-3:]) in cached.parents

    def is_on_disk(self, revision: str | None, prompt: Prompt | None) -> bool:
        """Whether that revision can be converted with no download."""
        from stepeval_local.models.hub import HubRepository

        if self.folder:
            return True
        checkpoint = HubRepository(self._text).on_disk()
        return bool(
            checkpoint and checkpoint.revision == revision and (prompt or checkpoint.prompt())
        )

    def convert_to_cache(
        self, quants: Sequence[str], prompt: Prompt | None, conversion: Conversion
    ) -> list[Path]:
        """Convert whichever of `quants` the cache does not hold yet."""
        paths = {
            quant: self._cache_path(
                quant, cache.prompt_folder(prompt), conversion.calibrates(quant)
            )
            for quant in quants
        }
        try:
            self._cache.mkdir(parents=True, exist_ok=True)
            with _exclusive(self._cache / "lock"):
                self._delete_outdated()
                if absent := {quant: path for quant, path in paths.items() if not path.exists()}:
                    self.write(absent, prompt, conversion)
        except OSError as error:
            raise StepEvalError(
                f"Cannot convert {self.name} into the cache at {cache.home()}: {error}. "
                "Set STEPEVAL_HOME to a writable folder with room."
            ) from error
        return [paths[quant] for quant in quants]

    def write(self, paths: dict[str, Path], prompt: Prompt | None, conversion: Conversion) -> None:
        # Imported here, so that judging with a cached model does not pay for them.
        from stepeval_local.conversion.checkpoint import open_checkpoint
        from stepeval_local.conversion.writing import write_ggufs
        from stepeval_local.models.hub import HubRepository

        hub = HubRepository(self._text)
        downloaded = 0

        def approve(checkpoint: "Checkpoint", download: int) -> None:
            nonlocal downloaded
            downloads = {hub.download_folder: download} if download else {}
            _approve(checkpoint, paths, prompt, conversion, downloads)
            if checkpoint.revision:
                cache.note_download(self._cache, self.name, checkpoint.revision)
            downloaded = download

        checkpoint = open_checkpoint(self.folder, self.name) if self.folder else hub.on_disk()
        if checkpoint and (self.folder or prompt or checkpoint.prompt()):
            checkpoint.weights()
            approve(checkpoint, 0)
        else:
            checkpoint = hub.download(approve)
        stored_prompt = _prompt_for(checkpoint, prompt)
        for path in paths.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        plain = {quant: path for quant, path in paths.items() if not conversion.calibrates(quant)}
        if plain:
            write_ggufs(checkpoint, plain, stored_prompt)
        for quant in paths.keys() - plain.keys():
            from stepeval_local.calibration.calibrate import write_calibrated

            write_calibrated(checkpoint, paths[quant], stored_prompt, conversion.resources)
        if downloaded:
            log.warning(
                "Judging needs only the converted file. To free the download (%s), run:\n"
                "  stepeval-local models remove %s --download-only",
                size_text(downloaded),
                self.name,
            )

    def _delete_outdated(self) -> None:
        """A calibrated file stays, since it cannot be made again and a run may depend on it."""
        outdated = {path for path in cache.conversions_in(self._cache) if not self.is_current(path)}
        kept = outdated.intersection(self.calibrated_files())
        cache.delete(outdated - kept)
        if kept:
            log.warning(
                "The checkpoint has changed. Its earlier calibrations (%s) are kept for the runs "
                "that used them. `stepeval-local models` lists them, and they are safe to delete.",
                size_text(sum(path.stat().st_size for path in kept)),
            )

    @property
    def _cache(self) -> Path:
        return cache.model_folder(self.name, str(self.folder or self._text))

    def _cache_path(self, quant: str, prompt_folder: str, calibrated: bool) -> Path:
        folder = self._cache / self._state(calibrated) / prompt_folder
        return (folder / cache.CALIBRATED if calibrated else folder) / self.file_name(quant)

    def _state(self, calibrated: bool) -> str:
        """Return a folder name that changes whenever a file that conversion reads changes."""
        files = sorted(self.folder.iterdir()) if self.folder else []
        read = [f for f in files if f.suffix in (".json", ".jinja", ".md", ".safetensors")]
        if calibrated:  # It takes too long to be made again for a change to a README.
            read = [f for f in read if f.name in SMALL_FILES or f.suffix == ".safetensors"]
        stats = [(f.name, f.stat()) for f in read if f.is_file()]
        marks = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
        # A hub model stays as it was converted, since its download may be gone.
        return f"state-{cache.short_digest([_CONVERTER, *marks] if marks else [])}"


def _prompt_for(checkpoint: "Checkpoint", given: Prompt | None) -> Prompt:
    if prompt := given or checkpoint.prompt():
        return prompt
    raise no_prompt_error(checkpoint.name)


def _approve(
    checkpoint: "Checkpoint",
    paths: dict[str, Path],
    given: Prompt | None,
    conversion: Conversion,
    downloads: dict[Path, int],
) -> None:
    """Refuse a conversion that lacks memory or disk. Otherwise, log its size and duration."""
    from stepeval_local.calibration.calibrate import require_memory, rough_minutes
    from stepeval_local.conversion.quants import file_size, sized

    prompt, model = _prompt_for(checkpoint, given), checkpoint.architecture
    conversion.check_fit(sized(model, next(iter(paths))), prompt)
    is_calibrating = any(map(conversion.calibrates, paths))
    if is_calibrating:
        require_memory(model, prompt, conversion.resources)
    needs = Counter(downloads)
    for quant, path in paths.items():
        needs[path.parent] += file_size(model, quant)
    require_space(needs)
    for quant, path in paths.items():
        if conversion.calibrates(quant) and path.exists():
            log.warning(
                "%s will be replaced, and runs that it began cannot go on with the new file. "
                "To keep it, press Ctrl-C and choose another -o.",
                path,
            )
    download, folder = sum(downloads.values()), next(iter(paths.values())).parent
    _announce(checkpoint.name, download, needs.total() - download, folder)
    if is_calibrating and (minutes := rough_minutes(model, conversion.resources)) > 1:
        log.warning(
            "Calibration keeps the 4-bit file's verdicts close to the full model's. It takes "
            "roughly %d min here, and resumes after an interruption. --no-calibration skips it.",
            minutes,
        )


def _announce(name: str, download: int, size: int, folder: Path) -> None:
    if download:
        minutes = download / _DOWNLOAD_BYTES_PER_MINUTE + size / _CONVERTED_BYTES_PER_MINUTE
        log.warning(
            "Downloading %s (%s) and converting it (%s more on disk, in %s). "
            "This happens once, and takes about %d min at 100 Mbit/s.",
            name,
            size_text(download),
            size_text(size),
            folder,
            max(1, round(minutes)),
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
