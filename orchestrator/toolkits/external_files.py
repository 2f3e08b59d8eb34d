"""Tools for files outside the workspace. The usual permission checks apply to their paths."""

from orchestrator.protocol.effects import Read, Write
from orchestrator.toolkits.file_operations import locate_new_path
from orchestrator.toolkits.read import read_line_range
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.moves import remove_new_parents_on_error
from orchestrator.workspace.text import format_size, read_limited_bytes, resolve_existing_file
from orchestrator.workspace.writes import write_atomically


@tool(effects=lambda path: [Read(path)])
def read_external_file(ctx: ToolContext, path: str, offset: int | None = None, limit: int | None = None) -> ToolResult:
    """Read a text file outside the workspace, with line numbers.

    Args:
        offset: First line, from 1
        limit: Number of lines
    """
    return read_line_range(ctx, path, offset, limit)


@tool(effects=lambda source, destination: [Read(source), Write(destination)])
def import_external_file(ctx: ToolContext, source: str, destination: str) -> ToolResult:
    """Copy a file from outside into the workspace. The destination is the whole new path, and must not exist."""
    original, copy = resolve_existing_file(ctx.workspace, source), locate_new_path(ctx, destination)
    data, mode = read_limited_bytes(original, source), original.stat().st_mode
    with remove_new_parents_on_error(copy):
        write_atomically(copy, data, private=not mode & 0o044)
    copy.chmod(copy.stat().st_mode | mode & 0o111)
    size = format_size(len(data))
    return ToolResult(f"Copied {source} to {destination} ({size}).", summary=f"copied {size}")
