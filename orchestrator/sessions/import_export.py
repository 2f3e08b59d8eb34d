"""Import and export LLM Orchestrator's JSON sessions, and export Markdown."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from orchestrator.config.json_files import convert_value, read_json
from orchestrator.protocol.messages import AssistantMessage, Image, Json, Message, ToolCall, ToolMessage, UserMessage
from orchestrator.protocol.text import format_code_block, replace_surrogates
from orchestrator.sessions.entries import Entry, TurnStarted


class _Function(Struct):
    name: str
    arguments: Any = "{}"


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Message(Struct):
    role: str
    content: str | list[Json] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None


class _SavedSession(Struct):
    messages: list[_Message]


def read_json_session(path: Path) -> list[Entry]:
    """Return the entries of a JSON session. Its first system message is dropped, and later ones become notes."""
    return list(_convert_to_entries(read_json(path, _SavedSession).messages))


def from_messages(raw_messages: list[Json]) -> tuple[str, list[Entry]]:
    """Convert Chat Completions messages to a system prompt and log entries."""
    messages = convert_value(raw_messages, list[_Message], "The messages")
    system = _parse_content(messages[0].content)[0] if messages and messages[0].role == "system" else ""
    return system, list(_convert_to_entries(messages))


def to_messages(messages: Sequence[Message], system: str) -> list[Json]:
    system_messages = [{"role": "system", "content": system}] if system else []
    return [*system_messages, *map(_serialize_message, messages)]


def _convert_to_entries(messages: list[_Message]) -> Iterator[Entry]:
    names: dict[str, str] = {}
    for index, message in enumerate(messages):
        text, images = _parse_content(message.content)
        if message.role == "assistant":
            calls = [_parse_tool_call(call, f"c{index:04}{n:04}") for n, call in enumerate(message.tool_calls or [])]
            names = {call.id: call.name for call in calls}
            yield AssistantMessage(text, calls=tuple(calls))
        elif message.role == "tool":
            call_id = message.tool_call_id or next(iter(names), "")
            yield ToolMessage(call_id, names.pop(call_id, ""), text or "(no output)")
        elif message.role == "user" and (text or images):
            yield TurnStarted(index + 1)
            yield UserMessage(text, images)
        elif index and text:
            yield UserMessage(text, note=True)


def _parse_tool_call(call: _Call, fallback_id: str) -> ToolCall:
    arguments = call.function.arguments
    text = replace_surrogates(arguments) if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(call.id or fallback_id, call.function.name, text)


def _parse_content(content: str | list[Json] | None) -> tuple[str, tuple[Image, ...]]:
    if not isinstance(content, list):
        return replace_surrogates(content or ""), ()
    matches = (re.search(r"data:([\w/+.-]+);base64,([\w+/=]+)", str(part.get("image_url"))) for part in content)
    text = "\n".join(str(part["text"]) for part in content if "text" in part)
    return replace_surrogates(text), tuple(Image(match[1], match[2]) for match in matches if match)


def to_json(messages: Sequence[Message], system: str, model: str) -> str:
    saved = {
        "messages": to_messages(messages, system),
        "tool_call_count": sum(isinstance(message, ToolMessage) for message in messages),
        "model": model,
        "system_prompt": system,
    }
    return json.dumps(saved, indent=1, ensure_ascii=False) + "\n"


def _serialize_message(message: Message) -> Json:
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if isinstance(message, UserMessage):
        urls = [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
        return {"role": "user", "content": [{"type": "text", "text": message.text}, *urls] if urls else message.text}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    return {"role": "assistant", "content": message.text} | ({"tool_calls": calls} if calls else {})


def to_markdown(messages: Sequence[Message]) -> str:
    blocks = []
    for message in messages:
        if isinstance(message, UserMessage):
            blocks += ["## Note" if message.note else "## User", message.text]
        elif isinstance(message, AssistantMessage):
            blocks += ["## Assistant", message.text]
            blocks += [
                f"Call to `{call.name}`:\n\n{format_code_block(call.arguments.rstrip(), 'json')}"
                for call in message.calls
            ]
        else:
            blocks += [
                f"Result of `{message.name}`:",
                format_code_block((message.diff or message.text).rstrip(), "diff" if message.diff else ""),
            ]
    return "\n\n".join(filter(None, blocks)) + "\n"
