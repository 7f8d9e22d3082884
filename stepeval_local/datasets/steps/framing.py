"""All that may come off a text, besides markup: traces, front matter, a title and courtesies."""

import re
from collections.abc import Callable

from stepeval_local.datasets.steps.headings import Role, role_of
from stepeval_local.datasets.steps.markers import marker_of
from stepeval_local.protocol.case import LeftOut, LeftOutKind

_THINKING_TAG = re.compile(r"```|</?(?:think|thinking)>")
_FIRST_CHANNEL = re.compile(r"\s*(?:<\|start\|>assistant)?<\|channel\|>|analysis(?=[A-Z])")
# gpt-oss's last channel, also as it reads once a decoder has skipped the special tokens.
_FINAL_CHANNEL = re.compile(r"<\|channel\|>final<\|message\|>|assistantfinal")
_WRAPPERS = (("<answer>", "</answer>"), ("[PLAN]", "[PLAN END]"))

_FRONT_MATTER = re.compile(r"---\n(?=[a-z_])((?:(?:[\w-]++:|[ \t#]|- ).*+\n|\n)++)---(?:\n|$)")
_TITLE = re.compile(r"# ++(.++)|(.++)\n={3,}+(?=\n|$)")
_OPENING_HEADING = re.compile(r"(#{1,2}) ++(.++)|(.++)\n[=-]{3,}+|(\w.{0,120}[^.:,;\s]) *\n *\n")
_BEFORE_A_TITLE = re.compile(r"(?s)(?:\s|<!--.*?-->|\[\[?_?TOC_?\]\]?)*+")
_ANOTHER_TITLE = re.compile(r"(?m)^(?:# |={3,}$)")

# No pattern has room for an instruction: "Let me know if…" goes on in listed words only.
_FILLER = (
    "(?:a|an|any|anything|assistance|changes|clarification|details?|else|further|have|help|if"
    "|information|like|more|need|or|other|questions?|that|this|want|with|would|you|you'd)"
)
_GREETING = re.compile(
    r"(?:(?:sure(?: thing)?|certainly|of course|okay|ok|absolutely|no problem|great question"
    r"|(?:i'd be )?happy to help"
    r"|(?:here|below)(?: you go| it is|(?:'s| is| are)(?: (?:a|the|my|your))?(?: simple)?"
    r"(?: step-by-step)? (?:plan|steps|procedure|instructions|guide|recipe|answer)(?: for you)?)?"
    r")(?:[,.!:]+ ?|$))+"
)
_FAREWELL = re.compile(
    r"(?:(?:enjoy(?: it| your(?: homemade| delicious)* \w+)?|good luck|have fun|bon app[eé]tit"
    r"|(?:i )?hope (?:this|that|it) helps"
    rf"|(?:please )?(?:let me know|feel free to ask) if(?: {_FILLER})+"
    r")(?:[,.!]+ ?|$))+"
)
_LONGEST_COURTESY = 160


def unframed(text: str, document: bool = False) -> tuple[str, list[LeftOut]]:
    """The text that the judge reads, and what came off it."""
    traceless = text if document else _without_trace(text)
    reply = _trimmed(text) if document else _without_wrappers(traceless)
    traced = len(text) - len(traceless)
    left_out = [LeftOut(kind="trace", characters=traced)] if traced else []
    frame: list[tuple[LeftOutKind, Callable[[str], tuple[str, str]]]] = [
        ("front_matter", _front_matter),
        ("courtesy", _greeting),
        ("title", _title),
        ("courtesy", _farewell),
    ]
    for kind, split in frame:
        taken, rest = split(reply)
        if taken and rest.strip():
            left_out.append(LeftOut(kind=kind, text=taken, characters=len(taken)))
            reply = _trimmed(rest)
    return reply, left_out


