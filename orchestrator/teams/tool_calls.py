"""Handle `ctx.tools` calls, which node code makes directly, without a model."""

import json
from contextlib import AbstractAsyncContextManager
from typing import Any

from orchestrator.agent.options import AgentOptions
from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.errors import ToolError, describe_error
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import mask_secrets, replace_surrogates
from orchestrator.sessions.session import Session
from orchestrator.teams.ensemble_tools import create_ensemble_tools
from orchestrator.teams.host import Host, ScopedGate
from orchestrator.teams.run_log import Run
from orchestrator.tools.definition import Tool, ToolResult
from orchestrator.tools.hooks import AgentHooks, AuthorizedCall
from orchestrator.workspace.paths import Workspace


class _RecordingHooks(AgentHooks):
    """Record each tool call's changes for undo. Unlike a coding agent's calls, parallel nodes' calls may overlap."""

    def __init__(self, host: Host, run: Run, gate: ScopedGate) -> None:
        self._host, self._run, self._gate = host, run, gate

    def around_tool_call(self, call: AuthorizedCall) -> AbstractAsyncContextManager[object]:
        return self._host.record_changes(self._run.id, self._gate.rebase_effects(call.effects))


def create_run_options(host: Host, run: Run, *, approved: bool = False) -> AgentOptions:
    """Return options that resolve paths against `run.workdir`. With `approved`, grant every approval request."""
    workdir = Workspace(run.workdir)
    gate = ScopedGate(host.gate.with_auto_approval() if approved else host.gate, workdir, workdir.root)
    return AgentOptions(
        emit=host.emit,
        hooks=[_RecordingHooks(host, run, gate)],
        is_nested=True,
        working_directory=workdir,
        gate=gate,
        processes=host.context.processes,
    )


class ToolCallHandler:
    """Approving a run also approves its tool calls. A sandboxed run has no approval, so the normal checks apply."""

    def __init__(self, host: Host, run: Run, *, sandboxed: bool) -> None:
        self._host, self._sandboxed = host, sandboxed
        self._adapters = create_ensemble_tools(host.context.workspace, sandboxed=sandboxed)
        self._session = Session()  # Only tracks the files that the calls have read.
        self._approved_executor = host.create_executor(self._session, create_run_options(host, run, approved=True))
        self._default_executor = (
            host.create_executor(self._session, create_run_options(host, run)) if sandboxed else self._approved_executor
        )

    async def handle_call(self, name: str, positional: list[Any], named: Json) -> Any:
        if name not in self._adapters:
            return self._sanitize_result(
                await self._invoke_tool(await self._host.registry.resolve_tool(name), positional, named)
            )
        try:
            return self._sanitize_result(await self._invoke_tool(self._adapters[name], positional, named))
        except (ToolError, OSError) as error:
            return self._sanitize_result({"error": describe_error(error)})

    async def _invoke_tool(self, tool: Tool, positional: list[Any], named: Json) -> Any:
        names = list(tool.parameters.get("properties", ()))
        if len(positional) > len(names):
            raise ToolError(f"{tool.name} takes at most {len(names)} arguments: {', '.join(names)}.")
        arguments = dict(zip(names, positional, strict=False)) | named
        executor = self._approved_executor if tool is self._adapters["shell"] else self._default_executor
        if (servers := self._host.servers) and tool in servers.list_tools():
            async with executor.hooks.around_tool_call(AuthorizedCall(tool.name, arguments, [], executor.context)):
                return await servers.call_tool(tool.name, arguments, executor.gate)
        value = await executor.invoke_tool(tool, arguments)
        if isinstance(value, ToolResult):
            self._session.seen_digests.update(value.seen)
            return redact_credentials(value.text, ())
        return value

    def _sanitize_result(self, value: Any) -> Any:
        return json.loads(
            mask_secrets(
                replace_surrogates(json.dumps(value, ensure_ascii=False, default=str)),
                self._host.context.settings.secrets,
            )
        )
