"""Ensemble's six tools and project_diff. Each is authorized under the name of the equivalent built-in tool."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from orchestrator.permissions.sandbox_policy import build_sandbox_limits
from orchestrator.protocol.effects import Fetch, Read, Run, WebSearch, Write
from orchestrator.protocol.messages import Json
from orchestrator.teams.graph import generate_id
from orchestrator.teams.project_diff import project_diff
from orchestrator.toolkits import write
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import Tool, tool
from orchestrator.tools.registry import TOOL_ALIASES
from orchestrator.workspace import text
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.platform import get_shell_command
from orchestrator.workspace.writes import write_atomically

_GATED_NAMES = TOOL_ALIASES | {"project_diff": "git_diff"}
MAX_OUTPUT_CHARS = 10_000_000
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")


def create_ensemble_tools(project: Workspace, *, sandboxed: bool) -> dict[str, Tool]:
    @tool(effects=lambda command: [Run(command)])
    async def shell(ctx: ToolContext, command: str, timeout: float = 30) -> Json:
        workdir, stdout, size = ctx.workspace.root, list[str](), 0
        limits = build_sandbox_limits(project, ctx.settings)
        stderr_path = (
            workdir.with_name("stderr") / generate_id()
        )  # Not in the workdir, which `git clone` requires to be empty.
        stderr_path.parent.mkdir(exist_ok=True)

        def append_stdout(chunk: str) -> None:
            nonlocal size
            if size < MAX_OUTPUT_CHARS:
                stdout.append(chunk[: MAX_OUTPUT_CHARS - size])
            size += len(chunk)

        argv = [*get_shell_command(), command]
        limits = replace(limits, writable=(*limits.writable, workdir))
        with stderr_path.open("ab") as stderr:
            process = await ctx.processes.start(
                argv, workdir, append_stdout, sandboxed=sandboxed or ctx.sandboxed, limits=limits, stderr=stderr
            )
        try:
            if not await process.wait(timeout):
                return {"error": f"The command timed out after {timeout:g} s.", "stdout": "".join(stdout)}
            with stderr_path.open(encoding="utf-8", errors="replace") as file:
                return {
                    "stdout": "".join(stdout),
                    "stderr": file.read(MAX_OUTPUT_CHARS),
                    "returncode": process.exit_code,
                }
        finally:
            with suppress(OSError):  # Windows cannot delete a file that a running process has open.
                stderr_path.unlink()
            if process.exit_code is None:
                await process.stop()

    tools = {each.name: each for each in (shell, read_file, write_file, edit_file, web_search, web_fetch, project_diff)}
    return {name: each.copy_with_name(_GATED_NAMES.get(name, name)) for name, each in tools.items()}


@tool(effects=lambda file_path: [Read(file_path)])
def read_file(ctx: ToolContext, file_path: str, offset: int = 1, limit: int = 2000) -> Json:
    path = text.resolve_existing_path(ctx.workspace, file_path)
    if path.is_dir():
        entries = sorted(each.name + ("/" if each.is_dir() else "") for each in path.iterdir())
        return {"path": str(path), "type": "directory", "entries": entries}
    path = text.resolve_existing_file(ctx.workspace, file_path)
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        from orchestrator.workspace.images import load_image

        image, _ = load_image(path, file_path, ctx.settings.max_image_mb)
        attachment = {"type": "image", "mime": image.mime, "url": image.url}
        return {"path": str(path), "type": "image", "mime": image.mime, "attachments": [attachment]}
    lines = text.split_lines(text.TextFile(text.read_limited_bytes(path, file_path), file_path).text)
    first_line = max(offset, 1)
    selected = [
        line.removesuffix("\n").removesuffix("\r") for line in lines[first_line - 1 : first_line - 1 + max(limit, 0)]
    ]
    truncated = first_line + len(selected) <= len(lines)
    window = {"offset": first_line, "lines_returned": len(selected), "total_lines": len(lines), "truncated": truncated}
    continuation = {"next_offset": first_line + len(selected)} if truncated else {}
    return (
        {"path": str(path), "type": "file", "content": text.to_display_text("\n".join(selected))}
        | window
        | continuation
    )


@tool(effects=lambda file_path: [Write(file_path)])
def write_file(ctx: ToolContext, file_path: str, content: str) -> Json:
    """Create or overwrite a file. Unlike a model, node code need not have read it first."""
    path = ctx.workspace.resolve(file_path)
    write_atomically(path, data := content.encode())
    return {"path": str(path), "bytes_written": len(data)}


@tool(effects=lambda file_path: [Write(file_path), Read(file_path)])
def edit_file(ctx: ToolContext, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> Json:
    path = text.resolve_existing_file(ctx.workspace, file_path)
    match_count = (
        text.TextFile(text.read_limited_bytes(path, file_path), file_path).text.count(old_string) if replace_all else 1
    )
    write.replace_in_file.function(ctx, file_path, old_string, new_string, replace_all)
    return {"path": str(path), "replacements": max(match_count, 1)}


@tool(effects=[WebSearch()])
async def web_search(ctx: ToolContext, query: str, max_results: int = 10) -> Json:
    from orchestrator.toolkits.web.providers import search_web

    return dict(msgspec.to_builtins(await search_web(ctx.settings, query, max_results)))


@tool(effects=lambda urls: map(Fetch, [urls] if isinstance(urls, str) else urls))
async def web_fetch(ctx: ToolContext, urls: list[str] | str, objective: str = "", full_content: bool = False) -> Json:
    from orchestrator.toolkits.web.fetch import fetch_pages

    pages = await fetch_pages(ctx, [urls] if isinstance(urls, str) else urls, objective, full_content=full_content)
    return dict(msgspec.to_builtins(pages))
