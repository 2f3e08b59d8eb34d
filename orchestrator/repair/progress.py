"""Judge from a turn's messages whether the model is making progress."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.llm.intentions import announces_action
from orchestrator.llm.message_transforms import parse_arguments
from orchestrator.protocol.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from orchestrator.sessions.session import Session

MAX_WASTED_REPLIES, RECENT_COUNT = 2, 3
REPEAT_WINDOW_MESSAGES = 12
_CLAIM = r"(?i)\b(?:added|renamed|updated|changed|implemented|created|modified|replaced|marked|done|now|successfully)\b"
_DECLINE = r"(?i)\b(?:already|no changes?|nothing|(?:did|have|has|will|would)(?: not|n['\u2019]t)|won['\u2019]t)\b"


class _Step(NamedTuple):
    reply_index: int
    call: ToolCall
    result: ToolMessage


def is_stalled(messages: Sequence[Message], *, has_diagnosis: bool = False) -> bool:
    """Return whether most of the latest replies were wasted, or the last call was an edit that changes nothing.

    A reply is wasted if each of its calls failed or repeated an earlier one. A model that was given a
    diagnosis has no need to guess, so a wasted first reply suffices.
    """
    steps = _list_recent_steps(messages)
    is_wasted_by_reply: dict[int, bool] = {}
    for index, (reply_index, call, result) in enumerate(steps):
        is_wasted = _has_failed(result) or any(_is_same_call(call, earlier.call) for earlier in steps[:index])
        is_wasted_by_reply[reply_index] = is_wasted and is_wasted_by_reply.get(reply_index, True)
    arguments = parse_arguments(steps[-1].call) if steps else {}
    is_identity_edit = "old_string" in arguments and arguments["old_string"] == arguments.get("new_string")
    wasted = list(is_wasted_by_reply.values())
    return is_identity_edit or sum(wasted[-RECENT_COUNT:]) >= MAX_WASTED_REPLIES or (has_diagnosis and wasted == [True])


def has_user_intervened(session: Session) -> bool:
    """Return whether the current turn was steered, or one of its calls was refused."""
    is_refused = any(
        isinstance(each, ToolMessage) and each.status == "refused" for each in session.list_turn_messages()
    )
    return is_refused or len(session.timeline.turns[-1].requests) > 1


def is_deliberate_answer(answer: str, messages: Sequence[Message], *, is_checkable: bool) -> bool:
    """Return whether a model that changed nothing has looked at the code, and means to leave it as it is.

    If tests can check a fix, only a question to the user shows that. Otherwise any answer does, unless it contains,
    announces or claims the change.
    """
    if not any(isinstance(each, ToolMessage) and not each.is_error for each in messages):
        return False
    if answer.rstrip().endswith("?") or is_checkable:
        return answer.rstrip().endswith("?")
    has_change = "```" in answer or announces_action(answer) or re.search(_CLAIM, answer)
    return not has_change or bool(re.search(_DECLINE, answer))


def is_looping(messages: Sequence[Message]) -> bool:
    """Return whether the latest calls are all the same."""
    calls = [each.call for each in _list_recent_steps(messages)[-RECENT_COUNT:]]
    return len(calls) == RECENT_COUNT and all(_is_same_call(call, calls[0]) for call in calls)


def list_sources(messages: Sequence[Message]) -> list[str]:
    """Return the notes that quote the code which the request names."""
    return [each.text for each in messages if isinstance(each, UserMessage) and each.kind == "sources"]


def list_drafts(messages: Sequence[Message]) -> list[str]:
    """Return the texts in which the model may have written code that it did not apply, the latest first."""
    replies = [each for each in reversed(messages) if isinstance(each, AssistantMessage)]
    edits = (parse_arguments(call).get("new_string") for reply in replies for call in reply.calls)
    return [*(each.text for each in replies if "```" in each.text), *(each for each in edits if isinstance(each, str))]


def _list_recent_steps(messages: Sequence[Message]) -> list[_Step]:
    """Return the latest calls, back to the last change to a file."""
    calls: dict[str, tuple[int, ToolCall]] = {}
    steps: list[_Step] = []
    for index, message in enumerate(messages[-REPEAT_WINDOW_MESSAGES:]):
        if isinstance(message, AssistantMessage):
            calls = {call.id: (index, call) for call in message.calls}
        elif isinstance(message, ToolMessage) and message.call_id in calls:
            steps = [] if message.diff else [*steps, _Step(*calls[message.call_id], message)]
    return steps


def _has_failed(result: ToolMessage) -> bool:
    return result.is_error and result.exit_code != 1  # Status 1 usually just reports failing tests, or no match.


def _is_same_call(first: ToolCall, second: ToolCall) -> bool:
    return first.arguments == second.arguments and first.name == second.name and not _is_polling(first)


def _is_polling(call: ToolCall) -> bool:
    return call.name == "read_job" or parse_arguments(call).get("name") == "read_job"
