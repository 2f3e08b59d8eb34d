"""Cache the metadata of a workspace's directories until inotify reports a change.

Files are not cached: a write through mmap, or through a hard link elsewhere, causes no event.
"""

import os
import re
import sys
import threading
from collections.abc import Set
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.sessions.undo.scanner import Metadata, open_root, read_metadata

if TYPE_CHECKING:
    from orchestrator.sandbox.inotify import DirectoryWatcher

MIN_WATCHED_DIRECTORY_COUNT = 100
"""Fewer are not watched, since closing an inotify instance can block for longer than many checks of them take."""
LOCAL_FILE_SYSTEMS = frozenset({"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs", "overlay"})
"""On others, such as NFS or a virtual machine's shared directory, another machine's change causes no event."""


class DirectoryCache:
    """Names are relative to the root, whose own is "". A directory that is not watched is read every time."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._metadata: dict[str, Metadata | None] = {}
        self._reread_names: set[str] = set()
        self._watcher: DirectoryWatcher | None = None
        self._root_identity: object = None
        self._lock = threading.Lock()

    def read_directories(self, names: Set[str]) -> dict[str, Metadata | None]:
        """Return the current metadata of each of `names`, which must include their ancestors."""
        with self._lock:
            watcher = self._get_watcher() if self._watcher or len(names) >= MIN_WATCHED_DIRECTORY_COUNT else None
            unchanged = watcher.get_unchanged() if watcher else set()
            stale_names = sorted((names - unchanged) | (names - self._metadata.keys()))
            current = {name: self._metadata.get(name) for name in names}
            with open_root(self._root) as (base, descriptor):
                for name in stale_names:
                    # A directory gets no event when an ancestor moves, so each of those must be watched too.
                    if watcher and (not name or name.rpartition("/")[0] in unchanged):
                        watcher.add_watch(name)
                    current[name] = read_metadata(base + (name or "."), descriptor)
            self._metadata = current
            self._reread_names.update(stale_names)
            return self._metadata

    def take_reread_names(self) -> set[str]:
        """Return the directories that were read again since the last call. No other has had a write to its files."""
        with self._lock:
            names, self._reread_names = self._reread_names, set()
            return names

    def close(self) -> None:
        with self._lock:
            self._close_watcher()

    def _get_watcher(self) -> "DirectoryWatcher | None":
        if sys.platform == "linux":
            mounts, root_metadata = _list_mounts(self._root), read_metadata(self._root)
            if (identity := (mounts, root_metadata and root_metadata.inode)) != self._root_identity:
                self._close_watcher()
                self._root_identity = identity
                if mounts and all(file_system in LOCAL_FILE_SYSTEMS for _, file_system in mounts):
                    from orchestrator.sandbox.inotify import DirectoryWatcher  # It loads ctypes.

                    self._watcher = DirectoryWatcher(os.path.join(self._root, ""), includes_content=True)
        return self._watcher

    def _close_watcher(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = self._root_identity = None


def _list_mounts(root: Path) -> list[tuple[str, str]]:
    """Return the mount point and file system type of the mount that holds `root`, and of each mount under it."""
    try:
        rows = [line.split(" ") for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).split("\n")[:-1]]
    except OSError:
        return []
    base = re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", os.path.join(root, ""))
    mounts = [(row[1].rstrip("/") + "/", row[2]) for row in rows]
    outer = [mount for mount in mounts if base.startswith(mount[0])]
    # The deepest holds `root`, unless a later mount hides it.
    nearest = [max(outer, key=lambda mount: len(mount[0])), outer[-1]] if outer else []
    return nearest + [mount for mount in mounts if mount[0].startswith(base)]
