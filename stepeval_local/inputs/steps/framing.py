"""Removes what surrounds a procedure: reasoning, tags, front matter, a title and greetings."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stepeval_local.inputs.steps.headings import is_warning
from stepeval_local.inputs.steps.markers import marker_of
from stepeval_local.protocol.case import LeftOut, LeftOutKind

_ANSWER_TAG = re.compile(
    r"(?m)(?:^|(?<=[.:] ))(?:<answer>|\[PLAN\]|<\|(?:begin_of_solution|START_RESPONSE)\|>)"
    r"|(?:(?<! )</answer>|\[PLAN END\]|<\|(?:end_of_solution|END_RESPONSE)\|>)[ \t]*+$"
)
_FRONT_MATTER = re.compile(
    r"---\n(?=[a-z_]|Title:)((?:(?:[\w-]++:|[ \t#]|- ).*+\n|\n)++)---(?:\n|$)"
    r"|\+\+\+\n(?=\s*+[\w.-]++ *+=)((?s:.*?))\n\+\+\+(?:\n|$)"
)
_STATED_TITLE = re.compile(r"(?im)^title *+[:=](.+)")
_BADGE = r"\[?!\[[^\[\]\n]*+\](?:\]?(?:\([^()\n]*+\)|\[[^\[\]\n]*+\]))++"
# Front matter, comments, badges, HTML tags and a table of contents may come before a title.
_ABOVE_A_TITLE = re.compile(
    rf"(?s:---\n.*?\n---\n|\+\+\+\n.*?\n\+\+\+\n)?(?:\s|{_BADGE}|\[[^\]\n]++\]: \S++"
    r"|(?s:<!--.*?-->)|\[\[?_?TOC_?\]\]?|</?(?!h1)[a-z][^<>]*+>)*+"
)
_TITLE = re.compile(r"#[ \t\xa0]++(.++)|(.++)\n={3,}+(?=\n|$)|<h1[^<>]*+>([^<]++)</h1>")
_LESSER_TITLE = re.compile(r"##++ ++(.++)|(.++)\n-{3,}+|([\w*].{0,120}[^.:,;\s]) *\n *\n")
_ANOTHER_TITLE = re.compile(r"(?m)^(?:#[ \t\xa0]|={3,}$)")

# Only these words may follow "Let me know if", so that an instruction is never removed with it.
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
# <think>, </seed:think>, [THINK], ◁think▷, <|begin_of_thought|>, <|END_THINKING|> and their like.
_MARKER = re.compile(
    r"(?i)```|<\|channel>thought|(?P<last_channel><channel\|>)"
    r"|[<\[◁]\|?(?:(?P<closing>/|end_(?:of_)?)|begin_(?:of_)?|start_(?:of_)?)?"
    r"(?P<name>(?:[a-z]{1,12}[:_])?(?:think(?:ing)?|thoughts?|reasoning|scratchpad))\|?[>\]▷]"
)
_FIRST_CHANNEL = re.compile(r"\s*(?:<\|start\|>assistant)?<\|channel\|>|analysis(?=[A-Z])")
# gpt-oss's last channel, also as it reads once a decoder has skipped the special tokens.
_FINAL_CHANNEL = re.compile(r"<\|channel\|>final<\|message\|>|assistantfinal")


class Steps(NamedTuple):
    steps: list[str]
    left_out: Sequence[LeftOut] = ()
    is_listed: bool = True  # False if the steps are only lines or paragraphs, not a marked list.
    is_broken_json: bool = False

    def framed_by(self, outer: Sequence[LeftOut]) -> "Steps":
        return self._replace(left_out=(*outer, *self.left_out))


def unframed(text: str, document: bool = False) -> tuple[str, list[LeftOut]]:
    """Return the text that the judge reads, and a list of what was removed from it."""
    left_out = []
    if not document and any(sign in text for sign in ("<", "[", "◁", "assistantfinal")):
        reply = without_trace(text)
        if len(reply) < len(text):
            left_out.append(LeftOut(kind="trace", characters=len(text) - len(reply)))
        left_out += listed("markup", *_ANSWER_TAG.findall(reply))
        text = _ANSWER_TAG.sub("", reply)
    text = _trimmed(text)
    for split in (_front_matter, _greeting, _title, _farewell):
        taken, rest = split(text)
        if taken and rest.strip():
            left_out += taken
            text = _trimmed(rest)
    return text, left_out


def listed(kind: LeftOutKind, *parts: str) -> list[LeftOut]:
    """Return one LeftOut for parts that were removed together, or none if they are all empty."""
    text = " ".join(filter(None, parts))
    return [LeftOut(kind=kind, text=text, characters=len(text))] if text else []


def title_of(document: str) -> str | None:
    """Return a document's title: its first heading, front matter title or short first line."""
    text = _trimmed("\n".join(document.replace("\xa0", " ").splitlines()))
    front_matter = _FRONT_MATTER.match(text)
    stated = front_matter and _STATED_TITLE.search(front_matter[0])
    rest = _ABOVE_A_TITLE.sub("", text, count=1)
    for found in (_TITLE.match(rest), stated, _LESSER_TITLE.match(rest)):
        if found and not _is_first_item(found):
            return re.sub(_BADGE, "", _captured(found)).strip("\"'* #") or None
    return None


