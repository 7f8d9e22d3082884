"""The inputs that `judge` was given: files of rows, or a reference and a candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_local._util.errors import InputError
from stepeval_local._util.files import Source
from stepeval_local.inputs.dataset import Dataset, load_dataset
from stepeval_local.inputs.documents.loading import load_documents
from stepeval_local.inputs.fields import Fields


@dataclass(frozen=True)
class Inputs:
    files: Sequence[Source]
    fields: Fields
    references: Source | None
    goal: str | None
    reference: Source | None
    candidate: Source | None
    exclude: Sequence[str]

    def __post_init__(self) -> None:
        names_documents = (self.goal, self.reference, self.candidate) != (None, None, None)
        has_both_documents = self.reference is not None and self.candidate is not None
        is_valid = not names_documents if self.files else has_both_documents
        if not is_valid:
            raise InputError("Give either FILE, or --reference and --candidate.")
        if not self.files and (self.references or self.fields != Fields()):
            raise InputError("--references and the --*-field options can only be used with FILE.")
        if "" in self.named:
            raise InputError("A file name is empty. Check the paths that you passed.")
        if self.named.count("-") > 1:
            raise InputError("Standard input (-) can be given for only one file.")
        if self.exclude and not (self.candidate and Path(self.candidate).is_dir()):
            raise InputError("--exclude needs two folders as --reference and --candidate.")

    @property
    def named(self) -> list[Source]:
        """Every file and folder that an option names."""
        given = (*self.files, self.references, self.reference, self.candidate)
        return [each for each in given if each is not None]

    @property
    def judged(self) -> list[Path | None]:
        """For each dataset, the file or folder that holds its candidates. A pipe has none."""
        sources = [self.candidate] if self.candidate else self.files
        return [lasting_path(source) for source in sources]

    def load(self, skipped: Sequence[Path] = ()) -> list[Dataset]:
        """Load every input. The files in `skipped` are ignored in folders of documents."""
        if self.reference and self.candidate:
            return [
                load_documents(self.goal, self.reference, self.candidate, self.exclude, skipped)
            ]
        return [load_dataset(file, self.fields, self.references) for file in self.files]


def lasting_path(source: Source) -> Path | None:
    """Give a file or folder one spelling. A link keeps its name, since its target may change."""
    path = Path(source)
    if source == "-" or not (path.is_file() or path.is_dir()):
        return None
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name