def title_of(document: str) -> str | None:
    """The heading or the short line apart that it opens with, or its front matter's title."""
    front_matter, rest = _front_matter(
        _trimmed("\n".join(document.replace("\xa0", " ").splitlines()))
    )
    heading = _OPENING_HEADING.match(_BEFORE_A_TITLE.sub("", rest, count=1))
    stated = re.search(r"(?m)^title:(.+)", front_matter)
    if heading and (heading[1] != "#" and stated):
        heading = None
    title = (heading[2] or heading[3] or heading[4]) if heading else stated and stated[1]
    return title.strip("\"'* #") if title and not marker_of(title) else None


def _without_trace(text: str) -> str:
    if first := _FIRST_CHANNEL.match(text):
        if final := _FINAL_CHANNEL.search(text):
            return text[final.end() :].rstrip().removesuffix("<|return|>").removesuffix("<|end|>")
        if "<|" in first[0] and text.startswith("analysis", first.end()):
            return ""
    return _without_thinking(text) if "think" in text else text


def _without_thinking(text: str) -> str:
    """A tag in code or in the middle of a sentence is one that the procedure speaks of."""
    kept: list[str] = []
    position, opened, in_code, is_first = 0, None, False, True
    for tag in _THINKING_TAG.finditer(text):
        before = text[max(position, tag.start() - 8) : tag.start()].rstrip(" \t")[-1:]
        if opened is not None:
            if tag[0].startswith("</"):
                kept.append(text[position:opened])
                position, opened = tag.end(), None
        elif tag[0] == "```":
            in_code = not in_code
            continue
        elif not tag[0].startswith("</"):
            opened = tag.start() if before in "\n" and not in_code else None
        elif is_first and not in_code and before in "\n.!?\u3002":
            position = tag.end()  # The opening tag was in the prompt.
        is_first = False
    if opened is not None and not text[:opened].strip():
        return ""  # It was still thinking when its tokens ran out.
    return "".join([*kept, text[position:]])


def _without_wrappers(text: str) -> str:
    for opening, closing in _WRAPPERS:
        before, found, after = text.partition(opening)
        if found and before.rstrip(" ")[-1:] in "\n.:" and closing in after:
            text = "\n".join([before, *after.split(closing, 1)])
        text = _trimmed(text).removeprefix(opening)
        if text.endswith(f"\n{closing}"):
            text = text.removesuffix(closing)
    return _trimmed(text)


def _trimmed(text: str) -> str:
    """Without blank lines at either end. The first line keeps its indent."""
    start = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, start) + 1 :].rstrip()


def _front_matter(text: str) -> tuple[str, str]:
    found = _FRONT_MATTER.match(text)
    return (found[1].strip(), text[found.end() :]) if found else ("", text)


def _top_heading(text: str) -> tuple[str, str]:
    """A first heading that outranks all others, and the text after it."""
    found = _TITLE.match(text)
    if not found or _ANOTHER_TITLE.search("".join(text[found.end() :].split("```")[::2])):
        return "", text
    return (found[1] or found[2]).strip(), text[found.end() :]


def _title(text: str) -> tuple[str, str]:
    """One that is a step, a sentence or the heading of an aside says more than a title does."""
    title, rest = _top_heading(text)
    says_more = marker_of(title) or role_of(title) < Role.NONE or title.endswith((".", "!", ":"))
    return ("", text) if says_more else (title, rest)


def _greeting(text: str) -> tuple[str, str]:
    line, _, rest = text.partition("\n")
    return (line.strip(), rest) if _is_bare(_GREETING, line) else ("", text)


def _farewell(text: str) -> tuple[str, str]:
    rest, _, line = text.rpartition("\n")
    # An indented line belongs to a step, and one after a colon is what that line announces.
    stands_alone = not line[:1].isspace() and not rest.rstrip().endswith(":")
    return (line, rest) if _is_bare(_FAREWELL, line) and stands_alone else ("", text)


def _is_bare(courtesy: re.Pattern[str], line: str) -> bool:
    if len(line) > _LONGEST_COURTESY:
        return False
    return bool(courtesy.fullmatch(line.strip().lower().replace("\u2019", "'")))
