"""The models on this machine, and freeing them. A user's own folders are never among them."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from huggingface_hub import CachedRepoInfo, CacheNotFound, scan_cache_dir

from stepeval_local._util.errors import InputError, StepEvalError
from stepeval_local.model_format.model_file import read_model_file
from stepeval_local.models import cache


@dataclass(frozen=True)
class Stored:
    kind: str  # A quantization, "damaged" or "download".
    bytes: int
    path: Path


@dataclass
class StoredModel:
    name: str
    files: list[Stored] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # Ours, in the cache.
    revisions: list[str] = field(default_factory=list)  # Those that the hub's cache holds.


def stored_models() -> list[StoredModel]:
    models: dict[str, StoredModel] = {}
    downloads = _downloads()
    # A download whose conversion failed has left only its folder.
    from_hub = {cache.model_folder(name, name): name for name in downloads}
    for folder in sorted(cache.home().glob("models/*/")):
        name, files = from_hub.get(folder, folder.name.rpartition("-")[0]), []
        for path in sorted(folder.rglob("*.gguf")):
            try:
                file = read_model_file(path)
                name, kind = file.name, file.quant
                from_hub |= {folder: name} if file.revision else {}
            except StepEvalError:
                kind = "damaged"
            files.append(Stored(kind, path.stat().st_size, path))
        model = models.setdefault(name, StoredModel(name))
        model.files += files
        model.folders.append(folder)
        if folder in from_hub and (repo := downloads.pop(name, None)):
            model.files.append(Stored("download", repo.size_on_disk, repo.repo_path))
            model.revisions = [revision.commit_hash for revision in repo.revisions]
    return [model for model in models.values() if model.files]


def remove_model(name: str, download_only: bool = False) -> int:
    """Return the bytes that this frees."""
    models = stored_models()
    found = [model for model in models if model.name == name] or [
        model for model in models if model.name.rpartition("/")[2].casefold() == name.casefold()
    ]
    if len(found) != 1:
        known = ", ".join(model.name for model in found or models) or "none"
        raise InputError(f"{name} does not name one stored model. They are: {known}.")
    [model] = found
    for folder in model.folders:
        try:
            with FileLock(folder / "lock").acquire(blocking=False):
                pass
        except Timeout as error:
            raise StepEvalError(f"Another process is converting {model.name}.") from error
    freed = 0
    if model.revisions:
        # Deleting its folder would leave behind the files that the hub keeps behind links.
        deletion = scan_cache_dir().delete_revisions(*model.revisions)
        deletion.execute()
        freed += deletion.expected_freed_size
    if not download_only:
        for folder in model.folders:
            shutil.rmtree(folder)
        freed += sum(file.bytes for file in model.files if file.kind != "download")
    return freed


def _downloads() -> dict[str, CachedRepoInfo]:
    try:
        return {repo.repo_id: repo for repo in scan_cache_dir().repos if repo.repo_type == "model"}
    except CacheNotFound:
        return {}
