"""A content-addressed store of earlier file contents, outside the repository."""

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orchestrator.sessions.file_state import Change, FileState
from orchestrator.sessions.undo.scanner import Metadata, has_symlink_ancestor
from orchestrator.workspace.limits import MAX_UNDO_FILE_BYTES
from orchestrator.workspace.paths import compute_digest, get_user_directory
from orchestrator.workspace.platform import TIMESTAMP_RESOLUTION_SECONDS

MAX_MERGED_FILE_BYTES = 2 * 2**20
MAX_RESULT_COUNT = 1000
RESULT_CAPACITY_SHARE = 0.05


class ContentLostError(OSError):
    """An earlier state cannot be restored, and a retry would not help."""


class BlobStore:
    def __init__(self, capacity: float, directory: Path | None = None) -> None:
        self._directory = directory or get_user_directory() / "undo"
        self.capacity = capacity
        self._size: int | None = None
        self._state_cache: dict[str, tuple[tuple[int, ...], FileState]] = {}

    def save_scanned_file(self, path: str, metadata: Metadata) -> FileState | None:
        """Like `read_state` with `save`, but use a scan's `metadata` to recognize a file that is already stored."""
        cached_state = self._get_cached_state(path.replace("/", os.sep), _get_stat_key(metadata), save=True)
        return cached_state or self.read_state(Path(path), save=True)

    def cache_state(self, path: str, metadata: Metadata, state: FileState, read_time_ns: int) -> None:
        """Trust `state`, which another process may have read after `read_time_ns`, while `metadata` is current."""
        if read_time_ns - max(metadata.mtime_ns, metadata.ctime_ns) > TIMESTAMP_RESOLUTION_SECONDS * 10**9:
            self._state_cache[path.replace("/", os.sep)] = (_get_stat_key(metadata), state)

    def read_state(self, path: Path, *, save: bool) -> FileState | None:
        """Return the state of `path` without following a symlink. With `save`, also store its content."""
        return self.read_states([path], save=save)[path]

    def read_states(self, paths: Iterable[Path], *, save: bool) -> dict[Path, FileState | None]:
        """Like `read_state`, but check the ancestors of each directory only once."""
        is_linked_by_parent: dict[str, bool] = {}
        states = {}
        for path in paths:
            if (parent := os.path.dirname(path)) not in is_linked_by_parent:
                is_linked_by_parent[parent] = has_symlink_ancestor(path)
            states[path] = None if is_linked_by_parent[parent] else self._read_entry_state(path, save=save)
        return states

    def _read_entry_state(self, path: Path, *, save: bool) -> FileState | None:
        try:
            status = path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(status.st_mode):
            return FileState.from_status("folder", "", status)
        unsaved = FileState.from_status("unsaved", f"{status.st_size}-{status.st_mtime_ns}", status)
        is_link = stat.S_ISLNK(status.st_mode)
        if not is_link and (status.st_size > MAX_UNDO_FILE_BYTES or not stat.S_ISREG(status.st_mode)):
            return unsaved
        stat_key = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if state := self._get_cached_state(str(path), stat_key, save=save):
            return state
        try:
            data = os.fsencode(os.readlink(path)) if is_link else path.read_bytes()
        except PermissionError:
            return unsaved
        state = FileState.from_status("link" if is_link else "file", compute_digest(data), status)
        if save:
            self.put_blob(data)
        if time.time() - max(status.st_mtime, status.st_ctime) > TIMESTAMP_RESOLUTION_SECONDS:
            self._state_cache[str(path)] = (stat_key, state)
        return state

    def save_results(self, root: Path, changes: Iterable[Change]) -> None:
        """Store the text that `changes` produced, within limits. It separates their hunks from later edits."""
        results = ((each, each.after.size) for each in changes if each.after and each.after.kind == "file")
        available_bytes = self.capacity * RESULT_CAPACITY_SHARE
        for change, size in islice(results, MAX_RESULT_COUNT):
            if size <= min(MAX_MERGED_FILE_BYTES, available_bytes):
                available_bytes -= size
                with suppress(OSError):
                    if b"\0" not in (data := (root / change.name).read_bytes()):
                        self.put_blob(data)

    def put_blob(self, data: bytes) -> str:
        name = compute_digest(data)
        if not self._touch_blob(name):
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary_path = self._directory / f"{name}.{os.urandom(4).hex()}"
            try:
                temporary_path.write_bytes(data)
                temporary_path.replace(self._directory / name)
            finally:
                temporary_path.unlink(missing_ok=True)
            self._enforce_capacity(len(data))
        return name

    def get_blob(self, name: str) -> bytes | None:
        """Return the content, or None if the blob was evicted or is corrupt."""
        with suppress(OSError):
            if name.isalnum() and compute_digest(data := (self._directory / name).read_bytes()) == name:
                return data
        return None

    def read_content(self, state: FileState) -> bytes:
        if state.kind == "unsaved":
            raise ContentLostError(f"it was unreadable or over {MAX_UNDO_FILE_BYTES // 2**20} MB, so no copy was kept")
        if (data := self.get_blob(state.content)) is None:
            raise ContentLostError("its earlier content was not kept (see undo_store_mb)")
        return data

    def _get_cached_state(self, path: str, stat_key: tuple[int, ...], *, save: bool) -> FileState | None:
        cached_key, state = self._state_cache.get(path, ((), None))
        return state if state and stat_key == cached_key and (not save or self._touch_blob(state.content)) else None

    def _touch_blob(self, name: str) -> bool:
        """Mark the blob as recently used, and return whether it exists."""
        try:
            os.utime(f"{self._directory}/{name}")  # It runs for each saved file, and joining Paths costs more.
        except FileNotFoundError:
            return False
        return True

    def _enforce_capacity(self, added_bytes: int) -> None:
        if self._size is not None and self._size + added_bytes <= self.capacity:
            self._size += added_bytes
            return
        blobs = []
        for entry in os.scandir(self._directory):
            with suppress(FileNotFoundError):  # Another process evicted it concurrently.
                blobs.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        self._size = sum(size for _, size, _ in blobs)
        if self._size > self.capacity:
            for _, size, path in sorted(blobs)[:-1]:
                Path(path).unlink(missing_ok=True)
                self._size -= size
                if self._size <= self.capacity * 0.8:
                    break


def _get_stat_key(metadata: Metadata) -> tuple[int, ...]:
    return metadata.inode, metadata.size, metadata.mtime_ns, metadata.ctime_ns
