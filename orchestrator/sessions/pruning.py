"""Reduce the size of old messages without a model request."""

import json
from contextlib import suppress

from msgspec.structs import replace

from orchestrator.protocol.messages import AssistantMessage, Message, ToolCall, ToolMessage

MIN_PRUNED_CHARS = 200
PRUNED_PLACEHOLDER = "[Old output hidden to save room. Repeat the call if you need it.]"
UNPRUNED_TOOLS = ("update_checklist", "load_skill")


def prune_message(message: Message) -> Message:
    """Return `message` without long tool output, images, reasoning or long arguments."""
    if isinstance(message, ToolMessage):
        is_retained = len(message.text) < MIN_PRUNED_CHARS or message.name in UNPRUNED_TOOLS
        return replace(message, text=message.text if is_retained else PRUNED_PLACEHOLDER, images=())
    if isinstance(message, AssistantMessage):
        return replace(message, reasoning="", calls=tuple(map(_prune_arguments, message.calls)))
    return replace(message, images=())


def _prune_arguments(call: ToolCall) -> ToolCall:
    if len(call.arguments) < 3 * MIN_PRUNED_CHARS:
        return call
    short_arguments = {}
    with suppress(ValueError, AttributeError, RecursionError):
        # Omit long values: a model that sees truncated file contents starts to write them.
        short_arguments = {
            key: value for key, value in json.loads(call.arguments).items() if len(str(value)) < MIN_PRUNED_CHARS
        }
    return replace(call, arguments=json.dumps(short_arguments))
