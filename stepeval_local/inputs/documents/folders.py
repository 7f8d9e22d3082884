"""Lists a folder's files, skipping version control, system files and excluded paths."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from stepeval_local._util.errors import InputError

_SKIPPED_NAMES = {
    *(".git", ".hg", ".svn", ".bzr", ".jj"),
    *("__MACOSX", ".Spotlight-V100", ".Trashes", ".fseventsd", ".TemporaryItems"),
    *("$RECYCLE.BIN", "System Volume Information"),
}
_SYSTEM_FILE = re.compile(
    r"(?i)\.DS_Store|\.localized|Icon\r|\._.+|(?:eh)?thumbs\.db|desktop\.ini"  # From file managers.
    r"|~\$.+|~WR[A-Z][0-9]+\.tmp|\.~lock\..+#"  # Office and LibreOffice, while a file is open.
)


@dataclass(frozen=True)
class Link:
    """A link that is not followed, because it is broken or its target is already listed."""

    target: str


@dataclass
class Listing:
    files: dict[str, Path | Link] = field(default_factory=dict)  # By their path in the folder.
    excluded: list[str] = field(default_factory=list)


def list_folder(folder: Path, exclude: Sequence[str], output: Sequence[Path] = ()) -> Listing:
    """List a folder's files at any depth. The run's own files, in `output`, are skipped."""
    root, patterns, listing = folder.resolve(), _patterns(exclude), Listing()
    own_files = {_real(path.parent) / path.name for path in output}
    waiting, entered = [(folder, root, "")], {root}
    while waiting:
        parent, real_parent, prefix = waiting.pop()
        for own_name, entry in _entries(parent).items():
            name, path, real = prefix + own_name, Path(entry.path), real_parent / entry.name
            is_folder = os.path.isdir(entry)  # noqa: PTH112 (Path.is_dir may raise for a link.)
            is_system_file = not is_folder and _SYSTEM_FILE.fullmatch(own_name)
            if is_system_file or own_name in _SKIPPED_NAMES or real in own_files:
                continue
            if patterns.match_file(f"{name}/" if is_folder else name):
                listing.excluded.append(name)
            elif not is_folder:
                is_broken = entry.is_symlink() and not os.path.exists(entry)  # noqa: PTH110
                listing.files[name] = Link(str(path.readlink())) if is_broken else path
            elif (target := _real(path)) != real and _is_covered(target, root, entered):
                listing.files[name] = Link(_relative(target, root))
            else:
                entered.add(target)
                waiting.append((path, target, f"{name}/"))
    return listing


def _patterns(exclude: Sequence[str]) -> GitIgnoreSpec:
    lines = [re.sub(r"^\./", "/", pattern.replace(os.sep, "/")) for pattern in exclude]
    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error) as error:
        raise InputError(f"--exclude has a pattern that cannot be read: {error}.") from error


def _entries(folder: Path) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            entries = {entry.name: entry for entry in found}
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error
    named: dict[str, os.DirEntry[str]] = {}
    for name, entry in sorted(entries.items()):
        # macOS may store an accent separately from its letter. Other systems allow both names.
        composed = unicodedata.normalize("NFC", name)
        named[name if composed in entries or composed in named else composed] = entry
    return named


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_covered(target: Path, root: Path, entered: set[Path]) -> bool:
    """Whether following a link would list files twice, or go round in a circle."""
    return target in entered or target.is_relative_to(root) or root.is_relative_to(target)


def _relative(target: Path, root: Path) -> str:
    return os.path.relpath(target, root) if target.anchor == root.anchor else str(target)
