"""The reasoning that a model writes between explicit markers, which is no part of its plan."""

import re

# <think>, </seed:think>, [THINK], ◁think▷, <|begin_of_thought|>, <|END_THINKING|> and their like.
_MARKER = re.compile(
    r"(?i)```|<\|channel>thought|(?P<last_channel><channel\|>)"
    r"|[<\[◁]\|?(?:(?P<closing>/|end_(?:of_)?)|begin_(?:of_)?|start_(?:of_)?)?"
    r"(?P<name>(?:[a-z]{1,12}[:_])?(?:think(?:ing)?|thoughts?|reasoning|scratchpad))\|?[>\]▷]"
)
_FIRST_CHANNEL = re.compile(r"\s*(?:<\|start\|>assistant)?<\|channel\|>|analysis(?=[A-Z])")
# gpt-oss's last channel, also as it reads once a decoder has skipped the special tokens.
_FINAL_CHANNEL = re.compile(r"<\|channel\|>final<\|message\|>|assistantfinal")


def without_trace(reply: str) -> str:
    if first := _FIRST_CHANNEL.match(reply):
        if final := _FINAL_CHANNEL.search(reply):
            return reply[final.end() :].rstrip().removesuffix("<|return|>").removesuffix("<|end|>")
        if "<|" in first[0] and reply.startswith("analysis", first.end()):
            return ""
    return _without_thinking(reply)


def _without_thinking(text: str) -> str:
    """A marker in code or in the middle of a sentence is one that the procedure speaks of."""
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
