"""Rows as other tools write them, with what a case needs brought to the top under known names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepeval_local._util import dotted
from stepeval_local._util.terminal import one_line
from stepeval_local.datasets.rows import Row

_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant"}


def unpacked(rows: list[Row]) -> list[Row]:
    return [*map(_unpacked, _once_each(rows))]


def _once_each(rows: list[Row]) -> list[Row]:
    """lm-eval writes a sample once for each of several filters. The plan is the raw reply."""
    filters = [str(row.fields.get("filter")) for row in rows if "filtered_resps" in row.fields]
    if len(set(filters)) < 2:
        return rows
    return [
        replace(row, fields={**row.fields, "filtered_resps": dotted.pick(row.fields, "resps[0]")})
        for row in rows
        if row.problem or str(row.fields.get("filter")) == filters[0]
    ]


def _unpacked(row: Row) -> Row:
    fields = row.fields
    if "custom_id" in fields and "response" in fields and not isinstance(fields["response"], str):
        return _openai_batch(row)
    if "filtered_resps" in fields:
        return _lm_eval_sample(row)
    if isinstance(messages := fields.get("messages", fields.get("conversations")), list):
        return _chat(row, [message for message in messages if isinstance(message, dict)])
    return row


def _openai_batch(row: Row) -> Row:
    """The row's own `id` is the request's, and joins nothing."""
    body = dotted.pick(row.fields, "response.body") or {}
    fields = {name: value for name, value in row.fields.items() if name not in ("id", "response")}
    ending = dotted.pick(body, "choices[0].finish_reason") or dotted.pick(
        body, "incomplete_details.reason"
    )
    fields |= {"model": dotted.pick(body, "model"), "finish_reason": ending, "response.body": None}
    if failure := row.fields.get("error") or dotted.pick(body, "error"):
        said = dotted.pick(failure, "message") if isinstance(failure, dict) else failure
        return replace(row, fields=fields, problem=f"The request failed: {one_line(said, 200)}")
    messages = dotted.pick(body, "choices[].message") or [
        item for item in dotted.pick(body, "output") or [] if dotted.pick(item, "type") == "message"
    ]
    texts = [
        _text(each.get("content") or each.get("refusal"))
        for each in messages
        if isinstance(each, dict)
    ]
    replies = texts or dotted.pick(body, "choices[].text") or [None]
    if replies[1:]:
        problem = (
            f"The response has {len(replies)} choices. Name one, as in --id-field custom_id "
            "--candidate-field response.body.choices[0].message.content."
        )
        return replace(row, fields=fields, problem=problem)
    return replace(row, fields=fields | {"response.body": replies[0]})


def _lm_eval_sample(row: Row) -> Row:
    fields, doc = dict(row.fields), row.fields.get("doc")
    for name in ("resps", "arguments"):  # The reply again, and the prompt with all its examples.
        fields.pop(name, None)
    if fields.get("target") in ("", "0", 0):  # What a task with no target writes.
        del fields["target"]
    if isinstance(replies := fields["filtered_resps"], list) and len(replies) == 1:
        fields["filtered_resps"] = replies[0]
    elif isinstance(replies, list):
        return replace(
            row, problem=f"It has {len(replies)} replies. Name one with --candidate-field."
        )
    if isinstance(doc, dict):
        del fields["doc"]
        fields = doc | fields
    return replace(row, fields=fields)


def _chat(row: Row, messages: list[dict[str, Any]]) -> Row:
    turns = []
    for message in messages:
        speaker = str(message.get("role", message.get("from")))
        text = _text(message.get("content", message.get("value")))
        turns.append((_SPEAKERS.get(speaker, speaker), text))
    asked = "\n\n".join(text or "" for speaker, text in turns if speaker == "user")
    reply = {"messages.assistant": turns[-1][1]} if turns and turns[-1][0] == "assistant" else {}
    return replace(row, fields={**row.fields, "messages.user": asked, **reply})


def _text(content: Any) -> str | None:
    """A message's content is text, or parts of which some are."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else None
