"""Downloads a checkpoint from the Hugging Face hub, and reports the real cause of a failure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from filelock import FileLock
from huggingface_hub import constants, errors, snapshot_download
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils.tqdm import tqdm

from stepeval_local._util import defaults
from stepeval_local._util.errors import CheckpointError, StepEvalError
from stepeval_local._util.progress import progress
from stepeval_local._util.terminal import one_line
from stepeval_local._util.units import size_text
from stepeval_local.conversion import SMALL_FILES
from stepeval_local.conversion.checkpoint import Checkpoint, open_checkpoint


class HubRepository:
    def __init__(self, source: str) -> None:
        self.name, _, revision = source.partition("@")
        self._revision = revision or None

    @property
    def download_folder(self) -> Path:
        return Path(constants.HF_HUB_CACHE) / repo_folder_name(repo_id=self.name, repo_type="model")

    def on_disk(self) -> Checkpoint | None:
        """Return the checkpoint if it is already fully downloaded. This makes no connection."""
        with suppress(OSError, ValueError, CheckpointError):
            folder = Path(
                snapshot_download(
                    self.name,
                    revision=self._revision,
                    allow_patterns=list(SMALL_FILES),
                    local_files_only=True,
                )
            )
            checkpoint = open_checkpoint(folder, self.name, folder.name)
            checkpoint.weights()
            return checkpoint
        return None

    def download(self, approve: Callable[[Checkpoint, int], None]) -> Checkpoint:
        """Fetch the small files, call `approve(checkpoint, bytes_to_fetch)`, then the weights."""
        with self._online():
            # If the hub is unreachable, this raises an error. A fetch would silently use the cache.
            self._pending_bytes(SMALL_FILES, self._revision)
            folder = self._fetch(SMALL_FILES, self._revision)
        checkpoint = open_checkpoint(folder, self.name, folder.name)
        with self._online():
            size = self._pending_bytes(checkpoint.shards, checkpoint.revision)
        self._remove_stranded()
        approve(checkpoint, size)
        with self._online(), progress(f"Downloading {size_text(size)}", size) as advance:
            self._fetch(checkpoint.shards, checkpoint.revision, advance)
        return checkpoint

    def _remove_stranded(self) -> None:
        """Delete the partial files of a killed download, which the hub's client never reuses."""
        locks = self.download_folder.parent / ".locks" / self.download_folder.name
        for part in self.download_folder.glob("blobs/*.incomplete"):
            lock = FileLock(locks / f"{part.name.partition('.')[0]}.lock")
            with suppress(OSError), lock.acquire(blocking=False):  # A live download holds it.
                part.unlink()

    def _fetch(
        self, files: Sequence[str], revision: str | None, advance: Callable[[int], object] = int
    ) -> Path:
        bar = _hidden_bar(advance)
        return Path(
            snapshot_download(
                self.name, revision=revision, allow_patterns=list(files), tqdm_class=bar
            )
        )

    def _pending_bytes(self, files: Sequence[str], revision: str | None) -> int:
        plan = snapshot_download(
            self.name,
            revision=revision,
            allow_patterns=list(files),
            dry_run=True,
            tqdm_class=_hidden_bar(int),
        )
        return sum(file.file_size or 0 for file in plan if file.will_download)

    @contextmanager
    def _online(self) -> Iterator[None]:
        # The hub's client otherwise reports what is installed here with each request.
        setting, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
        try:
            yield
        except (OSError, ValueError, RuntimeError, httpx2.HTTPError) as error:
            raise StepEvalError(
                f"Cannot get {self.name}: {_true_cause(error)}.\n"
                "What you can do:\n"
                "  - If the model is private or gated, get access on huggingface.co and run "
                "`hf auth login`.\n"
                "  - Copy the checkpoint or a converted file here and pass --model FOLDER or "
                "--model FILE.gguf.\n"
                f"  - To check the installation with a small model, add {defaults.TRIAL_OPTIONS}"
            ) from error
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = setting


def _hidden_bar(advance: Callable[[int], object]) -> Any:
    """Return a tqdm class that draws nothing, and passes the downloaded bytes to `advance`."""

    class Hidden(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            self._counts_bytes = options.get("name") == "huggingface_hub.snapshot_download"
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, amount: float | None = 1) -> None:
            if self._counts_bytes:
                advance(int(amount or 0))

    return Hidden


def _true_cause(error: BaseException) -> str:
    """Describe the underlying error. The client reports most failures as connection errors."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, errors.RevisionNotFoundError):
            return "the repository has no such revision"
        if isinstance(cause, errors.HfHubHTTPError):
            status = cause.response.status_code
            meaning = {
                401: "it is not a local folder, and the hub has no such model or wants a login",
                403: "the hub refused access",
                404: "it is not a local folder, and the hub has no such model",
            }.get(status, "the hub failed to answer")
            return f"{meaning} (HTTP {status})"
        if isinstance(cause, errors.OfflineModeIsEnabled):
            return "it is not on this machine, and HF_HUB_OFFLINE is set"
        if isinstance(cause, httpx2.TransportError):
            return f"the hub cannot be reached, or the connection broke ({one_line(cause, 200)})"
        error, cause = cause, cause.__cause__
    return one_line(error, 300)
