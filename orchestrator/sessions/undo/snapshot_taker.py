"""Save the state of a workspace before commands run, and find what differs from it afterwards."""

import os
import stat
import sys
import time
import unicodedata
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from orchestrator.sessions.file_state import FileState
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.directory_cache import DirectoryCache
from orchestrator.sessions.undo.index_filter import select_possibly_changed
from orchestrator.sessions.undo.repository import Repository
from orchestrator.sessions.undo.scanner import (
    Metadata,
    find_changed_metadata,
    is_generated,
    iterate_ancestors,
    read_metadata,
    sample_ignored_paths,
    scan_tree,
)
from orchestrator.sessions.undo.snapshot import Snapshot
from orchestrator.workspace.git import LOCATION_VARIABLES
from orchestrator.workspace.ignore import TOOL_DIRECTORIES, IgnoreRules
from orchestrator.workspace.limits import MAX_UNDO_FILE_BYTES, MAX_UNDO_FILE_COUNT
from orchestrator.workspace.paths import find_repository_root
from orchestrator.workspace.platform import CLOCK_TICK_SECONDS

MAX_SAVED_BYTES = 200 * 2**20
MAX_PLAIN_PATH_COUNT = 4 * MAX_UNDO_FILE_COUNT
MIN_GIT_CHECKED_PATH_COUNT = 3000
REFRESH_CAPACITY_SHARE = 0.05
LIMIT_MESSAGE = f"it would have to save over {MAX_UNDO_FILE_COUNT:,} files or {MAX_SAVED_BYTES // 2**20} MB"


class Differences(Struct):
    earlier_states: dict[str, FileState | None]
    """For each path that may have changed, its state in the snapshot."""
    unsaved: list[str]
    """The changed paths that have no earlier state."""
    ignored: set[str]


class Rescan(NamedTuple):
    metadata: dict[str, Metadata]
    changed: set[str]
    """The paths that were added or removed, or may have been modified."""
    ignored: list[str]


