"""Assemble an AssistantMessage from deltas, regardless of how the server splits and identifies them."""

import json
import os
from collections.abc import Container
from typing import Any

from orchestrator.llm.errors import RefusalError, TransientError
from orchestrator.llm.stream_filter import DeltaCoalescer, ReasoningLimitError, RepetitionDetector, TextStreamFilter
from orchestrator.llm.text_tool_calls import recover_calls, split_reasoning
from orchestrator.protocol.events import CallDelta, Event, PromptProgress, ReasoningDelta, Sink
from orchestrator.protocol.messages import AssistantMessage, Json, ToolCall, Usage
from orchestrator.protocol.text import CHARACTERS_PER_TOKEN, replace_surrogates

_TRUNCATION_REASONS = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")


def generate_call_id() -> str:
    """Return nine random alphanumeric characters, the only id format that all servers accept."""
    return os.urandom(5).hex()[:9]


class _PartialCall:
    def __init__(self, call_id: str | None, index: int | None) -> None:
        self.id, self.index = call_id, index
        self.name = ""
        self.arguments: list[str] = []
        self.echo: Json = {}


class ReplyBuilder:
    def __init__(
        self,
        author: str,
        tools: Container[str],
        used_ids: Container[str],
        emit: Sink,
        max_reasoning_tokens: int | None = None,
    ) -> None:
        self.usage: Usage | None = None
        self.token_counts: dict[str, int] = {}
        """Token counts by field name, for protocols that report usage incrementally."""
        self.echo: Json = {}
        self.has_started = False
        self.is_complete = False
        """Whether the server signalled the end of the reply. If not, the stream ended prematurely."""
        self._author, self._tools, self._used_ids, self._emit = author, tools, used_ids, DeltaCoalescer(emit)
        self._is_truncated = False
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_PartialCall] = []
        self._text_filter, self._repetition_detector = TextStreamFilter(self._emit_delta), RepetitionDetector()
        self._max_reasoning_tokens, self._reasoning_chars = max_reasoning_tokens, 0

    @property
    def has_text(self) -> bool:
        return bool(self._text or self._reasoning)

    @property
    def call_count(self) -> int:
        return len(self._calls)

    def has_call(self, call_id: str) -> bool:
        return any(call.id == call_id for call in self._calls)

    def report_progress(self, done_tokens: int, total_tokens: int) -> None:
        self._emit(PromptProgress(done_tokens, total_tokens))

    def add_text(self, text: str) -> None:
        if self._append_delta(text, self._text):
            self._text_filter.add_text(replace_surrogates(text))

    def add_reasoning(self, text: str) -> None:
        if self._append_delta(text, self._reasoning):
            self._emit_delta(ReasoningDelta(replace_surrogates(text)))

    def add_call(
        self, call_id: str | None, index: int | None, name: str | None, arguments: Any, echo: Json | None = None
    ) -> None:
        call = self._get_or_create_call(call_id, index, name)
        call.id = call.id or call_id
        if name and name != call.name:
            call.name += name
        text = arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)
        call.arguments.append(text)
        call.echo |= echo or {}
        self.emit_call_delta(text, call.name)

    def emit_call_delta(self, text: str, name: str = "") -> None:
        self.has_started = True
        self._emit(CallDelta(replace_surrogates(name), replace_surrogates(text)))

    def flush_deltas(self) -> None:
        """Emit the text and reasoning added since the last call. Call it before waiting for more of the stream."""
        self._emit.flush()

    def mark_complete(self, reason: str | None) -> None:
        if reason == "error":
            raise TransientError("The server ended the reply with an error.")
        if reason in ("refusal", "content_filter"):
            raise RefusalError(f"The model refused to answer (stop reason: {reason}). Rephrase the request.")
        self.is_complete = True
        self._is_truncated |= (reason or "").lower() in _TRUNCATION_REASONS

    def build_message(self) -> AssistantMessage:
        inline_reasoning, text = split_reasoning(_join_chunks(self._text))
        if not self._calls:
            text, text_calls = recover_calls(text, self._tools)
            for name, arguments in text_calls:
                self._calls.append(recovered := _PartialCall(None, None))
                recovered.name, recovered.arguments = name, [arguments]
                self.emit_call_delta(arguments, name)
        self._text_filter.flush_buffer(text)
        self.flush_deltas()
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            call_id = replace_surrogates(str(call.id or ""))
            call_id = (
                call_id if call_id and call_id not in calls and call_id not in self._used_ids else generate_call_id()
            )
            if call.name:
                calls[call_id] = ToolCall(
                    call_id,
                    replace_surrogates(call.name),
                    _join_chunks(call.arguments),
                    _sanitize_vendor_fields(call.echo),
                )
        return AssistantMessage(
            text=text,
            reasoning=_join_chunks(self._reasoning) + inline_reasoning,
            calls=tuple(calls.values()),
            finish="length" if self._is_truncated else "stop",
            model=self._author,
            usage=self.usage,
            echo=_sanitize_vendor_fields(self.echo),
        )

    def _emit_delta(self, event: Event) -> None:
        if isinstance(event, ReasoningDelta):
            # Checked before counting `event`, so that a reply that arrives in one piece is never discarded.
            if (limit := self._max_reasoning_tokens) and self._reasoning_chars > limit * CHARACTERS_PER_TOKEN:
                raise ReasoningLimitError(
                    limit, _join_chunks(self._reasoning) or split_reasoning(_join_chunks(self._text))[0]
                )
            self._reasoning_chars += len(event.text)
        self._emit(event)

    def _append_delta(self, text: str, chunks: list[str]) -> bool:
        if text:
            self.has_started = True
            self._repetition_detector.add_text(text)
            chunks.append(text)
        return bool(text)

    def _get_or_create_call(self, call_id: str | None, index: int | None, name: str | None) -> _PartialCall:
        """Return the call that a delta belongs to. A `name` with a new `call_id` or `index` starts a new call."""
        index_matches = [call for call in self._calls if index is not None and call.index == index]
        id_matches = [call for call in index_matches or self._calls if call_id and call.id == call_id]
        candidates = id_matches or index_matches or self._calls
        is_new_index = index is not None and not index_matches
        is_new_id = bool(call_id and not id_matches and candidates and candidates[-1].id and candidates[-1].name)
        if not candidates or (name and (is_new_index or is_new_id)):
            self._calls.append(_PartialCall(call_id, index))
            return self._calls[-1]
        return candidates[-1]


def _join_chunks(chunks: list[str]) -> str:
    return replace_surrogates("".join(chunks))


def _sanitize_vendor_fields(echo: Json) -> Json:
    return json.loads(replace_surrogates(json.dumps(echo, ensure_ascii=False))) if echo else {}
