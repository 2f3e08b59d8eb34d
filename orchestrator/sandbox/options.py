"""The configurable limits of the sandbox."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

PRIVATE_TEMP = Path("/tmp")


class SandboxLimits(Struct, frozen=True, kw_only=True):
    network: bool = False
    writable: tuple[Path, ...] = ()
    added_directories: tuple[Path, ...] = ()
    """Writable, with their secret and auto-executed files protected as in the workspace."""
    unreadable: tuple[str, ...] = ()
    """Absolute fnmatch patterns, from deny rules."""
    unwritable: tuple[str, ...] = ()

    def without_writable(self) -> "SandboxLimits":
        """Return the key of a cached workspace scan. `writable` does not affect it, and differs for each test run."""
        return replace(self, writable=())


DEFAULT_LIMITS = SandboxLimits()
