"""Tools that manage git remotes, and fetch, pull, push and clone."""

import re
import shutil
from typing import Literal

from orchestrator.protocol.effects import Effect, GitChange, Read, Write
from orchestrator.protocol.errors import ToolError
from orchestrator.toolkits.git.commands import NO_HOOKS_CONFIG, mask_credentials
from orchestrator.toolkits.git.refs import build_action_effects
from orchestrator.toolkits.git.remote_urls import PROTOCOLS, get_clone_url_effect, get_remote_effect, get_url_effect
from orchestrator.toolkits.git.repository import Repository, run_git_command, validate_name
from orchestrator.toolkits.git.status import format_remotes
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import tool

_NETWORK_CONFIG = {
    "protocol.allow": "never",
    "protocol.ext.allow": "never",
    "protocol.file.allow": "user",
    **{f"protocol.{name}.allow": "always" for name in PROTOCOLS},
    "http.followRedirects": "false",  # Approval for one host does not cover a redirect target.
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
    "core.askPass": "",
    "credential.interactive": "never",
}
# Submodule hosts have not been authorized, and a remote's config can specify a different upload-pack program.
_FETCH_OPTIONS = ("--progress", "--no-recurse-submodules", "--upload-pack=git-upload-pack")


@tool(effects=build_action_effects("remote"))
async def git_remote(
    ctx: ToolContext, action: Literal["list", "add", "remove"] = "list", name: str | None = None, url: str | None = None
) -> str:
    """List, add or remove git remotes."""
    repository = Repository(ctx)
    if action == "add":
        if not url:
            raise ToolError("url is required to add a remote.")
        if isinstance(effect := get_url_effect(url, repository.root), Read) and repository.top_level != repository.root:
            url = effect.path  # Git would resolve a relative path against the repository root.
        await run_git_command(ctx, "remote", "add", "--", validate_name(name, "remote"), url)
    elif action == "remove":
        await run_git_command(ctx, "remote", "remove", validate_name(name, "remote"))
    return await format_remotes(repository) or "No remotes."


@tool(effects=lambda ctx, remote: [get_remote_effect(ctx, remote)])
async def git_fetch(ctx: ToolContext, remote: str = "origin", prune: bool = False) -> str:
    """Download a git remote's branches and tags, without changing any file."""
    await _require_remote(ctx, remote)
    # A fetch is authorized as a read, so hooks and automatic gc are disabled.
    config = _NETWORK_CONFIG | NO_HOOKS_CONFIG | {"core.alternateRefsCommand": "true"}
    flags = (*_FETCH_OPTIONS, "--no-auto-gc", *(["--prune"] if prune else []))
    return await run_git_command(ctx, "fetch", *flags, remote, config=config) or "Nothing new."


def _get_pull_effects(ctx: ToolContext, remote: str, branch: str | None, rebase: bool) -> list[Effect]:
    return [
        GitChange(f"git pull {'--rebase ' if rebase else ''}{remote} {branch or ''}".strip()),
        get_remote_effect(ctx, remote),
    ]


@tool(effects=_get_pull_effects)
async def git_pull(ctx: ToolContext, remote: str = "origin", branch: str | None = None, rebase: bool = False) -> str:
    """Fetch a git branch from a remote, and merge it or rebase onto it."""
    repository = await _require_remote(ctx, remote)
    current = await repository.get_branch()
    has_upstream = not branch and await repository.query_value("config", f"branch.{current}.remote") == remote
    source = [] if has_upstream else [_validate_branch(branch or current)]
    rebase_option = "--rebase" if rebase else "--no-rebase"
    return await run_git_command(
        ctx, "pull", *_FETCH_OPTIONS, rebase_option, "--no-edit", remote, *source, config=_NETWORK_CONFIG
    )


@tool(
    effects=lambda remote, branch, force: [
        GitChange(f"git push {'--force ' if force else ''}{remote} {branch or ''}".strip())
    ]
)
async def git_push(
    ctx: ToolContext, remote: str = "origin", branch: str | None = None, set_upstream: bool = False, force: bool = False
) -> str:
    """Push a git branch (the current one by default) or tag. `force` overwrites only commits that were here."""
    repository = await _require_remote(ctx, remote)
    name = _validate_branch(branch if branch and branch != "HEAD" else await repository.get_branch())
    refs = [ref for ref in (f"refs/heads/{name}", f"refs/tags/{name}") if await repository.resolve_ref(ref)]
    if not refs:
        raise ToolError(f"There is no branch or tag {name} with a commit to push.")
    # Any fetch renews the lease, so --force-if-includes also requires that the fetched commits were integrated.
    flags = ["--force-with-lease", "--force-if-includes"] if force else []
    if set_upstream:
        flags.append("--set-upstream")
    return await run_git_command(
        ctx, "push", "--progress", *flags, remote, f"{refs[0]}:{refs[0]}", config=_NETWORK_CONFIG
    )


def _get_clone_effects(ctx: ToolContext, url: str, dest: str | None) -> list[Effect]:
    return [
        GitChange(f"git clone {mask_credentials(url)}"),
        get_clone_url_effect(ctx, url),
        Write(dest or _derive_clone_directory(url)),
    ]


@tool(effects=_get_clone_effects)
async def git_clone(ctx: ToolContext, url: str, dest: str | None = None, depth: int | None = None) -> str:
    """Clone a git repository into a new folder, without its submodules."""
    if depth is not None and depth < 1:
        raise ToolError(f"depth must be at least 1, got {depth}.")
    directory = ctx.workspace.resolve(dest or _derive_clone_directory(url))
    is_new = not directory.exists()
    if not is_new and (not directory.is_dir() or any(directory.iterdir())):
        raise ToolError(f"{ctx.workspace.format_path(directory)} exists and is not an empty directory.")
    shallow = [f"--depth={depth}", "--no-local"] if depth else []
    try:
        output = await run_git_command(
            ctx, "clone", *_FETCH_OPTIONS, *shallow, "--", url, str(directory), config=_NETWORK_CONFIG
        )
    except BaseException:
        shutil.rmtree(directory if is_new else directory / ".git", ignore_errors=True)  # A killed git cannot clean up.
        raise
    warnings = [line for line in output.splitlines() if line.startswith("warning:")]
    return "\n".join([f"Cloned into {ctx.workspace.format_path(directory)}.", *warnings])


async def _require_remote(ctx: ToolContext, remote: str) -> Repository:
    repository = Repository(ctx)
    if not await repository.query_value("remote", "get-url", validate_name(remote, "remote")):
        remote_names = ", ".join((await repository.read("remote")).split()) or "none"
        raise ToolError(f"There is no remote {remote}. Remotes: {remote_names}.")
    return repository


def _validate_branch(name: str) -> str:
    if not name:
        raise ToolError("HEAD is detached. Name a branch, or create one with git_checkout.")
    return validate_name(name, "branch")


def _derive_clone_directory(url: str) -> str:
    name = re.split(r"[/:\\]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    if not name.strip(".") or "@" in name:
        raise ToolError("Cannot derive a directory name from url. Pass dest.")
    return f"./{name}"
