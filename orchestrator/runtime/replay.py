"""`orchestrator replay --apply`: reapply a session's changes in this workspace, subject to permissions."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.llm.message_transforms import parse_arguments
from orchestrator.protocol.errors import OrchestratorError
from orchestrator.protocol.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from orchestrator.protocol.text import format_count
from orchestrator.sessions.entries import TurnStarted
from orchestrator.sessions.session import Session
from orchestrator.sessions.transcript import Recording
from orchestrator.tools.executor import ToolExecutor


class ReplayError(OrchestratorError):
    """A recorded call failed during replay."""


async def apply_recording(executor: ToolExecutor, session: Session, recording: Recording) -> int:
    """Return the number of changes. The calls form one turn of `session`, so one undo reverts them all."""
    root, applied_count = executor.context.workspace.root, 0
    session.add_entry(TurnStarted(session.timeline.latest_number + 1))
    session.add_entry(UserMessage(f"Replay the changes of session {recording.name}."))
    for call, recorded in _iterate_executed_calls(recording.effective_messages):
        call = replace(
            call,
            arguments=_replace_workspace_path(json.dumps(parse_arguments(call)), recording, root, _escape_for_json),
        )
        if await executor.can_change_state(call):
            session.add_entry(AssistantMessage(calls=(call,)))
            await executor.run([call], session.add_entry)
            result = session.messages[-1]
            if (
                isinstance(result, ToolMessage)
                and result.is_error
                and not (recorded.is_error and _was_executed(result))
            ):
                raise ReplayError(
                    f"Stopped after {format_count(applied_count, 'change')}: "
                    f"{result.name} no longer applies.\n{result.text}"
                )
            applied_count += 1
        else:
            # A file may be overwritten only if it matches the recorded digest.
            session.seen_digests |= {
                _replace_workspace_path(path, recording, root): digest for path, digest in recorded.seen.items()
            }
    return applied_count


def _iterate_executed_calls(messages: Sequence[Message]) -> Iterator[tuple[ToolCall, ToolMessage]]:
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if isinstance(message, AssistantMessage):
            calls |= {call.id: call for call in message.calls}
        elif isinstance(message, ToolMessage) and _was_executed(message):
            yield calls[message.call_id], message


def _was_executed(result: ToolMessage) -> bool:
    """Return whether the call ran. A command with a non-zero exit code counts, since it had side effects."""
    return not result.is_error or result.exit_code is not None


def _replace_workspace_path(text: str, recording: Recording, root: Path, escape: Callable[[str], str] = str) -> str:
    """Replace the recorded workspace path in `text` with `root`, so that replay never modifies the original."""
    old, new = escape(recording.workspace), escape(str(root))
    return re.sub(rf"{re.escape(old)}(?![\w.-])", lambda _: new, text) if len(old) > 1 else text


def _escape_for_json(text: str) -> str:
    return json.dumps(text)[1:-1]