def _is_first_item(heading: re.Match[str]) -> bool:
    """Whether a heading is a step. "1. Drain" is if a "2." follows; "502 - Bad gateway" is not."""
    later = map(marker_of, heading.string[heading.start() :].split("\n"))
    own = next(later)
    if own.number is None or own.kind == "step":
        return own.kind in ("step", "bullet")
    return any(each.style == own.style and each.number == own.number + 1 for each in later)


def _captured(found: re.Match[str]) -> str:
    return "".join(found.groups("")).strip()


def _trimmed(text: str) -> str:
    """Remove blank lines at both ends. The first line keeps its indent."""
    start = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, start) + 1 :].rstrip()


def _front_matter(text: str) -> tuple[list[LeftOut], str]:
    if found := _FRONT_MATTER.match(text):
        return listed("front_matter", _captured(found)), text[found.end() :]
    return [], text


def _title(text: str) -> tuple[list[LeftOut], str]:
    """Split off a first heading that outranks all others and is not a step, sentence or warning."""
    start = len(text) - len(_ABOVE_A_TITLE.sub("", text, count=1))
    if not (found := _TITLE.match(text, start)) or text[:start].endswith("  "):
        return [], text
    title, rest = _captured(found), text[found.end() :]
    is_comment = title[:1].islower() and not rest.startswith("\n\n")  # As in a script.
    says_more = title.endswith((".", "!", ":")) or is_warning(title) or is_comment
    has_rival = _ANOTHER_TITLE.search("".join(rest.split("```")[::2]))
    if says_more or has_rival or _is_first_item(found):
        return [], text
    return listed("title", title), text[:start] + rest.lstrip("\n")


def _greeting(text: str) -> tuple[list[LeftOut], str]:
    line, _, rest = text.partition("\n")
    return _greeting_or_sign_off(_GREETING, line), rest


def _farewell(text: str) -> tuple[list[LeftOut], str]:
    rest, _, line = text.rpartition("\n")
    # An indented line belongs to a step, and a line after a colon belongs to the line above.
    stands_alone = not line[:1].isspace() and not rest.rstrip().endswith(":")
    return _greeting_or_sign_off(_FAREWELL, line) if stands_alone else [], rest


def _greeting_or_sign_off(pattern: re.Pattern[str], line: str) -> list[LeftOut]:
    is_bare = len(line) <= 160 and pattern.fullmatch(line.strip().lower().replace("\u2019", "'"))
    return listed("courtesy", line.strip()) if is_bare else []


def without_trace(reply: str) -> str:
    if first := _FIRST_CHANNEL.match(reply):
        if final := _FINAL_CHANNEL.search(reply):
            return reply[final.end() :].rstrip().removesuffix("<|return|>").removesuffix("<|end|>")
        if "<|" in first[0] and reply.startswith("analysis", first.end()):
            return ""
    return _without_thinking(reply)


def _without_thinking(text: str) -> str:
    """Remove reasoning in tags such as <think>. A tag in code or in mid-sentence is kept."""
    kept: list[str] = []
    position, opened, in_code, is_first = 0, None, False, True
    for marker in _MARKER.finditer(text):
        before = text[max(position, marker.start() - 8) : marker.start()].rstrip(" \t")[-1:]
        is_closing = marker["closing"] or marker["last_channel"]
        if opened:
            if is_closing and (marker["name"] or "").lower() == (opened["name"] or "").lower():
                kept.append(text[position : opened.start()])
                position, opened = marker.end(), None
        elif marker[0] == "```":
            in_code = not in_code
            continue
        elif not is_closing:
            opened = marker if before in "\n" and not in_code else None
        elif is_first and not in_code and before in "\n.!?\u3002":
            position = marker.end()  # The opening marker was in the prompt.
        is_first = False
    # A robot's plan may begin with the action "[Think]", so only "[THINK]" counts unclosed.
    is_cut_off = opened and (not opened[0].startswith("[") or opened[0] == "[THINK]")
    if opened and is_cut_off and not "".join([*kept, text[position : opened.start()]]).strip():
        return ""  # It was still thinking when its tokens ran out.
    return "".join([*kept, text[position:]])
