"""Tools that move and delete paths and create directories. They act on a symlink itself, never on its target."""

import os
from pathlib import Path

from orchestrator.navigation.importers import list_importers
from orchestrator.protocol.effects import Effect, Read, Remove, Write
from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import format_count, truncate_middle
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace.moves import move_path, remove_new_parents_on_error
from orchestrator.workspace.text import escape_filename, resolve_existing_path
from orchestrator.workspace.writes import check_writable

MAX_IMPORTERS_CHARS = 1500


def _get_move_effects(ctx: ToolContext, source: str, destination: str) -> list[Effect]:
    def preview_move() -> str:
        _plan_move(ctx, source, destination)
        return f"rename from {escape_filename(source)}\nrename to {escape_filename(destination)}\n"

    # A renamed secret file could be read without approval, so a move also requires read permission.
    reads = [] if ctx.workspace.resolve_no_follow(source).is_symlink() else [Read(source)]
    return [Remove(source), Write(destination, preview_move), *reads]


@tool(effects=_get_move_effects)
def move_file(ctx: ToolContext, source: str, destination: str) -> ToolResult:
    """Move or rename a file or folder. The destination is the whole new path, and must not exist."""
    old, new = _plan_move(ctx, source, destination)
    remainder = move_path(old, new)
    seen = {
        str(new / Path(path).relative_to(old)): content_digest
        for path, content_digest in ctx.seen_digests.items()
        if Path(path).is_relative_to(old)
    }
    note = f" Part of the original could not be deleted, and is in {remainder}." if remainder else ""
    if importers := list_importers(ctx.workspace.root, ctx.workspace.format_path(old), ctx.is_read_denied):
        locations = truncate_middle(escape_filename(", ".join(importers)), MAX_IMPORTERS_CHARS)
        note += f" Update the imports of the old path in {format_count(len(importers), 'file')}: {locations}"
    return ToolResult(f"Moved {source} to {destination}.{note}", summary=f"moved to {destination}", seen=seen)


@tool(effects=lambda path: [Remove(path)])
def delete_file(ctx: ToolContext, path: str) -> ToolResult:
    """Delete a file, a link or an empty folder."""
    entry = _locate_removable_path(ctx, path)
    if entry.is_symlink():
        entry.unlink()
    elif entry.is_dir():
        if any(entry.iterdir()):
            raise ToolError(f"{path} is a directory that is not empty. Delete its contents first.")
        entry.rmdir()
    else:
        check_writable(entry)
        entry.unlink()
    return ToolResult(f"Deleted {path}.", summary="deleted")


@tool(effects=lambda path: [Write(path)])
def create_directory(ctx: ToolContext, path: str) -> ToolResult:
    """Create a folder, and any missing folders above it."""
    if ctx.workspace.resolve(path).is_dir():
        return ToolResult(f"The directory {path} already exists.", summary="already exists")
    with remove_new_parents_on_error(directory := locate_new_path(ctx, path)):
        directory.mkdir(parents=True)
    return ToolResult(f"Created the directory {path}.", summary="created")


def locate_new_path(ctx: ToolContext, path: str) -> Path:
    """Return the absolute path for a new entry. Raise ToolError if `path` already exists."""
    entry = ctx.workspace.resolve_no_follow(path)
    if entry.is_dir():
        raise ToolError(f"{path} is an existing directory. Pass the full new path, including the name.")
    if os.path.lexists(entry):
        raise ToolError(f"{path} already exists. Choose another name, or delete it first.")
    return entry


def _plan_move(ctx: ToolContext, source: str, destination: str) -> tuple[Path, Path]:
    old, new = _locate_removable_path(ctx, source), locate_new_path(ctx, destination)
    if new.is_relative_to(old):
        raise ToolError(f"{source} cannot be moved into itself.")
    if destination.endswith("/") and not old.is_dir():
        raise ToolError(f"{destination} is a directory path. Pass the full new path, including the filename.")
    return old, new


def _locate_removable_path(ctx: ToolContext, path: str) -> Path:
    entry = ctx.workspace.resolve_no_follow(path)
    if ctx.workspace.root.is_relative_to(entry):
        raise ToolError("The workspace itself cannot be moved or deleted.")
    return entry if entry.is_symlink() else resolve_existing_path(ctx.workspace, path)
