"""Decide whether a command may have changed the workspace, at less cost than a comparison."""

import os
from collections.abc import Iterable
from pathlib import Path

from orchestrator.sessions.undo.attribution import Call
from orchestrator.sessions.undo.directory_cache import DirectoryCache
from orchestrator.sessions.undo.scanner import Metadata, iterate_ancestors, read_metadata
from orchestrator.sessions.undo.snapshot import Snapshot
from orchestrator.workspace.threads import run_in_thread

MAX_INLINE_PATH_COUNT = 200


class WriteDetector:
    """It can miss a script's `chmod`, truncation, or write through mmap or a hard link. A comparison finds those."""

    def __init__(self, root: Path, cache: DirectoryCache) -> None:
        self._base, self._cache = os.path.join(root, ""), cache
        self._paths: dict[str, Metadata | None] = {}
        self._directories: set[str] = set()

    def set_baseline(self, snapshot: Snapshot, root_metadata: Metadata | None) -> None:
        self._paths = {"": root_metadata, **snapshot.metadata}
        self._directories = set(snapshot.directories)
        self._cache.take_reread_names()

    def accept_writes(self, names: Iterable[str]) -> None:
        """Expect the current state of `names` and their directories, since a file tool has recorded their changes."""
        for name in {""}.union(*map(iterate_ancestors, names)):
            self._paths[name] = metadata = read_metadata(self._base + name)
            if metadata and metadata.is_directory:
                self._directories.add(name)

    async def has_changes(self, call: Call | None, targets: Iterable[str]) -> bool:
        """If the I/O counters show that `call` wrote only its output, check directories for deletions and renames."""
        has_written = not call or call.end.own.written_bytes - call.start.own.written_bytes != call.output_bytes
        target_names = [name for name in targets if name in self._paths]

        def is_changed(name: str, current: Metadata | None) -> bool:
            # A second change within one clock tick leaves the timestamps as they were.
            is_recent = call and current and current.ctime_ns >= call.start.start_ns
            return current != self._paths.get(name) or bool(is_recent)

        def has_changed_path(names: Iterable[str]) -> bool:
            return any(is_changed(name, read_metadata(self._base + name)) for name in names)

        def compare_metadata() -> bool:
            if has_changed_path(target_names):
                return True
            current = self._cache.read_directories(frozenset(self._directories))
            directories = self._cache.take_reread_names() & current.keys()
            if any(is_changed(name, current[name]) for name in directories):
                return True
            names = list(self._paths) if has_written and directories else []
            return has_changed_path(
                name for name in names if name.rpartition("/")[0] in directories and name not in current
            )

        is_small = len(self._paths if has_written else self._directories) <= MAX_INLINE_PATH_COUNT
        return compare_metadata() if is_small else await run_in_thread(compare_metadata)
