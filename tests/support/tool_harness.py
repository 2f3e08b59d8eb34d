"""Call tools through the real executor and gate, with no model."""

import asyncio
import json

from orchestrator.agent.options import AgentOptions
from orchestrator.protocol.messages import AssistantMessage, ToolCall
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.factory import create_coding_hooks, create_executor
from orchestrator.runtime.options import LaunchOptions
from orchestrator.workspace.paths import Workspace


class ToolHarness:
    controller: SessionController | None

    def __init__(self, root):
        self.root, self.events = root, []
        self.loop = asyncio.Runner()
        self.controller = None
        self.max_result_chars = 50_000
        self.restart_controller()

    def restart_controller(self, *, yolo=True, approver=None, **settings):
        """Replace the session controller with one that uses `settings`."""
        if self.controller:
            self.loop.run(self.controller.close())
        self.controller = SessionController(
            LaunchOptions(Workspace(self.root), settings, yolo=yolo), self.events.append, approver
        )
        # Private to the controller, but needed to build an executor.
        self.services, self.scope = self.controller._services, self.controller._scope

    @property
    def executor(self):
        options = AgentOptions(
            emit=self.events.append, hooks=create_coding_hooks(self.services, self.scope, self.controller.session)
        )
        return create_executor(self.services, self.scope, self.controller.session, options)

    def __call__(self, tool, /, **arguments):
        return self.loop.run(self.run_call_batch((tool, arguments)))[0]

    async def run_call_batch(self, *calls):
        """Run `(tool, arguments)` pairs as one reply, and return their results."""
        session = self.controller.session
        tool_calls = tuple(
            ToolCall(f"call{n}", tool, json.dumps(arguments)) for n, (tool, arguments) in enumerate(calls)
        )
        session.add_entry(AssistantMessage(calls=tool_calls))
        await self.executor.run(tool_calls, session.add_entry, self.max_result_chars)
        return session.messages[-len(tool_calls) :]

    def close(self):
        self.loop.run(self.controller.close())
        self.loop.close()
