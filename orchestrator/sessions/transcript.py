"""A session's full message history, ignoring compaction, for replay and export."""

from collections.abc import Sequence

from orchestrator.protocol.messages import Message, ToolMessage
from orchestrator.sessions.entries import Compacted, Entry, Header, MessagesPruned, SubagentMessage
from orchestrator.sessions.session import Session


class Recording:
    def __init__(self, name: str, entries: Sequence[Entry]) -> None:
        self.name = name
        self.workspace = next((entry.workspace for entry in entries if isinstance(entry, Header)), "")
        self._session = Session.from_entries(
            entry for entry in entries if not isinstance(entry, Compacted | MessagesPruned)
        )
        self._subagent_messages: dict[int, list[Message]] = {}
        messages_by_call: dict[str, list[Message]] = {}
        for entry in entries:
            if isinstance(entry, SubagentMessage):
                messages_by_call.setdefault(entry.call_id, []).append(entry.message)
            elif isinstance(entry, ToolMessage):
                self._subagent_messages[id(entry)] = messages_by_call.pop(entry.call_id, [])

    @property
    def messages(self) -> list[Message]:
        """All messages except those of rewound turns."""
        return self._session.messages

    @property
    def effective_messages(self) -> list[Message]:
        """The messages of turns that are not undone, with each sub-agent's messages before its result."""
        turns = self._session.timeline.turns
        ends = [*(turn.start.length for turn in turns[1:]), len(self.messages)]
        spans = [slice(turn.start.length, end) for turn, end in zip(turns, ends, strict=False) if not turn.is_undone]
        main_messages = [message for span in spans for message in self.messages[span]]
        return [each for message in main_messages for each in (*self._subagent_messages.get(id(message), ()), message)]
