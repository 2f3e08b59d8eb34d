"""Apply a merge plan as one tool call, so that the gate, undo and hooks treat it like any edit."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from orchestrator.editing.diffs import format_unified_diff
from orchestrator.protocol.effects import Effect, Remove, Write
from orchestrator.protocol.text import format_count, join_names
from orchestrator.tools.definition import Tool, ToolResult, tool
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.text import escape_filename
from orchestrator.workspace.writes import write_atomically
from orchestrator.worktrees.commands import WorktreeError
from orchestrator.worktrees.files import Checkout, File
from orchestrator.worktrees.planner import FileChange, MergePlan
from orchestrator.worktrees.worktree import Worktree

MAX_LISTED_NAMES = 50


def create_merge_tool(worktree: Worktree, plan: MergePlan, workspace: Workspace) -> Tool:
    """Return a tool that applies `plan`. Raises WorktreeError if it has conflicts."""
    if plan.conflicts:
        conflicts = "".join(f"\n  {escape_filename(name)}: {cause}" for name, cause in sorted(plan.conflicts.items()))
        count = format_count(len(plan.conflicts), "file")
        raise WorktreeError(f"Nothing was merged: the worktree {worktree.name} has a conflict in {count}.{conflicts}")
    changes, root = list(plan.changes.values()), worktree.origin.root
    paths = [workspace.format_path(root / change.name) for change in changes]

    # It is async and never awaits, so that an interrupt cannot leave half of the patch.
    @tool(effects=[_get_effect(change, path) for change, path in zip(changes, paths, strict=True)])
    async def merge_worktree(name: str) -> ToolResult:
        """Merge a worktree."""
        _apply_changes(worktree, changes)
        save_bases(worktree, plan)
        count = format_count(len(changes), "file")
        diff = "".join(map(_format_diff, changes, paths))
        return ToolResult(f"Merged {count} from the worktree {name}: {format_names(paths)}.", summary=count, diff=diff)

    return merge_worktree


def save_bases(worktree: Worktree, plan: MergePlan) -> None:
    for file in plan.new_bases:
        worktree.save_blob(file)
    worktree.save_record(replace(worktree.record, bases=list(plan.bases.items())))


def format_names(names: Sequence[str]) -> str:
    return join_names([*map(escape_filename, names)], MAX_LISTED_NAMES)


def _get_effect(change: FileChange, path: str) -> Effect:
    literal_path = f"./{path}" if path.startswith("~") else path
    if not change.after or (change.before and change.before.kind == "symlink"):  # `Write` would follow the link.
        return Remove(literal_path)
    return Write(literal_path, partial(_format_diff, change, path))


def _format_diff(change: FileChange, path: str) -> str:
    def describe_file(file: File | None) -> str:
        if not file:
            return ""
        if file.kind == "symlink":
            return f"[symlink to {os.fsdecode(file.data)}]\n"
        return file.data.decode(errors="replace") if file.is_text else f"[binary {file.version.digest[:12]}]\n"

    old_name, new_name = path if change.before else "/dev/null", path if change.after else "/dev/null"
    return format_unified_diff(describe_file(change.before), describe_file(change.after), old_name, new_name)


def _apply_changes(worktree: Worktree, changes: list[FileChange]) -> None:
    """Apply all of `changes`, or none."""
    origin = Checkout(worktree.origin.root)
    if stale := [change.name for change in changes if origin.read_file(change.name) != change.before]:
        raise WorktreeError(f"Nothing was merged: {format_names(stale)} changed during the merge. Merge again.")
    applied: list[tuple[FileChange, os.stat_result | None]] = []
    try:
        for change in sorted(changes, key=lambda each: each.after is not None):  # Removals free paths for new files.
            status = origin.read_status(change.name) if change.before else None
            _replace_file(origin.root / change.name, change.after)
            applied.append((change, status))
    except BaseException:
        for change, status in reversed(applied):
            _replace_file(origin.root / change.name, change.before)
            if status and stat.S_ISREG(status.st_mode):
                (origin.root / change.name).chmod(stat.S_IMODE(status.st_mode))
        raise
    for change in changes:
        for parent in Path(change.name).parents if not change.after else ():
            if not (worktree.root / parent).exists():
                with suppress(OSError):  # It has other files.
                    (origin.root / parent).rmdir()


def _replace_file(path: Path, file: File | None) -> None:
    if path.is_symlink() or (path.is_file() and (not file or file.kind == "symlink")):
        path.unlink()
    elif path.is_dir():
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)
    if not file:
        return
    if file.kind == "symlink":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.fsdecode(file.data))
        return
    write_atomically(path, file.data)
    mode = stat.S_IMODE(path.stat().st_mode)
    if bool(mode & stat.S_IXUSR) != (file.kind == "executable"):
        path.chmod(mode | (mode & 0o444) >> 2 if file.kind == "executable" else mode & ~0o111)
