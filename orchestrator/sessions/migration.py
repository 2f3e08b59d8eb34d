"""Upgrade the entries of a version 1 log, in which some facts exist only as display text."""

import re

from msgspec.structs import replace

from orchestrator.protocol.messages import Message, ToolMessage, ToolStatus, UserMessage
from orchestrator.sessions.entries import Compacted, Entry, SubagentMessage

_STATUS_BY_SUMMARY: dict[str, ToolStatus] = {"refused": "refused", "interrupted": "interrupted", "not run": "not_run"}
_EXIT_CODE = re.compile(r"exit code (\d+)")
_ATTACHMENT = re.compile(r"The user attached (.*)(?::\n|\.\Z)")
_MCP_SUMMARY = "MCP servers. Look up their tools"
_CONVERSATION_SUMMARY = "Summary of the conversation so far."


def upgrade_entry(entry: Entry) -> Entry:
    """Return `entry` in the current format. Entries appended by a later version are returned unchanged."""
    match entry:
        case UserMessage() | ToolMessage():
            return _upgrade_message(entry)
        case SubagentMessage():
            return replace(entry, message=_upgrade_message(entry.message))
        case Compacted():
            return replace(entry, head=tuple(map(_upgrade_message, entry.head)))
    return entry


def _upgrade_message(message: Message) -> Message:
    if isinstance(message, ToolMessage):
        if message.is_error and message.summary in _STATUS_BY_SUMMARY:
            return replace(message, status=_STATUS_BY_SUMMARY[message.summary])
        if match := _EXIT_CODE.fullmatch(message.summary):
            return replace(message, exit_code=int(match[1]))
    elif isinstance(message, UserMessage) and message.note and not message.kind:
        if match := _ATTACHMENT.match(message.text):
            return replace(message, kind="attachment", label=match[1])
        if message.text.startswith(_MCP_SUMMARY):
            return replace(message, kind="mcp_summary")
        if message.text.startswith(_CONVERSATION_SUMMARY):
            return replace(message, kind="summary")
    return message
