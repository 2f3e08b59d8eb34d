"""`AgentHooks`: the extension interface of the agent loop."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext

from msgspec import Struct

from orchestrator.protocol.effects import READ_ONLY, Effect
from orchestrator.protocol.messages import Json, UserMessage
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult


class AuthorizedCall(Struct, frozen=True):
    """A call that the gate has allowed, under its canonical name."""

    name: str
    arguments: Json
    effects: Sequence[Effect]
    ctx: ToolContext

    @property
    def is_read_only(self) -> bool:
        return all(isinstance(effect, READ_ONLY) for effect in self.effects)


class Accept(Struct, frozen=True):
    """End the turn with the model's answer."""


class Retry(Struct, frozen=True):
    """Send `feedback` to the model and continue the turn. The hook must bound its own retries."""

    feedback: str
    requires_call: bool = False
    """Whether to constrain the next reply to a tool call, if the server can."""


class EarlyAnswer(Exception):
    """Raised by `before_request` to use `text` as the model's reply, instead of sending the request."""

    def __init__(self, text: str) -> None:
        self.text = text


class AbandonReply(Exception):
    """Raised by `during_reply` to discard the reply. The loop continues with `before_request`."""


class AgentHooks:
    """Every method does nothing by default."""

    async def before_turn(self, message: UserMessage) -> Sequence[UserMessage]:
        """Return notes to append ahead of the turn's first `message`."""
        return ()

    async def before_request(self) -> Sequence[UserMessage]:
        """Return notes to append before the next model request."""
        return ()

    def during_reply(self, prose_char_count: int, call_char_count: int) -> None:
        """Called as a reply grows, with the lengths so far of its prose and of its calls."""

    def around_tool_call(self, call: AuthorizedCall) -> AbstractAsyncContextManager[object]:
        """Return a context that encloses the tool and `after_tool_call`. It may raise PermissionDeniedError."""
        return nullcontext()

    async def after_tool_call(self, call: AuthorizedCall, result: ToolResult) -> ToolResult:
        """Return `result`, or an amended one. It is not called if the tool raised."""
        return result

    async def before_finish(self, answer: str) -> Accept | Retry:
        return Accept()


class HookChain(AgentHooks):
    """Nests hooks like middleware: the first is called first on the way in, and last on the way out."""

    def __init__(self, hooks: Sequence[AgentHooks]) -> None:
        self._hooks = hooks
        # The default methods are skipped where they cost most: once per token, and as a context manager.
        self._reply_hooks = _filter_overriding(hooks, "during_reply")
        self._enclosing_hooks = _filter_overriding(hooks, "around_tool_call")

    async def before_turn(self, message: UserMessage) -> Sequence[UserMessage]:
        return [note for hooks in self._hooks for note in await hooks.before_turn(message)]

    async def before_request(self) -> Sequence[UserMessage]:
        return [note for hooks in self._hooks for note in await hooks.before_request()]

    def during_reply(self, prose_char_count: int, call_char_count: int) -> None:
        for hooks in self._reply_hooks:
            hooks.during_reply(prose_char_count, call_char_count)

    @asynccontextmanager
    async def around_tool_call(self, call: AuthorizedCall) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for hooks in self._enclosing_hooks:
                await stack.enter_async_context(hooks.around_tool_call(call))
            yield

    async def after_tool_call(self, call: AuthorizedCall, result: ToolResult) -> ToolResult:
        for hooks in reversed(self._hooks):
            result = await hooks.after_tool_call(call, result)
        return result

    async def before_finish(self, answer: str) -> Accept | Retry:
        for hooks in reversed(self._hooks):
            if isinstance(decision := await hooks.before_finish(answer), Retry):
                return decision
        return Accept()


def _filter_overriding(hooks: Sequence[AgentHooks], method_name: str) -> list[AgentHooks]:
    return [each for each in hooks if getattr(type(each), method_name) is not getattr(AgentHooks, method_name)]
