"""Attribute file changes to commands, not the user, by their arguments, I/O counters and git state."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from orchestrator.sessions.file_state import Change, FileState
from orchestrator.sessions.undo.activity import ActivityMonitor, Sample, subtract_counters
from orchestrator.sessions.undo.scanner import Metadata, iterate_ancestors, read_metadata
from orchestrator.sessions.undo.snapshot import Snapshot

MAX_BRIEF_ACTIVITY_NS = 2 * 10**9


class Call(Struct):
    """The samples before and after one finished call, and the size of its captured output."""

    start: Sample
    end: Sample
    output_bytes: int


class Evidence(Struct):
    monitor: ActivityMonitor
    targets: set[str] = set()
    """The paths that the commands' arguments name as written or removed."""
    calls: list[Call] = []
    has_git_command: bool = False
    foreign_states: dict[str, FileState] = {}
    """By name, the latest state that another program was seen to write."""


class Attributor:
    def __init__(
        self,
        root: Path,
        snapshot: Snapshot,
        earlier_files: Sequence[Metadata],
        evidence: Evidence,
        is_committed: Callable[[str], bool],
    ) -> None:
        """`earlier_files` is the snapshot's metadata for the inodes that the changed paths have now.

        `is_committed` tells whether a path is now exactly as in its repository's current commit.
        """
        self._root, self._snapshot, self._evidence, self._is_committed = root, snapshot, evidence, is_committed
        self._known_contents = {(each.inode, each.size, each.mtime_ns) for each in earlier_files}
        samples = evidence.monitor.samples
        active_ns = sum(b.end_ns - a.end_ns for a, b in pairwise(samples) if a.activity_key != b.activity_key)
        self._is_brief = bool(samples) and active_ns <= MAX_BRIEF_ACTIVITY_NS

    def find_attributed_names(self, changes: Sequence[Change], cache_files: Sequence[Metadata]) -> set[str]:
        write_times = {change.name: self._get_write_time(change) for change in changes}
        names = self._match_byte_counts(changes, write_times, cache_files)
        for change in changes:
            time_ns = write_times[change.name]
            if self._is_own_write(change, time_ns) if time_ns else self._is_own_metadata_change(change):
                names.add(change.name)
        return names | {parent for name in names for parent in iterate_ancestors(name)}

    def is_foreign(self, change: Change) -> bool:
        """Return whether the commands certainly did not make `change`."""
        if not (time_ns := self._get_write_time(change)):
            return self._was_idle_at_metadata_change(change)
        if interval := self._evidence.monitor.find_interval(time_ns):
            return interval[0].own.written_bytes == interval[1].own.written_bytes
        return bool(self._evidence.monitor.samples)

    def was_idle(self, time_ns: int) -> bool:
        """Return whether the commands certainly did nothing at `time_ns`."""
        interval = self._evidence.monitor.find_interval(time_ns)
        return interval is not None and interval[0].activity_key == interval[1].activity_key

    def _get_write_time(self, change: Change) -> int | None:
        """Return the time of the content write, or None for a deletion, rename or chmod."""
        metadata = read_metadata(self._root / change.name)
        if not (metadata and metadata.size and change.after) or change.after.kind in ("folder", "link"):
            return None
        if (metadata.inode, metadata.size, metadata.mtime_ns) in self._known_contents and (
            not change.before or change.before.inode != metadata.inode or change.before.mode != change.after.mode
        ):
            return None
        return (
            metadata.mtime_ns if self._snapshot.time_ns <= metadata.mtime_ns <= metadata.ctime_ns else metadata.ctime_ns
        )

    def _is_own_write(self, change: Change, time_ns: int) -> bool:
        targets = self._evidence.targets
        new_ancestors = (each for each in iterate_ancestors(change.name) if each not in self._snapshot.metadata)
        is_named = change.name in targets or any(each in targets for each in new_ancestors)
        if not (interval := self._evidence.monitor.find_interval(time_ns)):
            return is_named and not self._evidence.monitor.samples
        start, end = interval
        if start.activity_key == end.activity_key:
            return False
        own, other = subtract_counters(end.own, start.own), subtract_counters(end.other, start.other)
        if (own.dirtied_bytes > 0 and not other.dirtied_bytes) or (own.written_bytes > 0 and not other.written_bytes):
            return True
        if is_named:
            total_bytes = end.own.written_bytes - self._evidence.monitor.samples[0].own.written_bytes
            return not change.before or _get_growth(change) <= total_bytes
        return self._evidence.has_git_command and self._is_committed(change.name)

    def _is_own_metadata_change(self, change: Change) -> bool:
        """Attribute a deletion, rename or chmod. I/O counters do not show these, so brief activity is evidence."""
        is_named = any(each in self._evidence.targets for each in iterate_ancestors(change.name))
        if is_named and not change.after:
            return True
        if self._was_idle_at_metadata_change(change):
            return False
        before, after = change.before, change.after
        # Reverting the user's own chmod would widen access, so brief activity is not enough.
        is_restricted = before and after and before.inode == after.inode and before.mode & ~after.mode & 0o066
        return (
            is_named
            or (self._is_brief and not is_restricted)
            or (self._evidence.has_git_command and self._is_committed(change.name))
        )

    def _was_idle_at_metadata_change(self, change: Change) -> bool:
        # A deletion has no timestamp of its own, but it sets its directory's.
        paths = (self._root / each for each in (*iterate_ancestors(change.name), ""))
        metadata = next(filter(None, map(read_metadata, paths)), None)
        return metadata is not None and self.was_idle(metadata.ctime_ns)

    def _match_byte_counts(
        self, changes: Sequence[Change], write_times: dict[str, int | None], cache_files: Sequence[Metadata]
    ) -> set[str]:
        """Attribute the files that changed during a call if it wrote exactly as many bytes as they hold or gained."""
        names: set[str] = set()
        for call in self._evidence.calls:
            during = [
                each for each in changes if call.start.start_ns <= (write_times[each.name] or 0) <= call.end.end_ns
            ]
            written_bytes = call.end.own.written_bytes - call.start.own.written_bytes - call.output_bytes
            written_bytes -= sum(
                each.size for each in cache_files if call.start.start_ns <= each.mtime_ns <= call.end.end_ns
            )
            totals = sum(each.after.size for each in during if each.after), sum(map(_get_growth, during))
            if written_bytes > 0 and written_bytes in totals:
                names.update(each.name for each in during if written_bytes == totals[0] or _get_growth(each))
        return names


def _get_growth(change: Change) -> int:
    return (change.after.size if change.after else 0) - (change.before.size if change.before else 0)
