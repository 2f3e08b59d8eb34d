"""A session's turns: their start positions and their undo and rewind state."""

from msgspec import Struct

from orchestrator.protocol.messages import Message, Usage, UserMessage
from orchestrator.sessions.entries import Undone


class HistoryPosition(Struct, frozen=True):
    """A position in the message history. `messages` is append-only, so it is not copied."""

    messages: list[Message]
    length: int
    compacted_count: int


class Turn(Struct):
    number: int
    start: HistoryPosition
    requests: list[UserMessage] = []
    """The user's messages: the prompt and any steering messages."""
    is_undone: bool = False
    usage: Usage = Usage()

    @property
    def title(self) -> str:
        return " ".join(self.requests[0].text[:400].split())[:80] if self.requests else "(no message)"


class Timeline:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.latest_number = 0
        """The latest turn's number. Numbers are never reused, even after a rewind."""
        self._undo_stack: list[tuple[Undone, list[Turn], HistoryPosition]] = []

    @property
    def rewound_turn(self) -> int | None:
        """The turn number of the latest rewind that can still be redone."""
        return next((entry.turn for entry, _, _ in reversed(self._undo_stack) if entry.rewind), None)

    def start_turn(self, number: int, start: HistoryPosition) -> None:
        self.latest_number = number
        self.turns.append(Turn(number, start))
        if any(entry.rewind for entry, _, _ in self._undo_stack):  # A new turn after a rewind invalidates redo.
            self._undo_stack.clear()

    def undo_turn(self, entry: Undone, current_position: HistoryPosition) -> HistoryPosition | None:
        """Apply `entry`. Return the position to restore if it is a rewind, otherwise None."""
        if not (turn := self._find_turn(entry.turn)):
            return None
        self._undo_stack.append((entry, self.turns, current_position))
        if entry.rewind:
            self.turns = [each for each in self.turns if each.number < turn.number]
            return turn.start
        turn.is_undone = True
        return None

    def redo_turn(self, number: int | None) -> HistoryPosition | None:
        """Revert the undo of turn `number`, or the latest. Return the position to restore if it was a rewind."""
        indexes = [index for index, (entry, _, _) in enumerate(self._undo_stack) if number in (None, entry.turn)]
        if not indexes:
            if number is not None and (turn := self._find_turn(number)):
                turn.is_undone = False
            return None
        entry, turns, position = self._undo_stack.pop(indexes[-1])
        if entry.rewind:
            self.turns = turns
            return position
        if turn := self._find_turn(entry.turn):
            turn.is_undone = False
        return None

    def _find_turn(self, number: int) -> Turn | None:
        return next((turn for turn in reversed(self.turns) if turn.number == number), None)
