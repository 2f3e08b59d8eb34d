"""Summarise the older messages of a conversation within a token budget."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from orchestrator.llm.client import ModelClient
from orchestrator.llm.request import Request
from orchestrator.protocol.errors import ModelError
from orchestrator.protocol.events import Event, Notice, Retrying, Sink
from orchestrator.protocol.messages import AssistantMessage, Message, ToolMessage, Usage, UserMessage
from orchestrator.protocol.text import CHARACTERS_PER_TOKEN, truncate_middle

HEADING = "Summary of the conversation so far. What it calls done is done: go on from there.\n"
SYSTEM_PROMPT = "You write handover notes for a coding agent that is about to lose its memory of this conversation."
TASK_TEMPLATE = (
    "Write the handover note, in at most {words} words: what the user asked for and any constraints, what is done, "
    "what was learned (with file names), and what is left to do.{focus}"
)
PAUSE_NOTE = "Pause the work and call no tool. You are about to lose your memory of this conversation."
TASK_TOKENS = 200
REASONING_TOKENS = 4096
MAX_INPUT_SHARE, MAX_OUTPUT_SHARE = 0.6, 0.3
"""Fractions of the context window."""
MIN_SUMMARY_CHARS = 20
CUT_OFF_NOTE = "\n[The note is cut off here. An outline of the conversation follows.]\n"
MIN_OUTLINE_SHARE = 0.4
"""The fraction of a summary's tokens that the outline gets if the summary is cut off."""
CHECKLIST_TOOL = "update_checklist"


class Summarizer:
    def __init__(
        self,
        get_client: Callable[[], ModelClient],
        get_summary_client: Callable[[], ModelClient | None],
        build_request: Callable[[], Request],
        emit: Sink,
    ) -> None:
        """`build_request` returns the agent's request for the whole conversation."""
        self._get_client, self._get_summary_client = get_client, get_summary_client
        self._build_request, self._emit = build_request, emit

    async def summarize_messages(
        self, messages: Sequence[Message], *, free_tokens: int, input_tokens: int, output_tokens: int, focus: str
    ) -> tuple[UserMessage, Usage]:
        """Return a summary of about `output_tokens`. `free_tokens` is the unused part of the context window.

        Extend the conversation if that fits, since the server has cached it. Otherwise send a transcript of about
        `input_tokens`. If the model fails or reaches `max_tokens`, add an outline, which is a truncated transcript.
        """
        agent_client, request = self._get_client(), self._build_request()
        client = self._get_summary_client() or agent_client
        if window := await client.get_context_window():  # That of summary_model may be smaller.
            input_tokens = min(input_tokens, int(window * MAX_INPUT_SHARE))
            output_tokens = min(output_tokens, int(window * MAX_OUTPUT_SHARE))
        task = TASK_TEMPLATE.format(words=output_tokens // 2, focus=f" Above all: {focus}" if focus else "")
        has_reasoning = any(isinstance(each, AssistantMessage) and each.reasoning for each in request.messages)
        # Reasoning counts towards max_tokens. Hosted models hide theirs, and may not allow turning it off.
        max_tokens = output_tokens + (REASONING_TOKENS if has_reasoning or not client.endpoint.is_local else 0)
        text, is_cut_off, usage = "", False, Usage()
        if client is agent_client and free_tokens > output_tokens + TASK_TOKENS:
            note = UserMessage(f"{PAUSE_NOTE} {task}", note=True)
            max_cached_tokens = min(max_tokens, free_tokens - TASK_TOKENS)
            with suppress(ModelError):
                extended = replace(request, messages=[*request.messages, note], max_tokens=max_cached_tokens)
                text, is_cut_off, usage = await self._request_text(client, extended)
        if not text:
            if window:  # vLLM rejects a request whose prompt and max_tokens together exceed the window.
                max_tokens = min(max_tokens, int(window * MAX_OUTPUT_SHARE))
            prompt = UserMessage(f"{_format_transcript(messages, input_tokens)}\n\n{task}")
            is_local = client.endpoint.is_local
            request = Request(SYSTEM_PROMPT, [prompt], max_tokens=max_tokens, skips_reasoning=is_local)
            try:
                text, is_cut_off, more_usage = await self._request_text(client, request)
                usage += more_usage
            except ModelError as error:
                self._emit(Notice(f"The model could not write a summary, so an outline is kept instead. {error}"))
        if text and is_cut_off:
            self._emit(Notice("The summary reached its token limit, so an outline is kept with its start."))
            text = text[: int(output_tokens * (1 - MIN_OUTLINE_SHARE) * CHARACTERS_PER_TOKEN)] + CUT_OFF_NOTE
        if not text or is_cut_off:
            outlined = [each for each in messages if not isinstance(each, ToolMessage)]
            text += _format_transcript(outlined, output_tokens - int(len(text) / CHARACTERS_PER_TOKEN))
        text = truncate_middle(text, int(output_tokens * CHARACTERS_PER_TOKEN * 1.2))
        return UserMessage(HEADING + text + _find_latest_checklist(messages), note=True, kind="summary"), usage

    async def _request_text(self, client: ModelClient, request: Request) -> tuple[str, bool, Usage]:
        """Return the text, which is empty if the reply is no summary, whether it is cut off, and the usage."""

        def forward_event(event: Event) -> None:
            if isinstance(event, Notice | Retrying):
                self._emit(event)

        reply = await client.complete_request(request, forward_event)
        is_summary = not reply.calls and len(reply.text.strip()) >= MIN_SUMMARY_CHARS
        return reply.text.strip() if is_summary else "", reply.finish == "length", reply.usage or Usage()


def _format_transcript(messages: Sequence[Message], tokens: int) -> str:
    """Truncate all entries to the largest common length that fits `tokens`, multiplied by each entry's weight."""
    entries = [entry for message in messages for entry in _iterate_weighted_entries(message)]
    max_chars, length = int(tokens * CHARACTERS_PER_TOKEN), 4000
    while length > 100 and sum(min(len(text), length * weight) for text, weight in entries) > max_chars:
        length = length * 3 // 4
    return truncate_middle("\n".join(truncate_middle(text, length * weight) for text, weight in entries), max_chars)


def _iterate_weighted_entries(message: Message) -> Iterator[tuple[str, int]]:
    if isinstance(message, UserMessage):
        yield f"{'Note' if message.note else 'User'}: {message.text.removeprefix(HEADING)}", 8
    elif isinstance(message, ToolMessage):
        yield f"Result: {message.text}", 1
    else:
        yield from [(f"Agent: {message.text}", 2)] if message.text.strip() else []
        yield from ((f"Call: {call.name} {call.arguments}", 1) for call in message.calls)


def _find_latest_checklist(messages: Sequence[Message]) -> str:
    """Return the latest checklist verbatim, from a tool result or an earlier summary."""
    marker = "\n\nThe checklist:\n"
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and message.name == CHECKLIST_TOOL and not message.is_error:
            return marker + message.text
        if isinstance(message, UserMessage) and message.kind == "summary" and marker in message.text:
            return marker + message.text.rpartition(marker)[2]
    return ""
