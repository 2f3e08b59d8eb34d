"""Find the workspace paths that the sandbox must hide or mount read-only. This runs before every command."""

import fnmatch
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from orchestrator.protocol.errors import ToolError
from orchestrator.sandbox.inotify import DirectoryWatcher
from orchestrator.sandbox.options import SandboxLimits
from orchestrator.workspace.platform import TIMESTAMP_RESOLUTION_SECONDS
from orchestrator.workspace.sensitive import is_auto_executed, is_possibly_sensitive, is_secret

MAX_DIRECTORY_COUNT = 100_000
_DEPENDENCY_DIRECTORIES = frozenset({"node_modules", "site-packages", "__pycache__"})
_is_possibly_sensitive = lru_cache(maxsize=4096)(is_possibly_sensitive)  # Names recur among directories.

Protection = Literal["hidden", "read-only"]


class _Listing(NamedTuple):
    ctime_ns: int | None
    """None if the change is too recent for the timestamp to be reliable."""
    directories: list[str]
    protected: list[tuple[Path, Protection]]


class ProtectedPathScanner:
    """Caches directory listings, and rescans only directories that have changed."""

    def __init__(self, root: Path, limits: SandboxLimits) -> None:
        self._root = root
        self._unreadable, self._unwritable = _compile_globs(limits.unreadable), _compile_globs(limits.unwritable)
        self._has_deny_rules = bool(limits.unreadable or limits.unwritable)
        self._listings: dict[str, _Listing] = {}
        self._watcher = DirectoryWatcher()

    def find_protected_paths(self) -> list[tuple[Path, Protection]]:
        found: list[tuple[Path, Protection]] = []
        directories, unchanged = [str(self._root)], self._watcher.get_unchanged()
        for directory in directories:
            listing = self._listings[directory] if directory in unchanged else self._refresh_listing(directory)
            directories += listing.directories
            found += listing.protected
            if len(directories) > MAX_DIRECTORY_COUNT:
                raise ToolError(f"the workspace has over {MAX_DIRECTORY_COUNT:,} directories to scan for secret files")
        return found

    def close(self) -> None:
        self._watcher.close()

    def _refresh_listing(self, directory: str) -> _Listing:
        self._watcher.add_watch(directory)
        try:
            ctime_ns = os.stat(directory).st_ctime_ns
        except OSError:
            ctime_ns = time.time_ns()
        if directory not in self._listings or self._listings[directory].ctime_ns != ctime_ns:
            self._listings[directory] = self._scan_directory(directory, ctime_ns)
        return self._listings[directory]

    def _scan_directory(self, directory: str, ctime_ns: int) -> _Listing:
        listing = _Listing(
            ctime_ns if time.time_ns() - ctime_ns > TIMESTAMP_RESOLUTION_SECONDS * 10**9 else None, [], []
        )
        try:
            entries = list(os.scandir(directory))
        except OSError:  # A command could make it readable again.
            return _Listing(None, [], [(Path(directory), "hidden")])
        checks_all = self._has_deny_rules or _is_possibly_sensitive(os.path.basename(directory))
        for entry in entries:
            with suppress(OSError):
                protection = self._get_protection(entry) if checks_all or _is_possibly_sensitive(entry.name) else None
                if protection:
                    listing.protected.append((Path(entry.path), protection))
                is_pruned = protection == "hidden" or entry.name == ".git" or entry.name in _DEPENDENCY_DIRECTORIES
                if not is_pruned and entry.is_dir(follow_symlinks=False):
                    listing.directories.append(entry.path)
        return listing

    def _get_protection(self, entry: os.DirEntry[str]) -> Protection | None:
        path = PurePath(entry.path)
        if self._unreadable.match(entry.path) or (is_secret(path) and entry.is_file()):
            return "hidden"
        if self._unwritable.match(entry.path) or is_auto_executed(path.relative_to(self._root)):
            return "read-only"
        return None


def _compile_globs(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE)