class SnapshotTaker:
    def __init__(self, root: Path, blobs: BlobStore, environment: Mapping[str, str]) -> None:
        self._root, self._blobs, self._environment = root, blobs, environment
        self.directory_cache = DirectoryCache(root)

    def take_snapshot(self) -> Snapshot:
        snapshot = Snapshot(_get_snapshot_time(), git_files={"": self._read_git_files("")})
        rules = IgnoreRules(self._root, TOOL_DIRECTORIES)
        dirty: set[str] = set()
        plain_path_counter = count()

        def add_repository(prefix: str) -> list[str]:
            """Return the directories that remain to be scanned."""
            repository = self.open_repository(prefix)
            snapshot.git_files[prefix] = self._read_git_files(prefix)
            with suppress(OSError), ThreadPoolExecutor(1) as pool:  # On failure, its files are saved like any others.
                pending_status = pool.submit(repository.read_status)
                index, filtered = repository.read_index(), repository.list_filtered_files()
                # `git status` takes as long as a scan, so the tracked paths are scanned meanwhile.
                metadata, prefixes = _scan_tracked_paths(self._root, [] if prefix else index.tracked)
                if "" not in (status := pending_status.result()).ignored:
                    dirty.update(prefix + name for name in (*status.dirty, *index.unchecked, *filtered))
                    snapshot.ignored.update(prefix + name for name in status.ignored)
                    snapshot.heads[prefix] = status.head
                    if not status.ignored.isdisjoint(metadata):  # An ignored directory has replaced a tracked file.
                        return [""]
                    snapshot.metadata |= metadata
                    return prefixes
            dirty.add(prefix)
            return [""]

        def is_ignored(name: str, is_directory: bool) -> bool:
            if "" in snapshot.heads or snapshot.get_repository_prefix(name) is not None:
                return name in snapshot.ignored
            if next(plain_path_counter) > MAX_PLAIN_PATH_COUNT:  # Do not walk a whole home directory.
                raise OSError(LIMIT_MESSAGE)
            return rules.is_ignored(name, is_directory)

        prefixes = add_repository("") if find_repository_root(self._root) else [""]
        remaining, ignored = scan_tree(self._root, is_ignored, add_repository, prefixes, snapshot.metadata)
        snapshot.metadata |= remaining
        snapshot.ignored = set(ignored)
        snapshot.unsaved = dict(sample_ignored_paths(self._root, ignored))
        opaque = tuple(prefix for prefix in dirty if prefix.endswith("/") and prefix not in snapshot.heads)
        names = [
            name
            for name, metadata in snapshot.metadata.items()
            if name in dirty
            or metadata.ctime_ns >= snapshot.time_ns
            or name.startswith(opaque)
            or ("" not in snapshot.heads and snapshot.get_repository_prefix(name) is None)
            or (not name.isascii() and unicodedata.normalize("NFC", name) in dirty)
        ]
        names = [name for name in names if not snapshot.metadata[name].is_directory]
        if exceeds_limits([snapshot.metadata[name] for name in names]):
            # Treated like ignored files: saved if a command names them, and reported if they change.
            snapshot.ignored.update(names)
            snapshot.unsaved |= {name: snapshot.metadata.pop(name) for name in names}
        else:
            self._save_files(snapshot, names)
        return snapshot

    def refresh_snapshot(self, previous: Snapshot, *, is_continuation: bool) -> Snapshot | None:
        """Return a current snapshot by rescanning `previous`, or None if that requires `take_snapshot`.

        `is_continuation`: `previous` is from this turn and no command has run git, so ignore rules need no check.
        """
        if not previous.heads or not self._has_same_git_state(previous):
            return None
        if not is_continuation and not self._is_reusable(previous):
            return None
        snapshot = Snapshot(_get_snapshot_time(), heads=previous.heads, git_files=previous.git_files)
        snapshot.metadata, changed, ignored = self.rescan_tree(previous, self._find_candidates(previous))
        files = {
            name: metadata
            for name in changed.union(previous.saved)
            if (metadata := snapshot.metadata.get(name)) and not metadata.is_directory
        }
        has_new_rules = any(os.path.basename(name) in (".gitignore", ".gitattributes") for name in changed)
        directories = (name for name in changed.difference(files) if f"{name}/" not in previous.heads)
        has_new_repository = any(self._has_repository(f"{name}/") for name in directories)
        # It is too large to save, but git can restore it if it is clean.
        has_large_file = any(files[name].size > MAX_UNDO_FILE_BYTES for name in files.keys() - previous.saved.keys())
        if has_new_rules or has_new_repository or has_large_file or exceeds_limits(list(files.values())):
            return None
        # `files` may include clean ones. Their copies could be too large to save, or evict those of modified files.
        max_bytes = min(MAX_UNDO_FILE_BYTES, self._blobs.capacity * REFRESH_CAPACITY_SHARE)
        if not is_continuation and sum(each.size for each in files.values()) > max_bytes:
            return None
        base = os.path.join(self._root, "")
        snapshot.ignored = {name for name in previous.ignored.union(ignored) if os.path.lexists(base + name)}
        if not is_continuation and self._filter_ignored(snapshot, snapshot.ignored.union(files)) != snapshot.ignored:
            return None
        snapshot.unsaved = dict(sample_ignored_paths(self._root, sorted(snapshot.ignored)))
        for name in files.keys() - changed:
            if state := previous.saved[name]:
                self._blobs.cache_state(base + name, files[name], state, previous.time_ns)
        self._save_files(snapshot, files)
        return snapshot

    def rescan_tree(self, snapshot: Snapshot, candidates: Mapping[str, Metadata]) -> Rescan:
        """Check `candidates`, a part of `snapshot.metadata`, and list again the directories that have changed."""
        rules = IgnoreRules(self._root, () if "" in snapshot.heads else TOOL_DIRECTORIES)
        base, prefixes, current = os.path.join(self._root, ""), [""], snapshot.metadata.copy()
        directories = self.directory_cache.read_directories(snapshot.directories)
        changed = find_changed_metadata(self._root, candidates, snapshot.time_ns, directories)
        for name, metadata in changed.items():
            if not metadata:
                del current[name]
                continue
            current[name] = metadata
            if metadata.is_directory:
                prefixes.append(name + "/")

        def is_ignored(name: str, is_directory: bool) -> bool:
            # What was ignored stays so, or a deleted .gitignore would make existing files look new.
            if name in snapshot.ignored or rules.is_ignored(name, is_directory):
                return True
            return is_directory and is_generated(name) and os.path.exists(f"{base}{name}/CACHEDIR.TAG")

        added, ignored = scan_tree(self._root, is_ignored, prefixes=prefixes, known=current)
        current |= added
        return Rescan(current, {*changed, *added}, ignored)

    def find_differences(self, snapshot: Snapshot) -> Differences:
        _, changed, ignored = self.rescan_tree(snapshot, snapshot.metadata)
        names = [name for name in changed if name in snapshot.metadata and name not in snapshot.saved]
        states = {name: snapshot.saved.get(name) for name in changed} | self._get_earlier_states(snapshot, names)
        unsaved = [name for name, metadata in snapshot.unsaved.items() if read_metadata(self._root / name) != metadata]
        unsaved += [name for name in ignored if name not in snapshot.ignored and not is_generated(name)]
        unsaved += [f"{prefix}.git" for prefix in snapshot.heads if not self._has_repository(prefix)]
        return Differences(states, unsaved, snapshot.ignored.union(ignored))

    def open_repository(self, prefix: str) -> Repository:
        return Repository(self._root / prefix, self._environment)

    def _read_git_files(self, prefix: str) -> list[Metadata | None]:
        """Return an empty list if the environment may select another index, as in a git hook."""
        if not LOCATION_VARIABLES.isdisjoint(self._environment):
            return []
        return list(map(read_metadata, IgnoreRules(self._root / prefix).list_outer_files()))

    def _has_same_git_state(self, snapshot: Snapshot) -> bool:
        return all(
            (files := self._read_git_files(prefix)) and files == snapshot.git_files.get(prefix)
            for prefix in {"", *snapshot.heads}
        ) and all(self.open_repository(prefix).read_head() == head for prefix, head in snapshot.heads.items())

    def _is_reusable(self, snapshot: Snapshot) -> bool:
        """Return whether git can still restore the files that `snapshot`, from an earlier turn, has not saved."""
        with suppress(OSError):
            # An unpacked archive has whole-second mtimes on any file system. On Windows, ctime is the creation time.
            status = self._root.stat()
            if not (status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns) % 10**9:
                return False  # With timestamps in whole seconds, `snapshot` can have missed a write.
            for prefix, head in snapshot.heads.items():
                repository = self.open_repository(prefix)
                filtered = {prefix + name for name in repository.list_filtered_files()} & snapshot.metadata.keys()
                if repository.resolve_head() != head or not filtered <= snapshot.saved.keys():
                    return False
            return True
        return False

    def _find_candidates(self, snapshot: Snapshot) -> dict[str, Metadata]:
        """Return the part of `snapshot.metadata` that a rescan must check."""
        if len(snapshot.metadata) >= MIN_GIT_CHECKED_PATH_COUNT and snapshot.heads.keys() == {""}:
            with suppress(OSError), ThreadPoolExecutor(1) as pool:
                pending_names = pool.submit(self.open_repository("").list_touched_files)
                directories = self.directory_cache.read_directories(snapshot.directories)
                touched_names = pending_names.result()
                if self._read_git_files("") == snapshot.git_files[""]:
                    return select_possibly_changed(self._root, snapshot, touched_names, directories)
        return snapshot.metadata

    def _filter_ignored(self, snapshot: Snapshot, names: Iterable[str]) -> set[str]:
        """Return those of `names` that match the current ignore rules."""
        ignored: set[str] = set()
        for prefix, group in snapshot.group_by_repository(names).items():
            if prefix is None:
                rules = IgnoreRules(self._root, TOOL_DIRECTORIES)
                ignored.update(name for name in group if rules.is_ignored(name, (self._root / name).is_dir()))
            else:
                ignored.update(prefix + name for name in self.open_repository(prefix).filter_ignored(group))
        return ignored

    def _save_files(self, snapshot: Snapshot, names: Iterable[str]) -> None:
        base = os.path.join(self._root, "")
        for name in names:
            snapshot.saved[name] = self._blobs.save_scanned_file(base + name, snapshot.metadata[name])

    def _has_repository(self, prefix: str) -> bool:
        return (self._root / prefix / ".git").exists() if prefix else find_repository_root(self._root) is not None

    def _get_earlier_states(self, snapshot: Snapshot, names: list[str]) -> dict[str, FileState | None]:
        """Return the snapshot state of each of `names`, which are directories or clean tracked files."""
        files = (name for name in names if not snapshot.metadata[name].is_directory)
        object_ids = {
            prefix + name: object_id
            for prefix, group in snapshot.group_by_repository(files).items()
            if prefix is not None
            for name, object_id in self.open_repository(prefix).find_object_ids(snapshot.heads[prefix], group).items()
        }
        return {name: _create_state(snapshot.metadata[name], object_ids.get(name)) for name in names}


