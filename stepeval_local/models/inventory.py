"""Lists and removes the models on this machine. Only files that we made or used are included."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from huggingface_hub import (
    CachedFileInfo,
    CachedRevisionInfo,
    CacheNotFound,
    HFCacheInfo,
    scan_cache_dir,
)

from stepeval_local._util.errors import CheckpointError, InputError, StepEvalError
from stepeval_local.conversion import SMALL_FILES
from stepeval_local.conversion.checkpoint import shards_in
from stepeval_local.model_format.model_file import read_model_file
from stepeval_local.models import cache


@dataclass(frozen=True)
class Stored:
    kind: str  # A quantization, "damaged", "unfinished" or "download".
    bytes: int
    path: Path
    calibrated: bool = False


@dataclass
class StoredModel:
    name: str
    folders: list[Path] = field(default_factory=list)  # Its folders in our cache.
    conversions: list[Stored] = field(default_factory=list)
    downloads: list[Stored] = field(default_factory=list)
    hub_files: set[CachedFileInfo] = field(default_factory=set)  # The files in `downloads`.

    @property
    def files(self) -> list[Stored]:
        return self.conversions + self.downloads


def stored_models() -> list[StoredModel]:
    models: dict[str, StoredModel] = {}
    hub = _hub_cache()
    for folder in cache.model_folders():
        name, conversions, revisions = _read_folder(folder)
        if conversions or revisions:
            model = models.setdefault(name, StoredModel(name))
            model.folders.append(folder)
            model.conversions += conversions
            if hub:
                _add_downloads(model, revisions, hub)
    return [model for model in models.values() if model.files]


def remove_model(name: str, download_only: bool = False) -> list[Stored]:
    """Delete a model's files, or only its download. Return what was deleted."""
    model = _named(name)
    with ExitStack() as locks:
        try:
            for folder in model.folders:
                locks.enter_context(FileLock(folder / "lock").acquire(blocking=False))
        except Timeout as error:
            raise StepEvalError(
                f"Another process is converting {model.name}. Try again when it has finished."
            ) from error
        if model.hub_files:
            scan_cache_dir().delete_files(*model.hub_files).execute()
        for folder in model.folders:
            cache.delete(cache.download_notes(folder))
            if not download_only:
                cache.delete(cache.conversions_in(folder))
    if download_only:
        return model.downloads
    cache.delete(folder / "lock" for folder in model.folders)
    return model.files


def _named(name: str) -> StoredModel:
    models = stored_models()
    if not models:
        raise InputError(f"There is no {name} to remove: no model is stored on this machine.")
    found = [model for model in models if model.name == name] or [
        model for model in models if model.name.rpartition("/")[2].casefold() == name.casefold()
    ]
    if len(found) != 1:
        known = ", ".join(model.name for model in found or models)
        raise InputError(f"{name} does not match exactly one stored model. Choose from: {known}.")
    return found[0]


def _read_folder(folder: Path) -> tuple[str, list[Stored], set[str]]:
    """Return the model's name, its converted files, and the hub revisions that they came from."""
    name, conversions, revisions = folder.name.rpartition("-")[0], [], set()
    for repository, revision in cache.download_notes(folder).values():
        name = repository
        revisions.add(revision)
    for path in cache.conversions_in(folder):
        size = path.stat().st_size
        if path.suffix != ".gguf":
            if size:
                conversions.append(Stored("unfinished", size, path))
            continue
        try:
            file = read_model_file(path)
        except StepEvalError:
            conversions.append(Stored("damaged", size, path))
            continue
        name = file.name
        conversions.append(Stored(file.quant, size, path, file.calibrated))
        if file.revision:
            revisions.add(file.revision)
    return name, conversions, revisions


def _add_downloads(model: StoredModel, commits: set[str], hub: HFCacheInfo) -> None:
    repos = (repo for repo in hub.repos if (repo.repo_type, repo.repo_id) == ("model", model.name))
    for revision in (each for repo in repos for each in repo.revisions):
        if revision.commit_hash in commits and (files := _read_by_us(revision) - model.hub_files):
            # A file that another revision shares frees nothing until both are gone.
            before = hub.delete_files(*model.hub_files).expected_freed_size
            model.hub_files |= files
            size = hub.delete_files(*model.hub_files).expected_freed_size - before
            model.downloads.append(Stored("download", size, revision.snapshot_path))


def _read_by_us(revision: CachedRevisionInfo) -> set[CachedFileInfo]:
    """Return the files that conversion reads. Any others were fetched by another program."""
    names = set(SMALL_FILES)
    with suppress(CheckpointError, LookupError):
        names.update(shards_in(revision.snapshot_path))
    paths = {revision.snapshot_path / name for name in names}
    return {file for file in revision.files if file.file_path in paths}


def _hub_cache() -> HFCacheInfo | None:
    try:
        return scan_cache_dir()
    except CacheNotFound:
        return None
