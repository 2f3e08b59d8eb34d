"""A queue of messages to append to a conversation before its next model request."""

from orchestrator.protocol.messages import UserMessage
from orchestrator.protocol.prompts import Prompt


class PendingMessages:
    def __init__(self) -> None:
        self._items: list[Prompt | UserMessage] = []

    @property
    def steering(self) -> list[Prompt]:
        """The user's prompts that the model has not received yet."""
        return [item for item in self._items if isinstance(item, Prompt)]

    def add_steering(self, prompt: Prompt) -> None:
        self._items.append(prompt)

    def add_note(self, note: UserMessage) -> None:
        self._items.append(note)

    def withdraw_steering(self) -> list[Prompt]:
        prompts, self._items = self.steering, [item for item in self._items if not isinstance(item, Prompt)]
        return prompts

    def take_messages(self) -> list[UserMessage]:
        items, self._items = self._items, []
        return [each for item in items for each in (item.to_messages() if isinstance(item, Prompt) else [item])]
