"""Compute the changes since a checkpoint, excluding those already recorded in the history."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import compress

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.protocol.text import replace_surrogates
from orchestrator.sessions.file_state import Change, FileState, is_equivalent
from orchestrator.sessions.undo.affected_paths import list_affected_paths
from orchestrator.sessions.undo.attribution import Attributor, Evidence
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.history import Checkpoint, History
from orchestrator.sessions.undo.outcome import describe_commit, format_names
from orchestrator.sessions.undo.scanner import iterate_ancestors, read_metadata, sample_cache_files
from orchestrator.sessions.undo.snapshot import Snapshot
from orchestrator.sessions.undo.snapshot_taker import SnapshotTaker
from orchestrator.workspace.git import hash_git_blob
from orchestrator.workspace.ignore import is_tool_cache
from orchestrator.workspace.paths import Workspace


class Comparison(Struct):
    changes: tuple[Change, ...]
    omissions: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    command_changes: tuple[Change, ...] = ()
    """The `changes` that commands made or may have made."""


class Comparer:
    def __init__(
        self, workspace: Workspace, history: History, blobs: BlobStore, environment: Mapping[str, str]
    ) -> None:
        self.snapshots = SnapshotTaker(workspace.root, blobs, environment)
        self._workspace, self._history, self._blobs = workspace, history, blobs

    def compare_checkpoint(
        self, checkpoint: Checkpoint, snapshot: Snapshot | None, evidence: Evidence | None
    ) -> Comparison:
        """Return the changes since `checkpoint`. Without `evidence`, as after a kill, none is attributed."""
        root = self._workspace.root
        targets = {change.name: change.before for change in reversed(checkpoint.saved)}
        roots = [root / name for name in targets if name.rpartition("/")[0] not in targets]
        targets |= {
            name: None for name in map(self._workspace.format_path, list_affected_paths(roots)) if name not in targets
        }
        if not snapshot:
            changes = list(self._list_changes(targets, checkpoint, {}))
            return Comparison(tuple(replace(change, is_attributed=False) for change in changes))
        differences = self.snapshots.find_differences(snapshot)
        saved_names = set(targets)
        for name, state in differences.earlier_states.items():
            if is_tool_cache(name) and not (state and state.kind == "git"):
                continue
            if not (state and (saved := targets.get(name)) and saved.ctime_ns == state.ctime_ns):
                targets[name] = state
        changes = list(self._list_changes(targets, checkpoint, evidence.foreign_states if evidence else {}))
        unsaved = self._filter_unsaved(differences.unsaved, saved_names, checkpoint)
        inodes = {change.after.inode for change in changes if change.after}
        earlier_files = [each for each in snapshot.metadata.values() if each.inode in inodes]
        attributed: set[str] = set()
        possible: set[str] = set()
        if evidence and (changes or unsaved):
            get_dirty = cache(lambda prefix: self.snapshots.open_repository(prefix).read_status().dirty)

            def is_committed(name: str) -> bool:
                prefix = snapshot.get_repository_prefix(name)
                with suppress(OSError):
                    return prefix is not None and name.removeprefix(prefix) not in get_dirty(prefix)
                return False

            attributor = Attributor(root, snapshot, earlier_files, evidence, is_committed)
            candidates = [change for change in changes if change.is_attributed]
            attributed = attributor.find_attributed_names(candidates, sample_cache_files(root, differences.ignored))
            possible = {each.name for each in candidates if each.name in attributed or not attributor.is_foreign(each)}
            unsaved = [
                n
                for n in unsaved
                if not ((metadata := read_metadata(root / n)) and attributor.was_idle(metadata.ctime_ns))
            ]
        known_files = {(each.inode, each.mtime_ns) for each in earlier_files}
        has_lost_files = any(not read_metadata(root / name) for name in unsaved)
        is_possible = [change.is_attributed and change.name in possible for change in changes]
        changes = [
            replace(
                self._mark_arrival(change, snapshot, known_files, has_lost_files),
                is_attributed=change.is_attributed and change.name in attributed,
            )
            for change in changes
        ]
        command_changes = tuple(compress(changes, is_possible))
        self._blobs.save_results(root, command_changes)
        return Comparison(
            tuple(changes), _describe_unsaved(unsaved), tuple(self._describe_commits(snapshot)), command_changes
        )

    def _list_changes(
        self, earlier_states: dict[str, FileState | None], checkpoint: Checkpoint, foreign_states: dict[str, FileState]
    ) -> Iterator[Change]:
        """Yield the changes. A path with a write recorded after `checkpoint` is compared with that write's result."""
        writes = self._history.read_writes(checkpoint.offset)
        for name in sorted(earlier_states.keys() | writes.keys()):
            before = earlier_states.get(name)
            if logged := writes.get(name):
                first = logged[0].before
                if before and first and first.kind != "folder" and before.ctime_ns < first.ctime_ns:
                    yield replace(Change.from_name(name, before, first), is_attributed=False)
                before = logged[-1].after
            foreign = foreign_states.get(name)
            if foreign and not is_equivalent(before, foreign) and foreign.ctime_ns > (before.ctime_ns if before else 0):
                yield replace(Change.from_name(name, before, foreign), is_attributed=False)
                before = foreign
            after = self._blobs.read_state(self._workspace.root / name, save=False)
            if not is_equivalent(before, after) and not self._is_only_touched(name, before, after):
                yield Change.from_name(name, before, after)

    def _is_only_touched(self, name: str, before: FileState | None, after: FileState | None) -> bool:
        if not (before and after and before.kind == "git" and after.kind == "file"):
            return False
        if (before.size, before.mode & 0o7777, before.owner) != (after.size, after.mode, after.owner):
            return False
        return hash_git_blob((self._workspace.root / name).read_bytes(), before.content) == before.content

    def _filter_unsaved(self, names: list[str], saved: set[str], checkpoint: Checkpoint) -> list[str]:
        """Return `names` without the saved or recorded paths and their ancestor directories."""
        known = {*saved, *self._history.read_writes(checkpoint.offset)} if names else set()
        known |= {parent for name in known for parent in iterate_ancestors(name)}
        return [name for name in names if name not in known]

    def _mark_arrival(
        self, change: Change, snapshot: Snapshot, known_files: set[tuple[int, int]], has_lost_files: bool
    ) -> Change:
        """Flag a new file that may have been moved from an unsaved location, since it could be the only copy."""
        if change.before or change.is_directory or not (metadata := read_metadata(self._workspace.root / change.name)):
            return change
        if (metadata.inode, metadata.mtime_ns) in known_files:  # It was renamed within the workspace.
            return change
        is_arrival = has_lost_files or metadata.mtime_ns < snapshot.time_ns
        return replace(change, before=FileState("arrived")) if is_arrival else change

    def _describe_commits(self, snapshot: Snapshot) -> Iterator[str]:
        for prefix, earlier in snapshot.heads.items():
            if (head := self.snapshots.open_repository(prefix).read_head()) and head != earlier:
                location = f" in {replace_surrogates(prefix.rstrip('/'))}" if prefix else ""
                previous = f" (HEAD was {earlier[:7]})" if earlier else ""
                yield describe_commit(head, location + previous)


def _describe_unsaved(names: list[str]) -> tuple[str, ...]:
    parents = {name.rpartition("/")[0] for name in names}
    if not (innermost := sorted(name for name in names if name not in parents)):
        return ()
    return (f"The changes to {format_names(innermost)} cannot be undone: no copy was kept.",)
