"""Finds a generator's replies in a chat, or in the response of an API."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeGuard

from stepeval_local._util import dotted
from stepeval_local._util.terminal import one_line

Message = Mapping[str, Any]

_SPEAKERS = {
    "user": "user human",
    "assistant": "assistant gpt model agent ai bot chatbot",
    "tool": "tool function observation ipython",
    "system": "system developer",
}
_ROLES = {name: role for role, names in _SPEAKERS.items() for name in names.split()}
_CONTENT = ("content", "value", "parts", "text", "message")
_SAID = (*_CONTENT, "refusal", "tool_calls")
_THOUGHT_TYPES = ("thinking", "reasoning")
_CALL_TYPES = ("tool_use", "function_call")
# Gemini's and Bedrock's parts have no type. Each is named for what it holds.
_PART_NAME = re.compile(
    r"type|text|thought(_?signature)?|function_?(call|response)|(inline|file)_?data|image|"
    r"executable_?code|code_?execution_?result|reasoningContent|toolUse|toolResult",
    re.IGNORECASE,
)
_ITEM = re.compile(r"([0-9]+[.)]|[-*]) ")
_ENDINGS = ("finish_reason", "finishReason", "stop_reason")
_CUT_OFF = ("length", "max_output_tokens", "max_tokens", "model_length")
_BROKEN_OFF = ("error", "abort")
# These are the only fields that Gemini writes for a sample that it blocked.
_BLOCKED_SAMPLE = re.compile(
    r"index|finish_?(reason|message)|safety_?ratings|\w+metadata|avg_?logprobs|token_?count",
    re.IGNORECASE,
)
_BLOCKED_PROMPT = ("promptFeedback.blockReason", "prompt_feedback.block_reason")


@dataclass(frozen=True, slots=True)
class Reply:
    """One answer from a generator. It is blank if it was refused, or cut off before it began."""

    value: Any  # Text, or a list of steps. It is None if there is no answer at all.
    thoughts: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)  # For the record's metadata.
    problem: str | None = None
    instead_of_json: str | None = None  # The whole reply, if a path expected JSON and found prose.


def is_message(value: Any) -> TypeGuard[Message]:
    """Whether this is a chat message. A step may have a `role` too, so that is not enough."""
    return _has_speaker(value) and bool(_role(value)) and not value.keys().isdisjoint(_SAID)


def is_chat(value: Any) -> TypeGuard[list[Message]]:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return all(map(_has_speaker, value)) and any(map(is_message, value))


def question_in(chat: Sequence[Message]) -> str:
    turns = (_text(_parts(message)) for message in chat if _role(message) == "user")
    return "\n\n".join(turns)


def last_turn(chat: Sequence[Message]) -> list[Message]:
    """Return the messages after the user's last one, except those from tools and the system."""
    turn: list[Message] = []
    for message in chat:
        role = _role(message)
        if role == "user":
            turn = []
        elif role not in ("tool", "system"):
            turn.append(message)
    return turn


def answer_in(chat: Sequence[Message]) -> Reply:
    turn = last_turn(chat)
    for message in turn:
        if not _role(message):
            problem = (
                f'The chat ends with the role "{one_line(_speaker(message))}", which is not '
                'known to be the assistant\'s. Rename it "assistant".'
            )
            return Reply(None, problem=problem)
    return reply_of(turn) if turn else Reply(None)


def reply_of(turn: Sequence[Message]) -> Reply:
    """Combine the assistant's messages in one turn into a reply, with its reasoning kept apart."""
    texts, commentary, thoughts = [], [], []
    refusals: list[Any] = []
    for message in turn:
        parts = _parts(message)
        if message.get("channel") == "analysis":
            thoughts.append(_text(parts))
        elif message.get("phase") == "commentary":
            commentary.append(_text(parts))
        else:
            texts.append(_text(parts))
        thoughts += [message.get("reasoning_content") or message.get("reasoning") or ""]
        thoughts += [_thought(part) for part in parts if _is_thought(part)]
        refusals += filter(None, map(_refusal, (message, *parts)))
    # A turn that ends with a call to a tool may give its plan as the arguments.
    if turn:
        texts += _calls(turn[-1])
    if any(texts) or refusals:
        thoughts += commentary
    else:
        texts = commentary
    return Reply(
        "\n\n".join(filter(None, texts)),
        [thought for thought in thoughts if thought and isinstance(thought, str)],
        {"refusal": refusals[0]} if refusals else {},
    )


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def objects_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _has_speaker(value: Any) -> TypeGuard[Message]:
    return isinstance(value, dict) and ("role" in value or ("from" in value and "value" in value))


def _speaker(message: Message) -> str:
    return str(message.get("role") or message.get("from"))


def _role(message: Message) -> str | None:
    """Return the standard role. A user message that holds only tool results counts as a tool's."""
    role = _ROLES.get(_speaker(message).casefold())
    parts = _parts(message) if role == "user" else []
    are_results = (p.get("type") == "tool_result" or "functionResponse" in p for p in parts)
    return "tool" if parts and all(are_results) else role


def _content(message: Message) -> Any:
    return next((message[name] for name in _CONTENT if message.get(name)), None)