def _get_snapshot_time() -> int:
    """Return a time before that of any later write, although files are stamped by a coarser clock."""
    return time.time_ns() - int(CLOCK_TICK_SECONDS * 1e9)


def _scan_tracked_paths(root: Path, tracked: list[str]) -> tuple[dict[str, Metadata], list[str]]:
    """Return the metadata of `tracked` and their directories, and the prefixes of those that hold anything else."""
    if not tracked:
        return {}, [""]
    directories = {name.rpartition("/")[0] for name in tracked}
    names = set(tracked).union(*map(iterate_ancestors, directories))
    repositories: list[str] = []
    metadata, untracked = scan_tree(root, lambda name, _: name not in names, repositories.append)
    return metadata, sorted({*repositories, *(name[: name.rfind("/") + 1] for name in untracked)}, reverse=True)


def _create_state(metadata: Metadata, object_id: str | None) -> FileState:
    common = metadata.size, (metadata.uid, metadata.gid), metadata.inode, metadata.ctime_ns
    if metadata.is_directory:
        return FileState("folder", "", stat.S_IMODE(metadata.mode), *common)
    if object_id:
        return FileState("git", object_id, metadata.mode, *common)
    return FileState("unsaved", f"{metadata.size}-{metadata.mtime_ns}", stat.S_IMODE(metadata.mode), *common)


def exceeds_limits(files: list[Metadata | None]) -> bool:
    saved_bytes = sum(each.size for each in files if each and each.size <= MAX_UNDO_FILE_BYTES)
    return len(files) > MAX_UNDO_FILE_COUNT or saved_bytes > MAX_SAVED_BYTES
