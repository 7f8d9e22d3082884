"""Extracts the replies from a chat, or from a response of the OpenAI, Anthropic or Gemini API."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepeval_local._util import dotted
from stepeval_local._util.terminal import one_line
from stepeval_local.inputs.messages import (
    Reply,
    answer_in,
    is_chat,
    is_message,
    objects_in,
    reply_of,
)

_ENDINGS = ("finish_reason", "finishReason", "stop_reason")
_CUT_OFF = ("length", "max_output_tokens", "max_tokens", "model_length")
_BROKEN_OFF = ("error", "abort")
# These are the only fields that Gemini writes for a sample that it blocked.
_BLOCKED_SAMPLE = re.compile(
    r"index|finish_?(reason|message)|safety_?ratings|\w+metadata|avg_?logprobs|token_?count",
    re.IGNORECASE,
)
_BLOCKED_PROMPT = ("promptFeedback.blockReason", "prompt_feedback.block_reason")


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
