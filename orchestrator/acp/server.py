"""ACP request handlers. Each session has its own `SessionController`."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, run_agent, schema, stdio_streams
from msgspec.structs import replace

from orchestrator import __version__
from orchestrator.acp.conversation import Conversation
from orchestrator.acp.prompts import Block
from orchestrator.config.servers import validate_servers
from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import replace_surrogates
from orchestrator.runtime.options import LaunchOptions
from orchestrator.sessions.metadata import read_metadata
from orchestrator.sessions.store import SessionStore
from orchestrator.workspace.paths import Workspace

INTERNAL_ERROR = -32603

McpServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio


async def serve_acp(launch: LaunchOptions) -> int:
    """Serve ACP on stdio until the client disconnects."""
    reader, writer = await stdio_streams()
    if sys.platform != "win32":
        # On POSIX the SDK duplicates the pipes, so redirect stdio to stop plugins and subprocesses using them.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
    server = Server(launch)
    try:
        await run_agent(cast(Agent, server), writer, reader)  # The SDK rejects unimplemented methods.
    finally:
        await server.close()
    return 0


class Server:
    _client: Client

    def __init__(self, launch: LaunchOptions) -> None:
        self._launch = launch
        self._conversations: dict[str, Conversation] = {}
        self._shows_notices = False

    def on_connect(self, client: Client) -> None:
        self._client = client

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        capabilities = client_capabilities and client_capabilities.session
        self._shows_notices = bool(capabilities and capabilities.notices)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="orchestrator", title="Orchestrator", version=__version__),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[McpServer] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        conversation = await self._open_conversation(cwd, mcp_servers or ())
        return schema.NewSessionResponse(session_id=conversation.id, modes=conversation.modes)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[McpServer] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        conversation = await self._open_conversation(cwd, mcp_servers or (), session_id)
        await conversation.replay_history()
        return schema.LoadSessionResponse(modes=conversation.modes)

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _translate_errors():
            workspace = _open_workspace(cwd) if cwd else self._launch.workspace
            logs = SessionStore(workspace, _log_warning).list_logs()
        sessions = [
            schema.SessionInfo(
                session_id=metadata.path.stem,
                cwd=cwd or replace_surrogates(str(workspace.root)),
                title=metadata.name or metadata.title,
                updated_at=datetime.fromtimestamp(metadata.modified, UTC).isoformat(),
            )
            for metadata in filter(None, map(read_metadata, logs))
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    async def close_session(self, session_id: str, **_: Any) -> None:
        if conversation := self._conversations.pop(session_id, None):
            await conversation.close()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with _translate_errors():
            self._get_conversation(session_id).set_mode(mode_id)

    async def prompt(self, session_id: str, prompt: Sequence[Block], **_: Any) -> schema.PromptResponse:
        with _translate_errors():
            return schema.PromptResponse(stop_reason=await self._get_conversation(session_id).submit_prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if conversation := self._conversations.get(session_id):
            conversation.cancel()

    async def close(self) -> None:
        async with AsyncExitStack() as stack:  # Close every session even if one raises.
            for session_id in self._conversations:
                stack.push_async_callback(self.close_session, session_id)

    async def _open_conversation(
        self, cwd: str, servers: Sequence[McpServer], session_id: str | None = None
    ) -> Conversation:
        with _translate_errors():
            entries = {server.name: _to_server_config(server) for server in servers}
            validate_servers(entries, "The editor", _log_warning)
            flags = self._launch.flags | {"mcp_servers": entries}
            launch = replace(self._launch, workspace=_open_workspace(cwd), flags=flags)
            conversation = Conversation(launch, self._client, shows_notices=self._shows_notices)
            await conversation.start(session_id, self.close_session)
        self._conversations[conversation.id] = conversation
        return conversation

    def _get_conversation(self, session_id: str) -> Conversation:
        if session_id not in self._conversations:
            raise RequestError.session_not_found(session_id)
        return self._conversations[session_id]


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Convert errors to `RequestError` with the cause in its message, which is the field that editors display."""
    try:
        yield
    except (OrchestratorError, OSError) as error:
        raise RequestError(INTERNAL_ERROR, describe_error(error)) from None


def _open_workspace(cwd: str) -> Workspace:
    if not os.path.isabs(cwd):
        raise UsageError(f"The workspace must be an absolute path, not {cwd!r}.")
    return Workspace(cwd)


def _to_server_config(server: McpServer) -> Json:
    """Convert `server` to an `mcp_servers` settings entry."""
    match server:
        case schema.McpServerStdio():
            return {"command": server.command, "args": server.args, "env": {v.name: v.value for v in server.env}}
        case schema.HttpMcpServer() | schema.SseMcpServer():
            return {"type": server.type, "url": server.url, "headers": {h.name: h.value for h in server.headers}}
    raise UsageError(f"The editor's MCP server {server.name} needs the transport stdio, http or sse.")


def _log_warning(text: str) -> None:
    print(text, file=sys.stderr)
