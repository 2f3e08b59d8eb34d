"""Diagnose the installation and configuration, and suggest a fix for each problem."""

import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from msgspec.structs import replace

from orchestrator.llm import quirks
from orchestrator.llm.ollama_models import is_same_model
from orchestrator.llm.request import Request
from orchestrator.permissions.sandbox_policy import get_sandbox_problem
from orchestrator.protocol.errors import OrchestratorError, ToolError, describe_error
from orchestrator.protocol.messages import UserMessage
from orchestrator.protocol.text import format_count
from orchestrator.retrieval.embedder import can_run, is_downloaded
from orchestrator.runtime.scope import WorkspaceScope
from orchestrator.runtime.services import Services
from orchestrator.toolkits.git.repository import run_git_command
from orchestrator.toolkits.git.status import git_status
from orchestrator.tools.context import ToolContext
from orchestrator.workspace.paths import Workspace

MIN_RECOMMENDED_WINDOW = 16_000
_WINDOW_HINT = (
    "Raise it on the server: -c for llama.cpp, the load settings in LM Studio. For Ollama, set context_window."
)

Finding = tuple[Literal["ok", "warn", "FAIL"], str]


async def run_checks(
    services: Services, scope: WorkspaceScope, context: ToolContext
) -> AsyncIterator[tuple[str, Finding]]:
    async def run_check(check: Callable[[Services, ToolContext], Awaitable[Finding]]) -> Finding:
        try:
            return await check(services, context)
        except (OrchestratorError, OSError) as error:
            return "FAIL", describe_error(error)

    yield "endpoint", (endpoint := await run_check(_check_endpoint))
    model_checks = {"tool calling": _check_tool_calling, "window": _check_window} if endpoint[0] != "FAIL" else {}
    local_checks = {"sandbox": _check_sandbox, "index": _check_index, "programs": _check_programs}
    git_checks = {"git": _check_git} if shutil.which("git") else {}
    for name, check in (model_checks | local_checks | git_checks).items():
        yield name, await run_check(check)
    async for finding in _check_language_servers(scope):
        yield "language server", finding
    async for name, finding in _check_mcp_servers(services):
        yield f"MCP {name}", finding


async def _check_endpoint(services: Services, context: ToolContext) -> Finding:
    await services.models.require_model()
    client = services.models.client
    models = await client.list_model_names()
    if any(is_same_model(each, client.model) for each in models) or len(models) == 1:
        return "ok", f"{client.model} at {client.endpoint.address}"
    return (
        "warn",
        f"{client.endpoint.address} does not list {client.model}. It has: {', '.join(models[:20]) or 'none'}.",
    )


async def _check_tool_calling(services: Services, context: ToolContext) -> Finding:
    client, read_file = services.models.client, services.registry.get_tool("read_file")
    client.quirks.clear_persisted()
    question = UserMessage("Read the file notes.txt.")
    request = Request("You are a coding agent. Use the tools.", [question], [read_file.spec], [read_file.name], 2000)
    reply = await client.complete_request(request, lambda event: None)
    if not any(call.name == read_file.name and "notes.txt" in call.arguments for call in reply.calls):
        return "FAIL", "The model did not make a simple call. Use one trained for tools; start llama.cpp with --jinja."
    if quirks.NO_TOOLS in client.quirks:
        return (
            "warn",
            "It works only through the prompt, as the template has no tools. A model made for tools does better.",
        )
    return "ok", "a call was made" + (
        f", after adapting: {', '.join(sorted(adapted))}" if (adapted := client.quirks - {quirks.NO_IMAGES}) else ""
    )


async def _check_window(services: Services, context: ToolContext) -> Finding:
    client = services.models.client
    window, server_window = await client.get_context_window(), (await client.get_model_info()).window
    if not window:
        return "warn", "Not reported by the server, so compaction starts only on overflow. Set context_window."
    if server_window and (configured := client.configured_window) and configured > server_window:
        return (
            "FAIL",
            f"context_window is {configured:,}, but the server holds only {server_window:,} tokens. Remove it.",
        )
    return (
        ("ok", f"{window:,} tokens")
        if window >= MIN_RECOMMENDED_WINDOW
        else ("warn", f"Only {window:,} tokens. {_WINDOW_HINT}")
    )


async def _check_sandbox(services: Services, context: ToolContext) -> Finding:
    if reason := get_sandbox_problem(services.settings):
        return "warn", f"None, so `auto` asks before commands: {reason}."
    return "ok", "Seatbelt passed its self-check" if sys.platform == "darwin" else "bubblewrap works"


async def _check_index(services: Services, context: ToolContext) -> Finding:
    model = services.settings.embedding_model
    if not context.index.directory.exists():
        return "warn", "Not built yet. The first search builds it, or run `orchestrator index`."
    await context.index.refresh_index()
    file_count, symbol_count, _ = context.index.engine.get_counts()
    size = f"{format_count(file_count, 'file')}, {format_count(symbol_count, 'definition')}"
    return (
        ("warn", f"{size}, but no vectors. Run `orchestrator index`.")
        if model and can_run(model) and not is_downloaded(model)
        else ("ok", size)
    )


async def _check_programs(services: Services, context: ToolContext) -> Finding:
    uses = {"git": "the git tools", "rg": "faster text search", "gh": "github_api"}
    missing = [f"{name} for {use}" for name, use in uses.items() if not shutil.which(name)]
    return ("warn", f"Install {', '.join(missing)}.") if missing else ("ok", ", ".join(uses))


async def _check_git(services: Services, context: ToolContext) -> Finding:
    """Run git_status in the workspace's repository, or in a temporary one if it has none."""
    root = context.workspace.root
    try:
        with TemporaryDirectory() as temporary_directory:
            if not any((directory / ".git").exists() for directory in (root, *root.parents)):
                context = replace(context, workspace=Workspace(Path(temporary_directory)))
                await run_git_command(context, "init", "--quiet")
            await git_status.function(context)
            return "ok", f"git_status works with {await run_git_command(context, '--version')}"
    except Exception as error:  # GitPython's exceptions have no common base class.
        return "FAIL", f"The git tools do not work: {describe_error(error)}"


async def _check_language_servers(scope: WorkspaceScope) -> AsyncIterator[Finding]:
    pool = scope.language_servers.pool
    for name, problem in pool.problems.items():
        yield "FAIL", f"{name}: {problem}."
    if not pool.specs:
        yield "warn", "None is installed, so edits are checked for syntax only. Install one, such as ty for Python."
    elif not scope.language_servers.is_trusted():
        names = ", ".join(each.name for each in pool.specs)
        yield "warn", f"Found {names}. None starts until you trust this workspace, with /trust or --trust."
    else:
        for spec in pool.specs:
            try:
                async with pool.use_client(spec):
                    finding: Finding = "ok", f"{spec.name} at {spec.argv[0]}, for {' '.join(spec.extensions)}"
            except ToolError as error:
                finding = "warn", f"{spec.name} does not start: {error}."
            yield finding


async def _check_mcp_servers(services: Services) -> AsyncIterator[tuple[str, Finding]]:
    if services.mcp:
        await services.mcp.wait_until_ready()
        for name, state, reason, tool_count in services.mcp.get_statuses():
            if state == "connected":
                yield name, ("ok", format_count(tool_count, "tool"))
            else:
                yield name, ("FAIL" if state == "failed" else "warn", f"{state}. {reason}".strip())
