"""Requirements: the parts of a call's effects that are authorized individually."""

from enum import Enum
from typing import Literal

from msgspec import Struct

Action = Literal["read", "write", "remove", "run", "fetch", "unsandboxed", "repair", "other"]


class Kind(Enum):
    """The rows of the permission table."""

    UNRESTRICTED = "requires no approval, though a deny rule can block it"
    EDIT = "changes the workspace"
    READ_ONLY_COMMAND = "runs a read-only command"
    COMMAND = "runs a command"
    SANDBOXED = "runs a command in the sandbox"
    UNSANDBOXED = "runs a command outside the sandbox"
    UNSANDBOXED_REPAIR = "runs model-written code without a sandbox"
    IRREVERSIBLE = "makes a change that undo may not revert"
    GIT = "changes git's state or a remote"
    NETWORK = "reads from the network"
    OUTSIDE = "reaches outside the workspace"
    SECRET = "touches a secret file"
    AUTO_EXECUTED = "changes an auto-executed file"
    MCP_ALLOWED = "calls an MCP server"
    MCP_DESTRUCTIVE = "calls an MCP server that may make changes"
    MCP_DENIED = "calls an MCP server whose permission is deny"
    UNDECLARED = "does not declare its effects"
    OPAQUE = "has effects that are only known at run time"


class Requirement(Struct, frozen=True):
    kind: Kind
    action: Action
    names: tuple[str, ...] = ()
    """The strings that allow rules match: a resolved path, a host or a simple command. For OPAQUE, a known prefix."""
    aliases: tuple[str, ...] = ()
    """Alternative names, which only deny rules match."""
    rule: str = ""
    """The narrowest rule that allows this requirement."""
    detail: str = ""
    command: str = ""
    """The full command line that produced this requirement, if any."""
    unsafe_argument: str = ""
    """The argument that makes a read-only program unsafe. A wildcard rule must contain it literally."""

    @property
    def reason(self) -> str:
        return f"{self.kind.value} ({self.detail})" if self.detail else self.kind.value

    @property
    def is_change(self) -> bool:
        is_read_only = self.kind in (Kind.UNRESTRICTED, Kind.OPAQUE, Kind.READ_ONLY_COMMAND, Kind.UNSANDBOXED)
        return not is_read_only and self.action not in ("read", "fetch")
