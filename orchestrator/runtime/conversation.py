"""Submit, steer and interrupt the turns of one agent."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from orchestrator.agent.pending import PendingMessages
from orchestrator.protocol.events import TurnEnded
from orchestrator.protocol.messages import UserMessage
from orchestrator.protocol.prompts import Prompt
from orchestrator.runtime.input_queue import InputQueue

if TYPE_CHECKING:
    from orchestrator.agent.runner import AgentRunner

AgentOpener = Callable[[], AbstractAsyncContextManager["AgentRunner"]]


class Conversation:
    def __init__(self, open_agent: AgentOpener) -> None:
        """`open_agent` is entered for the duration of each turn."""
        self.inputs = InputQueue()
        self.is_in_turn = False
        self._open_agent = open_agent
        self._pending = PendingMessages()

    @property
    def steering(self) -> list[Prompt]:
        """The prompts given to `steer_turn` that the model has not received yet."""
        return self._pending.steering

    async def submit_prompt(self, prompt: Prompt) -> TurnEnded:
        """Run a turn after all earlier inputs. Raises CancelledError if it is interrupted."""
        return await self.inputs.run_work(lambda: self._run_turn(prompt))

    def steer_turn(self, prompt: Prompt) -> None:
        """Deliver `prompt` before the next model request."""
        self._pending.add_steering(prompt)

    def withdraw_steering(self) -> list[Prompt]:
        return self._pending.withdraw_steering()

    def add_note(self, text: str) -> None:
        """Deliver program-generated `text` before the next model request."""
        self._pending.add_note(UserMessage(text, note=True))

    def interrupt_turn(self) -> None:
        """Cancel the running input, whether it is a turn or other work."""
        self.inputs.cancel_current()

    async def _run_turn(self, prompt: Prompt) -> TurnEnded:
        async with self._open_agent() as agent:
            *notes, message = prompt.to_messages()
            for note in notes:
                self._pending.add_note(note)
            self.is_in_turn = True
            try:
                return await agent.run_turn(message, self._pending)
            finally:
                self.is_in_turn = False
