"""Recognises the rows that other tools write, and gives their useful parts known field names.

A field option can still name anything that the tool wrote.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from stepeval_local._util import dotted
from stepeval_local.inputs.inspect_log import inspect_replies
from stepeval_local.inputs.lm_eval import is_lm_eval_sample, once_each
from stepeval_local.inputs.replies import (
    Reply,
    answer_in,
    as_text,
    first_of,
    last_turn,
    objects_in,
    question_in,
    replies_in,
    request_failed,
)
from stepeval_local.inputs.rows import Row

Written = Mapping[str, Any]

_BATCH_IDS = ("custom_id", "key", "metadata.key")
_BATCH_OUTCOMES = frozenset({"response", "result", "error", "status"})
_BARE_FAILURE = {"id", "custom_id", "key", "metadata", "request", "response", "error", "status"}


def unpacked(rows: list[Row]) -> list[Row]:
    return [row if row.written else _unpacked(row) for row in once_each(rows)]


def has_layout(fields: Written) -> bool:
    """Whether this is a row that another tool wrote about one request to a generator."""
    return is_lm_eval_sample(fields) or _layout_of(fields) is not None


def _unpacked(row: Row) -> Row:
    return (_layout_of(row.fields) or _chat)(row)


def _layout_of(fields: Written) -> Callable[[Row], Row] | None:
    if "epoch" in fields and "target" in fields and isinstance(fields.get("output"), dict):
        return _inspect_sample
    if "success" in fields and ("vars" in fields or "testCase" in fields):
        return _promptfoo_result
    if "vars" in fields and isinstance(fields.get("response"), dict):
        return _promptfoo_result
    if not _BATCH_OUTCOMES.isdisjoint(fields) and _is_batch(fields):
        return _batch_result
    return None


def _is_batch(fields: Written) -> bool:
    response = fields.get("response")
    # Vertex AI gives a failed request a blank response.
    is_text = isinstance(response, str) and (response or not first_of(fields, "request.contents"))
    if is_text or not first_of(fields, *_BATCH_IDS, "request"):
        return False
    if isinstance(response, dict) and (response.keys() & {"body", "status_code", "error"}):
        return True
    if "custom_id" in fields and dotted.pick(fields, "result.type"):
        return True
    if response:
        return bool(replies_in(response))
    return fields.keys() - {"processed_time"} <= _BARE_FAILURE


def _batch_result(row: Row) -> Row:
    """Unpack a line of batch output from OpenAI, Anthropic, Gemini or Vertex AI."""
    written = row.fields
    body = first_of(written, "response.body", "result.message", "response")
    fields = _without(written, "response", "result", "request")
    if "custom_id" in written:
        fields.pop("id", None)  # The API made this id up, so it matches no reference.
    if model := first_of(body, "model", "modelVersion", "model_version"):
        fields["model"] = model
    found = {}
    if custom_id := first_of(written, *_BATCH_IDS):
        found["custom_id"] = custom_id
    if asked := objects_in(dotted.pick(written, "request.contents")):
        found["request.contents"] = question_in([{"role": "user"} | each for each in asked])
    replies = replies_in(body)
    failure = first_of(written, "error", "result.error") or dotted.pick(body, "error")
    if failure or not replies:
        problem = request_failed(failure or _why_no_reply(written))
        return replace(row, fields=fields, found=found, written=written, problem=problem)
    return replace(row, fields=fields, found=found | {"reply": replies}, written=written)


def _why_no_reply(written: Written) -> Any:
    code = dotted.pick(written, "response.status_code")
    if code not in (None, 200):
        return f"its status is {code}"
    return first_of(written, "status", "result.type") or "its response holds no reply"


def _promptfoo_result(row: Row) -> Row:
    """Unpack a promptfoo result. If `error` is only a failed assertion, the reply is judged."""
    written = row.fields
    variables = first_of(written, "vars", "testCase.vars")
    fields = _without(written, "id", "vars", "testCase", "prompt", "response", "gradingResult")
    if provider := first_of(written, "provider.label", "provider.id"):
        fields["provider"] = provider
    if label := dotted.pick(written, "prompt.label"):
        fields["prompt_label"] = label
    if isinstance(variables, dict):
        fields |= variables
    prompt = dotted.pick(written, "prompt.raw")
    row = replace(row, fields=fields, found={"prompt.raw": prompt} if prompt else {})

    response = written["response"] if isinstance(written.get("response"), dict) else {}
    output = response.get("output")
    failure = response.get("error") or (output is None and written.get("error"))
    if failure and failure != "No output":  # That is promptfoo's word for a null reply.
        return replace(row, written=written, problem=request_failed(failure))
    details = {"finish_reason": response["finishReason"]} if "finishReason" in response else {}
    if output is None:
        reply = Reply("" if failure else None, details=details)
    elif response.get("isRefusal"):
        reply = Reply("", details=details | {"refusal": output})
    else:
        reply = Reply(as_text(output), details=details)
    # Make the path `response.output` lead to the same reply.
    written = {**written, "response": response | {"output": reply}}
    return replace(row, found={**row.found, "reply": reply}, written=written)


def _inspect_sample(row: Row) -> Row:
    written = row.fields
    output, own = written["output"], written.get("metadata")
    fields = {name: written[name] for name in ("id", "epoch", "input", "target") if name in written}
    if not fields["target"]:
        del fields["target"]
    if output.get("model"):
        fields["model"] = output["model"]
    fields = (own if isinstance(own, dict) else {}) | fields
    problem = request_failed(written["error"]) if written.get("error") else None
    found = {"reply": inspect_replies(output)}
    return replace(row, fields=fields, found=found, written=written, problem=problem)


def _chat(row: Row) -> Row:
    """Unpack a row that holds a chat. Return any other row unchanged."""
    messages = row.fields.get("messages") or row.fields.get("conversations")
    if not isinstance(messages, list):
        return row
    chat = objects_in(messages)
    found: dict[str, Any] = {"messages.user": question_in(chat)}
    if last_turn(chat):
        found["messages.assistant"] = answer_in(chat)
    return replace(row, found=found, written=row.fields)


def _without(fields: Written, *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