def _parts(message: Message) -> list[dict[str, Any]]:
    """Return a message's parts. JSON content that is not an API's parts becomes one text part."""
    content = _content(message)
    items = content if isinstance(content, list) else [content]
    parts = [{"type": "text", "text": item} if isinstance(item, str) else item for item in items]
    if content is None or all(map(_is_part, parts)):
        return objects_in(parts)
    return [{"type": "text", "text": as_text(content)}]


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and (not value or any(map(_PART_NAME.fullmatch, value)))


def _refusal(part: Message) -> Any:
    """Return a refusal's text. Inspect sets `refusal` to true, and OpenAI puts the text in it."""
    return part.get("text") if part.get("refusal") is True else part.get("refusal")


def _is_thought(part: Message) -> bool:
    return part.get("thought") is True or part.get("type") in _THOUGHT_TYPES


def _thought(part: Message) -> Any:
    return part.get("thinking") or part.get("reasoning") or part.get("text")


def _text(parts: Sequence[Message]) -> str:
    """Join the text parts. Gemini's parts, and those around a citation, may end in mid-sentence."""
    said = [part for part in parts if not _is_thought(part) and not _refusal(part)]
    texts = [part["text"] for part in said if isinstance(part.get("text"), str)]
    if not any(part.get("citations") or "type" not in part for part in said):
        return "\n".join(texts)
    return "".join(
        f"\n{text}" if before.endswith((".", ":", "!", "?")) and _ITEM.match(text) else text
        for before, text in pairwise(["", *texts])
    )


def _calls(message: Message) -> list[str]:
    parts = _parts(message)
    calls: list[Any] = [each for each in (message, *parts) if each.get("type") in _CALL_TYPES]
    holders = ("functionCall", "function_call", "toolUse")
    calls += [each.get(name) for each in (message, *parts) for name in holders]
    for call in objects_in(message.get("tool_calls")):
        calls += [call, call.get("function")]
    names = ("arguments", "input", "args")
    return [as_text(call[name]) for call in objects_in(calls) for name in names if name in call]


def replies_in(value: Any) -> list[Reply]:
    """Return a reply for each sample, or none if the value is not a chat or an API's response."""
    if isinstance(value, Reply):
        return [value]
    if is_chat(value):
        return [answer_in(value)]
    if not isinstance(value, dict):
        return []
    if choices := objects_in(value.get("choices") or value.get("candidates")):
        return [*map(_choice, choices)] if all(map(is_choice, choices)) else []
    if reason := first_of(value, *_BLOCKED_PROMPT):
        return [Reply("", details={"finish_reason": reason})]
    if _is_from_responses_api(value):
        return [_responses_reply(value)]
    if is_message(value):
        return [_with_finish_reason(reply_of([value]), value)]
    return [_choice(value)] if is_choice(value) else []


def is_choice(value: Any) -> bool:
    """Whether this is one of a response's samples."""
    if not isinstance(value, dict):
        return False
    inner = value.get("message") or value.get("content")
    has_message = isinstance(inner, dict) and bool(inner.keys() & {"role", "content", "parts"})
    is_ended = bool(value.keys() & _ENDINGS)
    holds_text = bool(value.keys() & {"text", "content", "message"})
    return has_message or (is_ended and (holds_text or all(map(_BLOCKED_SAMPLE.fullmatch, value))))


def is_cut_off(finish_reason: object) -> bool:
    return isinstance(finish_reason, str) and finish_reason.lower() in _CUT_OFF


def is_broken_off(finish_reason: object) -> bool:
    """Whether the reply ended because the server failed, and not because of the generator."""
    return finish_reason in _BROKEN_OFF


def first_of(value: Any, *paths: str) -> Any:
    """Return the first non-empty value that one of the paths leads to, or None."""
    return next(filter(None, (dotted.pick(value, path) for path in paths)), None)


def request_failed(error: Any) -> str:
    said = first_of(error, "error.message", "message") or error
    return f"The request failed: {one_line(said, 200).removesuffix('.')}."


def _choice(choice: Mapping[str, Any]) -> Reply:
    inner = choice.get("message") or choice.get("content")
    reply = _with_finish_reason(reply_of([inner if isinstance(inner, dict) else choice]), choice)
    # With vLLM and routers such as OpenRouter, one sample can fail while the others succeed.
    if choice.get("error") or is_broken_off(choice.get("finish_reason")):
        cause = choice.get("error") or f"its finish_reason is {choice['finish_reason']}"
        return replace(reply, problem=request_failed(cause))
    return reply


def _is_from_responses_api(body: Mapping[str, Any]) -> bool:
    kinds = [item.get("type") for item in objects_in(body.get("output"))]
    is_marked = body.get("object") == "response" or bool(body.get("incomplete_details"))
    return is_marked or "message" in kinds or "reasoning" in kinds


def _responses_reply(body: Mapping[str, Any]) -> Reply:
    if body.get("status") not in (None, "completed", "incomplete"):
        return Reply(None, problem=request_failed(body.get("error") or body["status"]))
    items = objects_in(body.get("output"))
    reply = reply_of([item for item in items if item.get("type") in ("message", "function_call")])
    return _with_finish_reason(
        reply, {"finish_reason": dotted.pick(body, "incomplete_details.reason")}
    )


def _with_finish_reason(reply: Reply, holder: Mapping[str, Any]) -> Reply:
    ending = first_of(holder, *_ENDINGS)
    return replace(reply, details={**reply.details, "finish_reason": ending}) if ending else reply
