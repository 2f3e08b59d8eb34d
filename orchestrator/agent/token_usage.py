"""Measure a conversation's use of the context window."""

import json
from collections.abc import Iterable, Sequence

from msgspec import Struct

from orchestrator.protocol.messages import AssistantMessage, Json, Message, ToolMessage, UserMessage
from orchestrator.protocol.text import estimate_tokens
from orchestrator.sessions.session import Session

TOKENS_PER_MESSAGE = 8
TOKENS_PER_IMAGE = 1000


class ContextUsage(Struct, frozen=True):
    tokens: int
    is_server_count: bool
    """Whether `tokens` is based on the server's count rather than only on an estimate."""


def estimate_total_tokens(messages: Iterable[Message]) -> int:
    return sum(map(_estimate_message_tokens, messages))


def _estimate_message_tokens(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        text = "".join([message.text, message.reasoning, *(call.name + call.arguments for call in message.calls)])
        return estimate_tokens(text) + TOKENS_PER_MESSAGE * (1 + len(message.calls))
    return estimate_tokens(message.text) + TOKENS_PER_MESSAGE + TOKENS_PER_IMAGE * len(message.images)


class ContextMeter:
    def __init__(self, session: Session, system: str, tools: Sequence[Json]) -> None:
        self._session = session
        self._system_tokens, self._specs = estimate_tokens(system), tools

    @property
    def _tool_tokens(self) -> int:
        return estimate_tokens(json.dumps(self._specs, separators=(",", ":")))

    @property
    def fixed_tokens(self) -> int:
        return self._system_tokens + estimate_tokens(self._session.system_prompt_suffix) + self._tool_tokens

    def estimate_total(self) -> int:
        return self.fixed_tokens + estimate_total_tokens(self._session.messages)

    def get_usage(self) -> ContextUsage:
        """Return the server's token count at its latest reply, plus an estimate for later messages."""
        messages = self._session.messages
        for index in range(len(messages) - 1, self._session.compacted_count - 1, -1):
            reply = messages[index]
            if isinstance(reply, AssistantMessage) and reply.usage and reply.usage.prompt_tokens:
                return ContextUsage(
                    reply.usage.prompt_tokens + estimate_total_tokens(messages[index:]), is_server_count=True
                )
        return ContextUsage(self.estimate_total(), is_server_count=False)

    def get_breakdown(self) -> dict[str, int]:
        """Return the token count of each category, scaled to sum to the `get_usage` total."""
        kinds = {"your messages": UserMessage, "replies": AssistantMessage, "tool results": ToolMessage}
        parts = {"system prompt": self.fixed_tokens - self._tool_tokens, "tools": self._tool_tokens}
        for name, kind in kinds.items():
            parts[name] = estimate_total_tokens(each for each in self._session.messages if isinstance(each, kind))
        scale = self.get_usage().tokens / sum(parts.values())
        return {name: round(tokens * scale) for name, tokens in parts.items()}
