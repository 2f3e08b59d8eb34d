"""Convert stored messages to events, so that a front end can redisplay a session."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from orchestrator.protocol import events
from orchestrator.protocol.messages import AssistantMessage, Message, ToolCall, ToolMessage, Usage, UserMessage
from orchestrator.tools.registry import unwrap_call


def convert_to_events(messages: Sequence[Message]) -> Iterator[events.Event]:
    for message in messages:
        match message:
            case UserMessage():
                yield events.UserSaid(message)
            case AssistantMessage():
                yield events.ReplyFinished(message)
                yield from map(_create_started_event, message.calls)
                if message.finish == "interrupted":
                    yield events.TurnEnded("interrupted", message.text, Usage())
            case ToolMessage():
                yield events.ToolFinished(message)


def get_last_exchanges(messages: Sequence[Message], count: int, max_messages: int) -> Sequence[Message]:
    """Return the last `count` exchanges, limited to `max_messages`. The first message is never a tool result."""
    recent = messages[-max_messages:]
    starts = [index for index, message in enumerate(recent) if isinstance(message, UserMessage) and not message.note]
    starts = starts[-count:] or [index for index, message in enumerate(recent) if not isinstance(message, ToolMessage)]
    return recent[starts[0] :] if starts else []


def _create_started_event(call: ToolCall) -> events.ToolStarted:
    with suppress(Exception):  # The arguments may be malformed.
        name, arguments = unwrap_call(call.name, json.loads(call.arguments))
        joined_values = " ".join(value for value in arguments.values() if isinstance(value, str))
        subject = (
            arguments.get("command") or (None if "pattern" in arguments else arguments.get("path")) or joined_values
        )
        return events.ToolStarted(call.id, name, arguments, str(subject))
    return events.ToolStarted(call.id, call.name, {}, "")
