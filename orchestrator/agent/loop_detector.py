"""Detect repeated tool calls with identical results."""

import json
from collections import deque

from orchestrator.llm.message_transforms import parse_arguments
from orchestrator.protocol.messages import ToolCall, ToolMessage

WARNING_REPEAT_COUNT, MAX_REPEAT_COUNT = 3, 10
MAX_CYCLE_LENGTH = 4


class LoopDetector:
    """Detects a tool call, or a short cycle of calls, that repeats with identical results."""

    def __init__(self) -> None:
        self.repeat_count = 0
        self._recent: deque[int] = deque(maxlen=MAX_CYCLE_LENGTH)
        self._streaks = [0] * MAX_CYCLE_LENGTH

    def record_result(self, call: ToolCall, result: ToolMessage) -> str:
        """Update `repeat_count` and return a warning to append to `result`, or an empty string."""
        parsed = parse_arguments(call)
        arguments = json.dumps(parsed, sort_keys=True) if parsed else "".join(call.arguments.split())
        outcome = hash((call.name, arguments, result.text.replace(result.spill_path, "")))
        for index, earlier in enumerate(self._recent):
            self._streaks[index] = self._streaks[index] + 1 if earlier == outcome else 0
        self._recent.appendleft(outcome)
        self.repeat_count = 1 + max(streak // length for length, streak in enumerate(self._streaks, 1))
        if self.repeat_count < WARNING_REPEAT_COUNT:
            return ""
        count = self.repeat_count
        return f"\n[You have made this call {count} times with the same result. Try something else, or answer.]"

    @property
    def is_looping(self) -> bool:
        return self.repeat_count >= MAX_REPEAT_COUNT
