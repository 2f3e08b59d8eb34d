"""Declared effects of a tool call. Paths are unresolved: the permission gate resolves them against the workspace."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct


class Effect(Struct, frozen=True):
    pass


class Read(Effect, frozen=True):
    """Reads a file, or lists or searches a directory."""

    path: str


class Write(Effect, frozen=True):
    """Creates or modifies the file at `path`, following symlinks."""

    path: str
    preview: Callable[[], str] | None = None
    """Builds the diff, only when approval is requested. Raises ToolError if the change cannot be applied."""


class Remove(Effect, frozen=True):
    """Deletes or moves a file, a directory tree, or a symlink (not its target)."""

    path: str


class Run(Effect, frozen=True):
    """Runs a shell command."""

    command: str
    cwd: str = "."


class Fetch(Effect, frozen=True):
    """Reads from the network."""

    url: str


class WebSearch(Effect, frozen=True):
    """Sends a query to the configured search service."""


class GitChange(Effect, frozen=True):
    """Changes git's state, or a remote."""

    description: str


class McpCall(Effect, frozen=True):
    """Calls an MCP server that is configured with this `permission`."""

    server: str
    permission: Literal["allow", "destructive", "deny"]


class UnsandboxedRepair(Effect, frozen=True):
    """Runs model-written code that the user has not seen, without a sandbox."""


class Unknown(Effect, frozen=True):
    """The tool declares no effects, so any effect is possible."""


READ_ONLY = (Read, Fetch, WebSearch)
