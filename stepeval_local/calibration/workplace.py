"""Keeps a calibration's draft and progress in a hidden folder, so that it can resume."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.files import rename, replacing
from stepeval_local.calibration.text import CalibrationText
from stepeval_local.model_format.model_file import read_model_file


@dataclass
class Notes:
    job: str  # Identifies the inputs. A draft that was made from other inputs is discarded.
    answers: dict[int, list[int]] = field(default_factory=dict)  # By the case's index.
    text: CalibrationText | None = None  # Set once every case has its answer.
    stages_done: int = 0


class Workplace:
    def __init__(self, target: Path, job: str) -> None:
        self._target = target
        self._folder = target.with_name(f".{target.name}.calibrating")
        self._notes_path = self._folder / "notes.json"
        self.draft = self._folder / "draft"
        self._folder.mkdir(exist_ok=True)
        if earlier := self._earlier_notes(job):
            self.notes = earlier
        else:
            self.draft.unlink(missing_ok=True)
            self.notes = Notes(job)
            self.save()

    def save(self) -> None:
        with replacing(self._notes_path, made_from=[self.draft]) as scratch:
            scratch.write_bytes(msgspec.json.encode(self.notes))

    def deliver(self) -> None:
        """Move the finished draft to the target path, and remove the folder."""
        if self._target.exists():
            shutil.copymode(self._target, self.draft)
        rename(self.draft, self._target)
        self._notes_path.unlink()
        with suppress(OSError):  # A file manager may have left something in it.
            self._folder.rmdir()

    def _earlier_notes(self, job: str) -> Notes | None:
        with suppress(FileNotFoundError, ValueError, StepEvalError):
            notes = msgspec.json.decode(self._notes_path.read_bytes(), type=Notes)
            read_model_file(self.draft)  # A draft that is missing or damaged is begun again.
            return notes if notes.job == job else None
        return None
