"""The stored description of a path, and of a change to it."""

import os
import stat
from typing import Literal
from urllib.parse import quote, unquote

from orchestrator.protocol.messages import Record

Kind = Literal["file", "link", "folder", "git", "unsaved", "arrived"]
"""
- "git": a clean tracked file, whose content the repository holds.
- "unsaved": too large, unreadable or special. Only its size and modification time are known.
- "arrived": no file, but the one that followed may have been moved from a location that undo does not cover.
"""


class FileState(Record, frozen=True, array_like=True):
    kind: Kind
    content: str = ""
    """A digest in the blob store, or for "git" an object id."""
    mode: int = 0
    """Permission bits, and for "git" the file type too."""
    size: int = 0
    owner: tuple[int, int] | None = None
    """User and group id. None in migrated states, whose `mode` is incomplete for "git" and absent for "folder"."""
    inode: int = 0
    ctime_ns: int = 0

    @classmethod
    def from_status(cls, kind: Kind, content: str, status: os.stat_result) -> "FileState":
        owner = status.st_uid, status.st_gid
        return cls(
            kind, content, stat.S_IMODE(status.st_mode), status.st_size, owner, status.st_ino, status.st_ctime_ns
        )


class Change(Record, frozen=True, array_like=True):
    path: str
    """Relative to the workspace if it is inside, and percent-encoded, since a name need not be valid text."""
    before: FileState | None
    after: FileState | None
    is_attributed: bool = True
    """Whether there is evidence that the agent made it."""

    @classmethod
    def from_name(cls, name: str, before: FileState | None, after: FileState | None) -> "Change":
        return cls(encode_name(name), before, after)

    @property
    def name(self) -> str:
        return unquote(self.path, errors="surrogateescape")

    @property
    def is_directory(self) -> bool:
        return all(state is None or state.kind == "folder" for state in (self.before, self.after))


def encode_name(name: str) -> str:
    return quote(name, errors="surrogateescape")


def has_same_content(first: FileState | None, second: FileState | None) -> bool:
    if first is None or second is None:
        return first is second
    return (first.kind, first.content) == (second.kind, second.content)


def is_equivalent(first: FileState | None, second: FileState | None) -> bool:
    """Compare content, mode and owner."""
    if first is None or second is None:
        return first is second
    return has_same_content(first, second) and (first.mode, first.owner) == (second.mode, second.owner)
