import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.support.user import COMMAND


class Editor:
    """The official SDK's client, connected to the installed command."""

    def __init__(self, user):
        self.user = user
        self.updates, self.approval_requests = [], []
        self.answers = []
        """Option ids to select in order, or async functions that return one. None cancels the request."""

    @asynccontextmanager
    async def open_connection(self, *flags, servers=(), **capabilities):
        from acp import PROTOCOL_VERSION, schema, spawn_agent_process

        options = {"env": self.user.env, "cwd": self.user.home, "transport_kwargs": {"stderr": None}}
        async with asyncio.timeout(120), spawn_agent_process(self, COMMAND, "acp", *flags, **options) as started:
            self.agent, self.process = started
            self.initialize_response = await self.agent.initialize(
                PROTOCOL_VERSION, schema.ClientCapabilities(**capabilities)
            )
            if servers is not None:
                self.id = (await self.agent.new_session(str(self.user.project), mcp_servers=list(servers))).session_id
            yield self.agent

    async def send_prompt(self, *script, prompt=({"type": "text", "text": "go"},)):
        self.user.server.script = list(script)
        return (await self.agent.prompt(self.id, list(prompt))).stop_reason

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.approval_requests.append(tool_call)
        answer = self.answers.pop(0)
        answer = await answer() if callable(answer) else answer
        assert answer in (None, *(option.option_id for option in options))
        return {"outcome": {"outcome": "selected", "optionId": answer} if answer else {"outcome": "cancelled"}}

    async def wait_until(self, condition):
        while not condition():
            await asyncio.sleep(0.01)

    def get_updates(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def get_text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.get_updates(kind))

    @property
    def calls(self):
        """The current state of each tool call, with its updates applied."""
        calls = {}
        for update in self.get_updates("tool_call") + self.get_updates("tool_call_update"):
            calls.setdefault(update.tool_call_id, {}).update(update.model_dump(exclude_none=True))
        return list(calls.values())


@pytest.fixture
def editor(user):
    pytest.importorskip("acp.schema", reason="the acp extra is not installed")
    return Editor(user)
