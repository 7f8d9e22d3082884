"""Reads a .docx file's text and appearance."""

import re
import zipfile
import zlib
from collections import defaultdict
from typing import BinaryIO

from stepeval_local._util.terminal import one_line
from stepeval_local.inputs.documents.word.appearance import Appearance
from stepeval_local.inputs.documents.word.body import BodyWriter
from stepeval_local.inputs.documents.word.fingerprints import Fingerprints, digest_of
from stepeval_local.inputs.documents.word.markup import W
from stepeval_local.inputs.documents.word.outline import Numbering, Outline
from stepeval_local.inputs.documents.word.package import Package
from stepeval_local.inputs.documents.word.recorder import Recorder
from stepeval_local.inputs.documents.word.styles import Styles
from stepeval_local.inputs.rows import Unreadable

MAX_PARAGRAPHS = 30_000

# Properties, indexes of the other parts, and what Word keeps for its own use.
_INCIDENTAL_PART = re.compile(
    r"docprops/(?:core\.xml|app\.xml|custom\.xml|thumbnail\.\w+)|docmetadata/labelinfo\.xml"
    r"|\[content_types\]\.xml|(?:.*/)?_rels/[^/]*\.rels|\[trash\]/\w+\.dat"
    r"|word/(?:glossary/)?(?:fonttable|websettings|styleswitheffects|people|intelligence2?)\.xml"
    r"|word/glossary/settings\.xml|word/printersettings/\w+\.bin"
)
# How the window looked, and how Word was set up on the machine that saved the file.
_INCIDENTAL_SETTINGS = (
    *("zoom", "view", "proofState", "activeWritingStyle", "docId", "savePreviewPicture"),
    *("trackRevisions", "shapeDefaults", "hdrShapeDefaults", "attachedTemplate", "themeFontLang"),
    *("decimalSymbol", "listSeparator", "defaultImageDpi", "doNotAutoCompressPictures"),
    *("hideSpellingErrors", "hideGrammaticalErrors", "stylePaneFormatFilter"),
    *("chartTrackingRefBased", "removePersonalInformation", "removeDateAndTime"),
)
_STYLE_GALLERY = ("uiPriority", "semiHidden", "unhideWhenUsed", "qFormat", "link")
_PART_NAMES = {
    "word/header": "a page header",
    "word/footer": "a page footer",
    "word/media/": "a picture",
    "word/comments": "a comment",
    "word/charts/": "a chart",
    "word/diagrams/": "a diagram",
    "word/embeddings/": "an embedded file",
    "word/theme/": "the theme",
    "customxml/": "the data behind a form control",
}
_QUOTED_PART = re.compile(r"word/(?:header|footer|comments)[0-9]*\.xml")
# zipfile raises RuntimeError for an encrypted part, and lxml a SyntaxError for damaged XML.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, ValueError)


def read_word(file: BinaryIO) -> tuple[str, Appearance]:
    try:
        with zipfile.ZipFile(file) as archive:
            reader = _Reader(Package(archive))
            return reader.read(), reader.appearance
    except (*_DAMAGE, LookupError) as error:
        cause = one_line(error, 120) or "the file is incomplete"
        raise Unreadable(f"it is not a readable Word document ({cause})") from error


