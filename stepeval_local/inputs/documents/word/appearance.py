"""Holds everything in a Word document besides its text, and compares it between two documents."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from stepeval_local._util.terminal import one_line
from stepeval_local.inputs.documents.quoting import from_and_to

Digests = defaultdict[str, list[str]]  # Keyed by the name used in messages, such as "a picture".
Looks = Counter[tuple[str, str]]  # How often a text occurs with a digest of its formatting.


@dataclass
class Appearance:
    contents: Digests = field(default_factory=lambda: defaultdict(list))  # What an author put in.
    setup: Digests = field(default_factory=lambda: defaultdict(list))  # What every Word file has.
    wordings: dict[str, str] = field(default_factory=dict)  # The text of headers and comments.
    styles: dict[str, str] = field(default_factory=dict)
    passages: Looks = field(default_factory=Counter)  # Paragraphs and the rows of tables.
    word_pairs: Looks = field(default_factory=Counter)  # Used if a paragraph was reworded.
    # Every layout detail, in order. It can be compared only if the two texts are equal.
    layout: list[str] = field(default_factory=list)


def changed_appearance(old: Appearance, new: Appearance, has_same_text: bool) -> list[str]:
    """Describe each thing that differs between two appearances."""
    changes = []
    for name in (
        *changed_digests(old.contents, new.contents),
        *changed_digests(old.setup, new.setup),
    ):
        was, now = old.wordings.get(name, ""), new.wordings.get(name, "")
        changes.append(name if was == now else f"{name}, {from_and_to(was, now)}")
    # Word adds a style to the file when it is first used, which changes nothing by itself.
    changes += (
        f'the style "{one_line(name, 40)}"'
        for name, digest in old.styles.items()
        if new.styles.get(name, digest) != digest
    )
    reformatted = _reformatted(old.passages, new.passages)
    if not reformatted:
        reformatted = _reformatted(old.word_pairs, new.word_pairs)
    if reformatted:
        changes.append(f'the formatting of "{one_line(reformatted, 60)}"')
    if not changes and has_same_text and old.layout != new.layout:
        changes.append("the layout or the tracked changes")
    return changes


def changed_digests(old: Digests, new: Digests) -> Iterator[str]:
    return (name for name in sorted({*old, *new}) if old.get(name) != new.get(name))


def _reformatted(old: Looks, new: Looks) -> str | None:
    """Return the first text whose formatting changed, or None."""
    lost = {text for text, _ in old - new}
    return next((text for text, _ in new - old if text in lost), None)
