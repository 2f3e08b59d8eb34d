"""Tools for local git operations: init, branches, stashes, resets and tags."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from orchestrator.protocol.effects import Effect, GitChange, Read
from orchestrator.protocol.errors import ToolError
from orchestrator.toolkits.git.history import read_diff
from orchestrator.toolkits.git.repository import (
    Repository,
    run_git_command,
    to_pathspec,
    validate_name,
    validate_revision,
)
from orchestrator.toolkits.git.status import describe_head
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import tool


def build_action_effects(command: str) -> Callable[[str], list[Effect]]:
    return lambda action: [Read(".") if action in ("list", "show") else GitChange(f"git {command} {action}")]


@tool(effects=[GitChange("git init")])
async def git_init(ctx: ToolContext) -> str:
    """Make the workspace a git repository."""
    with suppress(ToolError):
        repository = Repository(ctx)
        if repository.top_level == repository.root or await repository.read_truncated("ls-files", max_bytes=1):
            return f"The workspace is already in the repository at {repository.top_level}."
    await run_git_command(ctx, "init", "--quiet")
    return f"Created a repository. {await describe_head(Repository(ctx))}."


@tool(effects=lambda target, create: [GitChange(f"git checkout {'-b ' if create else ''}{target}")])
async def git_checkout(ctx: ToolContext, target: str, create: bool = False) -> str:
    """Switch to a git branch, tag or commit, or create a branch. Uncommitted work is never overwritten."""
    repository = Repository(ctx)
    arguments = ("-b", validate_name(target, "branch")) if create else (validate_revision(target), "--")
    output = await run_git_command(ctx, "checkout", "--quiet", "--no-overwrite-ignore", *arguments)
    return f"{output}\n{await describe_head(repository)}".strip()


@tool(effects=lambda name, force: [GitChange(f"git branch {'-D' if force else '-d'} {name}")])
async def git_branch_delete(ctx: ToolContext, name: str, force: bool = False) -> str:
    """Delete a local git branch. One that is not merged needs `force`."""
    Repository(ctx)
    return await run_git_command(ctx, "branch", "-D" if force else "-d", validate_name(name, "branch"))


@tool(effects=build_action_effects("stash"))
async def git_stash(
    ctx: ToolContext, action: Literal["push", "pop", "list", "drop", "show"] = "push", message: str | None = None
) -> str:
    """Set changes to tracked files aside in git's stash, list the stashes, or pop, drop or show the latest."""
    repository = Repository(ctx)
    if action == "push":
        scope = ["--", to_pathspec(repository.root)] if repository.top_level != repository.root else []
        return await run_git_command(ctx, "stash", "push", *([f"--message={message}"] if message else []), *scope)
    if not (latest := await repository.resolve_ref("refs/stash")):
        if action == "list":
            return "There are no stashes."
        raise ToolError("There are no stashes.")
    if action == "list":
        return (
            await repository.read_truncated("log", "--walk-reflogs", "--format=%gd %gs", "refs/stash", "--")
        ).rstrip()
    if action == "show":
        return await read_diff(repository, "diff", f"{latest}^", latest)
    return await run_git_command(ctx, "stash", action, config={"status.short": "true", "advice.statusHints": "false"})


@tool(effects=lambda target, mode: [GitChange(f"git reset --{mode} {target}")])
async def git_reset(ctx: ToolContext, target: str = "HEAD", mode: Literal["soft", "mixed", "hard"] = "mixed") -> str:
    """Move the git branch to a commit. `mixed` also unstages everything; `hard` also discards uncommitted changes."""
    repository = Repository(ctx)
    previous_head = await repository.resolve_ref("HEAD")
    if not previous_head and (target, mode) == ("HEAD", "mixed"):
        return await run_git_command(ctx, "reset", "--quiet") or "Nothing is staged now."
    commit = await repository.resolve_commit(target)
    if mode == "hard":
        changes = await repository.list_changes(untracked="no")
        if outside := [path for _, path in changes if not ctx.workspace.contains_path(path)]:
            raise ToolError(f"That would discard changes outside the workspace: {repository.format_paths(outside)}.")
    await run_git_command(ctx, "reset", "--quiet", f"--{mode}", commit, "--")
    head_summary = await repository.query_value("log", "-1", "--format=%h %s")
    return f"HEAD is at {head_summary}" + (
        f"\nIt was at {previous_head[:10]}." if previous_head not in ("", commit) else ""
    )


@tool(effects=build_action_effects("tag"))
async def git_tag(
    ctx: ToolContext,
    action: Literal["list", "create", "delete"] = "list",
    name: str | None = None,
    message: str | None = None,
) -> str:
    """List git tags, latest first, create one at HEAD, or delete one. A message makes it annotated."""
    repository = Repository(ctx)
    if action == "list":
        format_option = "--format=%(refname:lstrip=2) %(creatordate:short) %(subject)"
        return (
            await repository.read_truncated("for-each-ref", "--sort=-creatordate", format_option, "refs/tags")
        ).rstrip() or "No tags."
    name = validate_name(name, "tag")
    if action == "delete":
        return await run_git_command(ctx, "tag", "--delete", name)
    commit = await repository.resolve_commit("HEAD")
    await run_git_command(
        ctx, "tag", *(["--cleanup=whitespace", f"--message={message}"] if message else []), name, commit
    )
    return f"Tagged {commit[:10]} as {name}."
