"""Classify streaming text as reasoning, answer or tool call, coalesce its deltas, and detect repetition."""

import re

from orchestrator.llm.call_formats import MARKERS
from orchestrator.llm.quoting import QuoteTracker
from orchestrator.llm.text_tool_calls import END_THINK, MARKER_PATTERN, THINK, find_bare_call
from orchestrator.protocol.errors import LimitReached
from orchestrator.protocol.events import CallDelta, Event, ReasoningDelta, Sink, TextDelta

REPETITION_WINDOW_CHARS, MAX_PERIOD_CHARS = 6000, 400


class RepetitionError(LimitReached):
    def __init__(self) -> None:
        super().__init__("Stopped: the model was repeating itself. Try again, or raise `temperature`.")


class ReasoningLimitError(LimitReached):
    def __init__(self, max_tokens: int, reasoning: str) -> None:
        super().__init__(f"Stopped: the model reasoned for over {max_tokens:,} tokens (max_reasoning_tokens).")
        self.reasoning = reasoning


class RepetitionDetector:
    def __init__(self) -> None:
        self._tail, self._new_chunks = "", list[str]()
        self._unchecked_chars = 0

    def add_text(self, text: str) -> None:
        self._new_chunks.append(text)
        self._unchecked_chars += len(text)
        if self._unchecked_chars >= MAX_PERIOD_CHARS:
            tail = self._tail = (self._tail + "".join(self._new_chunks))[-REPETITION_WINDOW_CHARS:]
            self._new_chunks, self._unchecked_chars = [], 0
            period = tail.find(tail[:MAX_PERIOD_CHARS], 1)
            if (
                len(tail) == REPETITION_WINDOW_CHARS
                and 0 < period <= MAX_PERIOD_CHARS
                and tail[period:] == tail[:-period]
            ):
                raise RepetitionError


class DeltaCoalescer:
    """A sink that joins consecutive text or reasoning deltas until `flush`, since listeners have a cost per event."""

    def __init__(self, emit: Sink) -> None:
        self._emit = emit
        self._pending: list[TextDelta | ReasoningDelta] = []

    def __call__(self, event: Event) -> None:
        if self._pending and type(event) is not type(self._pending[0]):
            self.flush()
        if isinstance(event, (TextDelta, ReasoningDelta)):
            self._pending.append(event)
        else:
            self._emit(event)

    def flush(self) -> None:
        deltas, self._pending = self._pending, []
        if deltas:
            self._emit(type(deltas[0])("".join([delta.text for delta in deltas])))


class TextStreamFilter:
    """Emits a `<think>` block as reasoning, and buffers possible tool calls until the reply ends."""

    def __init__(self, emit: Sink) -> None:
        self._emit = emit
        self._state = self._handle_start
        self._buffer = ""
        self._emitted_chunks: list[str] = []
        self._quotes = QuoteTracker()
        self._has_seen_brace = False

    def add_text(self, text: str) -> None:
        if self._state != self._handle_tool_call:
            self._buffer += text
        self._state(text)

    def flush_buffer(self, answer: str) -> None:
        """Emit the buffered text that belongs to the final `answer`."""
        emitted = "".join(self._emitted_chunks).strip()
        if self._buffer and answer.strip().startswith(emitted):
            self._emit_text(answer.lstrip()[len("".join(self._emitted_chunks).lstrip()) :])

    def _handle_start(self, text: str) -> None:
        start = self._buffer.lstrip()
        if start.startswith(THINK):
            self._buffer, self._state = start.removeprefix(THINK).lstrip(), self._handle_reasoning
        elif start.startswith(('{"', "{'", "[{", "{\n", "[\n")):
            self._state = self._handle_tool_call
        elif start in ("", "{", "[") or THINK.startswith(start):
            return
        else:
            self._state = self._handle_answer
        self._state(text)

    def _handle_reasoning(self, text: str) -> None:
        reasoning, end_tag, rest = self._buffer.partition(END_THINK)
        split_index = len(reasoning) if end_tag else _find_partial_marker(reasoning, (END_THINK,))
        if reasoning[:split_index]:
            self._emit(ReasoningDelta(reasoning[:split_index]))
        self._buffer = rest if end_tag else reasoning[split_index:]
        if end_tag:
            self._state = self._handle_start
            self._state(rest)

    def _handle_answer(self, text: str) -> None:
        buffer, split_index, offset = self._buffer, len(self._buffer), 0
        if "<" in buffer or "[" in buffer:
            split_index = _find_partial_marker(buffer, MARKERS)
            for marker in re.finditer(MARKER_PATTERN, buffer):
                self._quotes.add_text(buffer[offset : marker.start()])
                offset = marker.start()
                if not self._quotes.is_quoted():
                    split_index, self._state = offset, self._handle_tool_call
                    break
        if not self._has_seen_brace and "{" in buffer[:split_index]:
            self._has_seen_brace = True
            if find_bare_call("".join(self._emitted_chunks) + buffer) is not None:
                split_index, self._state = buffer.index("{"), self._handle_tool_call
        self._quotes.add_text(buffer[offset:split_index])
        self._buffer = buffer[split_index:]
        self._emit_text(buffer[:split_index])

    def _handle_tool_call(self, text: str) -> None:
        self._emit(CallDelta("", text))

    def _emit_text(self, text: str) -> None:
        if text:
            self._emitted_chunks.append(text)
            self._emit(TextDelta(text))


def _find_partial_marker(text: str, markers: tuple[str, ...]) -> int:
    indices = range(max(len(text) - max(map(len, markers)) + 1, 0), len(text))
    starts = (index for index in indices if text[index] in "<[")
    return next((index for index in starts if any(marker.startswith(text[index:]) for marker in markers)), len(text))