class _Reader:
    def __init__(self, package: Package) -> None:
        main = package.related("", "officeDocument")
        if not main or package.xml(main).tag != f"{W}document":
            raise ValueError("it has no main document part")
        self._package, self._main, self._read_parts = package, main, {main}
        self._fingerprints = Fingerprints(package)
        self._paragraphs = 0
        self.appearance = Appearance()
        self._styles_part, lists_part = self._claim("styles"), self._claim("numbering")
        self._styles = Styles(package.xml(self._styles_part) if self._styles_part else None)
        self._numbering = Numbering(package.xml(lists_part) if lists_part else None, self._styles)
        if lists_part:
            self._note_lists(lists_part)

    def read(self) -> str:
        document, writer = self._package.xml(self._main), self._writer(self._main)
        blocks = [block for body in document.findall(f"{W}body") for block in writer.blocks(body)]
        writer.inline.require_ended_fields()
        self._note_setup("the page's background", self._main, without=("body",))
        notes = self._notes("footnote", writer.inline.notes) + self._notes(
            "endnote", writer.inline.notes
        )
        if notes:
            blocks.append("\n".join(["## Footnotes", *notes]))
        self._note_other_parts()
        self._note_styles()
        return "\n\n".join(blocks)

    def _claim(self, kind: str) -> str | None:
        """Return the name of the part of this kind, if any, and mark it as read."""
        if part := self._package.related(self._main, kind):
            self._read_parts.add(part)
        return part

    def _writer(self, part: str) -> BodyWriter:
        self._paragraphs += sum(1 for _ in self._package.xml(part).iter(f"{W}p"))
        if self._paragraphs > MAX_PARAGRAPHS:
            raise Unreadable(f"it has more than {MAX_PARAGRAPHS:,} paragraphs. Split it")
        recorder = Recorder(part, self._fingerprints, self.appearance)
        return BodyWriter(self._package, self._styles, Outline(self._numbering), recorder)

    def _notes(self, kind: str, numbers: dict[tuple[str, str], int]) -> list[str]:
        if not (part := self._claim(f"{kind}s")):
            return []
        writer, lines = self._writer(part), []
        for note in self._package.xml(part):
            if text := " ".join(" ".join(writer.blocks(note)).split()):
                number = numbers.setdefault((kind, note.get(f"{W}id", "")), len(numbers) + 1)
                lines.append(f"[^{number}]: {text}")
        writer.inline.require_ended_fields()
        return lines

    def _note_lists(self, part: str) -> None:
        """Compute each list's digest, which is compared as part of the paragraphs that use it."""
        fingerprint = self._fingerprints.of
        shared = {each.shared for each in self._numbering.lists.values()}
        digests = {each: fingerprint(each, part) for each in shared}
        for list_id, each in self._numbering.lists.items():
            own = [fingerprint(child, part) for child in each.own.iterchildren(f"{W}lvlOverride")]
            self._fingerprints.lists[list_id] = digest_of(digests[each.shared], own)
        for child in self._package.xml(part):
            if child.tag not in (f"{W}abstractNum", f"{W}num", f"{W}numIdMacAtCleanup"):
                self.appearance.setup["the lists' settings"].append(fingerprint(child, part))

    def _note_styles(self) -> None:
        if not (part := self._styles_part):
            return
        self._note_setup("the default formatting", part, without=("style", "latentStyles"))
        self.appearance.setup["the default formatting"] += sorted(self._styles.defaults.values())
        defined = {
            style_id: self._fingerprints.of(style, part, _STYLE_GALLERY)
            for style_id, style in self._styles.by_id.items()
        }
        undefined = dict.fromkeys(sorted(self._fingerprints.styles_in_use), "")
        self.appearance.styles = undefined | defined

    def _note_other_parts(self) -> None:
        if settings := self._claim("settings"):
            self._note_setup("the document's settings", settings, _INCIDENTAL_SETTINGS)
        parts = [
            part
            for part in self._package.parts
            if part not in self._read_parts and not _INCIDENTAL_PART.fullmatch(part)
        ]
        # SharePoint keeps its properties there. They show only if a control is bound to them.
        if self._package.xml(self._main).find(".//{*}dataBinding") is None:
            parts = [part for part in parts if not part.startswith("customxml/")]
        wordings = defaultdict(list)
        # Word renumbers pictures and headers when it saves, so their file names are ignored.
        for digest, part in sorted((self._fingerprints.of_part(part), part) for part in parts):
            names = (name for start, name in _PART_NAMES.items() if part.startswith(start))
            name = next(names, f"the part {one_line(part)}")
            self.appearance.setup[name].append(digest)
            if _QUOTED_PART.fullmatch(part):
                wordings[name].append(self._wording(part))
        for name, texts in wordings.items():
            self.appearance.wordings[name] = "\n".join(sorted(filter(None, texts)))

    def _wording(self, part: str) -> str:
        paragraphs = self._package.xml(part).iter(f"{W}p")
        return "\n".join(filter(None, ("".join(each.itertext(f"{W}t")) for each in paragraphs)))

    def _note_setup(self, name: str, part: str, without: tuple[str, ...]) -> None:
        digest = self._fingerprints.of(self._package.xml(part), part, without)
        self.appearance.setup[name].append(digest)
