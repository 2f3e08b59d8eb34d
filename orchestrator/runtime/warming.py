"""Have a local server process the start of the next request while the user types."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from orchestrator.agent.runner import AgentRunner
from orchestrator.protocol.errors import OrchestratorError
from orchestrator.protocol.messages import UserMessage


class CacheWarmer:
    def __init__(self) -> None:
        self._cached_state: object = None

    def record_turn(self, agent: AgentRunner) -> None:
        """Note that the server has just seen `agent`'s conversation."""
        self._cached_state = _get_state(agent)

    def start_warming(
        self,
        agent: AgentRunner,
        load_prefix: Callable[[], Awaitable[None]],
        get_notes: Callable[[], Awaitable[Sequence[UserMessage]]],
    ) -> None:
        """Do nothing if the prefix is unchanged. `get_notes` returns what will precede the user's next message."""

        async def send_prefix() -> None:
            with suppress(OrchestratorError, OSError):  # The real request reports any problem.
                await load_prefix()
                request = await agent.build_next_request()
                # Servers reject a conversation that does not end with a user message, or continue its last reply.
                notes = await get_notes() or [UserMessage(".")]
                await client.warm_cache(replace(request, messages=[*request.messages, *notes]))

        client = agent.client
        if (state := _get_state(agent)) != self._cached_state and client.endpoint.is_local:
            self._cached_state = state
            client.pool.start_warming(send_prefix())


def _get_state(agent: AgentRunner) -> object:
    return agent.client.model, agent.system_prompt, list(agent.session.messages)
