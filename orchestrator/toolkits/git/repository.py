"""Query the workspace's repository, and validate model input to prevent option injection."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import join_names
from orchestrator.toolkits.git.commands import (
    MAX_OUTPUT_BYTES,
    PLAIN_OUTPUT_CONFIG,
    require_program,
    run_program,
    run_query,
)
from orchestrator.tools.context import ToolContext
from orchestrator.workspace.git import build_git_command
from orchestrator.workspace.sensitive import is_restricted

MAX_LISTED_PATHS = 20

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_INVALID_NAME = re.compile(r"^[-+./]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|^@$|^$")
_ADVICE = {
    "CONFLICT": "Edit the files in conflict. git_status lists them, and explains how to continue.",
    "prompts disabled|unable to get password|Authentication failed|Permission denied \\(|Host key verification": (
        "The remote requires credentials, and git cannot prompt here. The user must set up a credential helper "
        "or an SSH key; git_credential_check shows the current setup."
    ),
    "returned error: 30[1278]": "The remote redirects, which is not followed. Use its final URL, often with .git.",
    r"\((stale info|remote ref updated since checkout|fetch first|non-fast-forward)\)": (
        "The remote has commits that this branch lacks. Integrate them with git_pull."
    ),
}


def validate_name(name: str | None, kind: str) -> str:
    """Return a branch, tag or remote `name`. Raise ToolError if git could parse it as an option or a refspec."""
    if name is None:
        raise ToolError(f"The {kind} name is required.")
    if _INVALID_NAME.search(name):
        raise ToolError(f"{name!r} is not a valid {kind} name.")
    return name


def validate_revision(ref: str) -> str:
    if not ref or ref.startswith(("-", "^")) or "\0" in ref:
        raise ToolError(f"{ref!r} is not a branch, tag or commit.")
    return ref


def to_pathspec(path: Path, magic: str = "literal") -> str:
    """Return a pathspec that matches `path` literally, without glob expansion."""
    return f":({magic}){path}"


async def run_git_command(
    ctx: ToolContext, *arguments: str, config: Mapping[str, str] = {}, variables: Mapping[str, str] = {}
) -> str:
    """Run git with the user's hooks and settings."""
    argv = build_git_command(arguments, {**PLAIN_OUTPUT_CONFIG, "advice.detachedHead": "false", **config})
    return await run_program(ctx, argv, _ADVICE, variables=variables)


class Repository:
    def __init__(self, ctx: ToolContext) -> None:
        require_program("git")
        from orchestrator.toolkits.git.discovery import find_directories  # GitPython takes 60 ms to import.

        self.ctx, self.root = ctx, ctx.workspace.root
        self.top_level, self._git_directory = find_directories(self.root)
        self.index_file = self._git_directory / "index"
        self._filter_overrides: dict[str, str] | None = None

    @property
    def pending_operation(self) -> str | None:
        """The operation in progress, such as "merge" or "rebase", or None."""
        return next((name for marker, name in _OPERATIONS.items() if (self._git_directory / marker).exists()), None)

    async def read(self, *arguments: str) -> str:
        result = await run_query(self.ctx, arguments, await self._get_filter_overrides(), MAX_OUTPUT_BYTES)
        if result.error or result.is_truncated:
            raise ToolError(
                result.error or f"git {arguments[0]} printed over {MAX_OUTPUT_BYTES:,} bytes. Narrow the request."
            )
        return result.text

    async def read_truncated(self, *arguments: str, max_bytes: int = 2_000_000) -> str:
        """Return git's output like `read`, but truncate it at `max_bytes` instead of raising."""
        result = await run_query(self.ctx, arguments, await self._get_filter_overrides(), max_bytes)
        if result.error:
            raise ToolError(result.error)
        return result.text + (
            f"\n[Stopped after {max_bytes:,} bytes. Narrow the request.]" if result.is_truncated else ""
        )

    async def query_value(self, *arguments: str) -> str:
        """Return the stripped output of a command that reads no file content, or "" if it fails."""
        result = await run_query(self.ctx, arguments, {}, MAX_OUTPUT_BYTES)
        if "dubious ownership" in result.error or "bad config" in result.error:
            raise ToolError(result.error)
        return "" if result.error else result.text.strip()

    async def get_branch(self) -> str:
        """Return the current branch name, or "" if HEAD is detached."""
        return await self.query_value("branch", "--show-current")

    async def resolve_ref(self, ref: str) -> str:
        return await self.query_value("rev-parse", "--verify", "--quiet", validate_revision(ref))

    async def resolve_commit(self, ref: str) -> str:
        """Return the commit id for `ref`. Reject blobs, which could contain a secret file."""
        if (object_id := await self.resolve_ref(ref)) and (commit := await self.resolve_ref(object_id + "^{commit}")):
            return commit
        if object_id:
            raise ToolError(f"{ref} is not a commit. To see a file, use git_show with COMMIT:PATH.")
        if ref == "HEAD":
            raise ToolError("There are no commits yet.")
        raise ToolError(f"There is no branch, tag or commit {ref}.")

    async def list_changes(self, *paths: Path, untracked: str = "all") -> list[tuple[str, Path]]:
        """Return (status, path) for each changed path. The two status letters are for the index and working tree."""
        flags = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", f"--untracked-files={untracked}")
        listing = await self.read("status", *flags, "--", *map(to_pathspec, paths))
        return [(entry[:2], self.top_level / entry[3:]) for entry in listing.split("\0") if entry]

    def locate_path(self, path: str | None) -> Path:
        """Return the absolute `path` without following a final symlink, because git tracks the link itself."""
        located = self.ctx.workspace.resolve_no_follow(path or ".")
        if not located.is_relative_to(self.top_level):
            raise ToolError(f"{path} is outside the repository.")
        return located

    def is_restricted(self, path: Path) -> bool:
        return is_restricted(path, self.ctx.is_read_denied)

    def format_path(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def format_paths(self, paths: Iterable[Path], prefix: str = "") -> str:
        return join_names([prefix + self.format_path(path) for path in paths], MAX_LISTED_PATHS)

    async def _get_filter_overrides(self) -> dict[str, str]:
        """Return config that disables each filter. Git runs filters to detect changes, and has no global switch."""
        if self._filter_overrides is None:
            keys = await self.query_value("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
            self._filter_overrides = dict.fromkeys(filter(None, keys.split("\0")), "")
        return self._filter_overrides


def is_conflicted(status: str) -> bool:
    return "U" in status or status in ("AA", "DD")
