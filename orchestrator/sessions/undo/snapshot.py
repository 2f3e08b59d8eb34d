"""The state of a workspace before commands run, and its stored form."""

import json
import stat
from collections.abc import Iterable
from functools import cached_property

import msgspec
from msgspec import Struct

from orchestrator.sessions.file_state import FileState
from orchestrator.sessions.undo.scanner import Metadata, iterate_ancestors


class Snapshot(Struct, dict=True):
    """Paths are relative to the workspace."""

    time_ns: int
    metadata: dict[str, Metadata] = {}
    saved: dict[str, FileState | None] = {}
    """The paths whose content git cannot restore."""
    heads: dict[str, str] = {}
    """The commit of each repository, by path prefix."""
    ignored: set[str] = set()
    unsaved: dict[str, Metadata | None] = {}
    """Paths that are only checked for changes: ignored ones, and those outside the workspace."""
    git_files: dict[str, list[Metadata | None]] = {}
    """For each repository, the metadata of its index and of the ignore files that are not in `metadata`."""

    @cached_property
    def directories(self) -> frozenset[str]:
        """Includes the root, as "". Read it only once `metadata` is complete."""
        return frozenset(["", *(name for name, each in self.metadata.items() if stat.S_ISDIR(each.mode))])

    def get_repository_prefix(self, name: str) -> str | None:
        return max((prefix for prefix in self.heads if name.startswith(prefix)), key=len, default=None)

    def group_by_repository(self, names: Iterable[str]) -> dict[str | None, list[str]]:
        """Return `names` by repository prefix, and relative to it. The key is None outside any repository."""
        groups: dict[str | None, list[str]] = {}
        for name in names:
            prefix = self.get_repository_prefix(name)
            groups.setdefault(prefix, []).append(name.removeprefix(prefix or ""))
        return groups

    def to_json(self) -> bytes:
        try:
            return msgspec.json.encode(self)
        except UnicodeEncodeError:  # The standard library is ten times slower, but keeps names that are not Unicode.
            return json.dumps(msgspec.to_builtins(self)).encode()

    @classmethod
    def from_json(cls, data: bytes) -> "Snapshot":
        try:
            return msgspec.json.decode(data, type=cls)
        except msgspec.DecodeError:
            return msgspec.convert(json.loads(data), cls)

    def is_covered(self, name: str) -> bool:
        """Return whether a change to `name`, which need not exist, could be undone from this snapshot."""
        if name != "." and (".git" in name.split("/") or any(each.startswith(f"{name}/") for each in self.heads)):
            return False
        return not any(each in self.ignored for each in iterate_ancestors(name))
