"""Record what commands and background jobs change, by comparing the workspace with a snapshot."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from orchestrator.process.child import Process
from orchestrator.process.manager import Processes
from orchestrator.protocol.effects import Effect, GitChange, Run
from orchestrator.sessions.file_state import FileState
from orchestrator.sessions.undo.activity import ActivityMonitor
from orchestrator.sessions.undo.affected_paths import save_affected_paths
from orchestrator.sessions.undo.attribution import Call, Evidence
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.change_log import Author, ChangeLog
from orchestrator.sessions.undo.comparison import Comparer
from orchestrator.sessions.undo.entries import CheckpointOpened
from orchestrator.sessions.undo.foreign_writes import save_foreign_writes
from orchestrator.sessions.undo.history import Checkpoint
from orchestrator.sessions.undo.scanner import read_metadata
from orchestrator.sessions.undo.snapshot import Snapshot
from orchestrator.sessions.undo.snapshot_store import SnapshotStore
from orchestrator.sessions.undo.write_detector import WriteDetector
from orchestrator.workspace.paths import Workspace, get_user_directory
from orchestrator.workspace.threads import run_in_thread

IDLE_SECONDS = 0.3
ORPHAN_POLL_SECONDS = 1.0


class _Writer(Struct, eq=False):
    """A running call, or a process that it left running."""

    author: Author
    targets: list[Path]
    runs_git: bool


class _Observation(Struct):
    """An open checkpoint of the whole workspace."""

    author: Author
    checkpoint: Checkpoint
    snapshot: Snapshot
    evidence: Evidence
    has_calls: bool = False
    """False while it observes only background jobs."""
    tool_writes: dict[Path, FileState | None] = {}
    latest_call: Call | None = None
    """None if the I/O counters cannot show that the latest call left the files' content unchanged."""


class WorkspaceObserver:
    """Calls in quick succession share one comparison. It ends after a short idle time, while the model generates."""

    def __init__(
        self,
        workspace: Workspace,
        log: ChangeLog,
        blobs: BlobStore,
        processes: Processes,
        find_targets: Callable[[Run], list[Path]],
    ) -> None:
        """`find_targets` returns the paths that a command's arguments name as written or removed."""
        self._workspace, self._log, self._history, self._blobs = workspace, log, log.history, blobs
        self._processes, self._find_targets = processes, find_targets
        self._comparer = Comparer(workspace, log.history, blobs, processes.environment)
        self._snapshots = SnapshotStore(log.history, self._comparer.snapshots)
        self._detector = WriteDetector(workspace.root, self._comparer.snapshots.directory_cache)
        self._observation: _Observation | None = None
        self._latest_observation: _Observation | None = None
        self._opening_author: Author | None = None
        self._failed_author: Author | None = None
        self._active_calls: list[_Writer] = []
        self._jobs: dict[asyncio.Task[None], _Writer] = {}
        self._lock = asyncio.Lock()
        self._timer: asyncio.TimerHandle | None = None
        self._flush_task: asyncio.Task[None] | None = None

    @property
    def current_author(self) -> Author | None:
        """Also set while the first call still waits for its checkpoint."""
        return self._observation.author if self._observation else self._opening_author

    async def flush(self, *, has_evidence: bool = True) -> None:
        """Record the open comparison. A new one begins if a call or job is still running."""
        self._flush_task = asyncio.create_task(self._replace_observation(has_evidence))
        await asyncio.shield(self._flush_task)  # Cancelling it would discard the evidence.

    async def flush_if_changed(self) -> None:
        """Like `flush`, but keep the comparison open if the latest command appears to have changed nothing."""
        current = self._observation
        if current and await self._detector.has_changes(current.latest_call, current.evidence.targets):
            await self.flush()

    async def close(self) -> None:
        for task in self._jobs:
            task.cancel()
        self._jobs.clear()
        await self.flush()
        self._comparer.snapshots.directory_cache.close()

    def is_untouched(self, path: Path, state: FileState | None) -> bool:
        """Return whether it is certain that the open comparison has no change to `path`."""
        if not (observation := self._observation):
            return True
        if path in observation.tool_writes:
            return observation.tool_writes[path] == state
        name = self._workspace.format_path(path)
        is_known = observation.snapshot.is_covered(name) and observation.snapshot.saved.get(name, state) == state
        return is_known and observation.snapshot.metadata.get(name) == read_metadata(path)

    def accept_tool_writes(self, roots: list[Path], affected_paths: Iterable[Path]) -> None:
        """Continue the open comparison from the states that a file tool has left under `roots`."""
        if observation := self._observation:
            with suppress(OSError):
                observation.tool_writes |= save_affected_paths(roots, self._blobs)
            self._detector.accept_writes(
                self._workspace.format_path(path) for path in affected_paths if self._workspace.contains_path(path)
            )

    @asynccontextmanager
    async def observe_call(self, author: Author, effects: Sequence[Effect]) -> AsyncIterator[None]:
        if self._timer:
            self._timer.cancel()
        runs = [effect for effect in effects if isinstance(effect, Run)]
        # Paths in the user directory, such as a team run's files, are not covered by undo.
        targets = [
            path for run in runs for path in self._find_targets(run) if not path.is_relative_to(get_user_directory())
        ]
        runs_git = any(isinstance(each, GitChange) for each in effects) or any(
            "git" in run.command.split() for run in runs
        )
        writer = _Writer(author, targets, runs_git)
        async with self._lock:
            if not self._observation or self._observation.author != author:
                previous, self._observation = self._observation, await self._open_observation(author)
                if previous:
                    await self._close_observation(previous, has_evidence=True)
            if observation := self._observation:
                observation.has_calls = True
                await self._save_targets(observation, writer)
            self._active_calls.append(writer)
        earlier_processes, earlier_output_bytes = self._processes.list_running(), self._processes.output_bytes
        start = observation.evidence.monitor.start_sampling() if observation else None
        saver = asyncio.create_task(self._save_foreign_writes(observation)) if observation and start else None
        try:
            yield
        finally:
            if saver:
                saver.cancel()
            self._active_calls.remove(writer)
            for process in self._processes.list_running():
                if process not in earlier_processes:
                    self._jobs[asyncio.create_task(self._follow_job(process))] = writer
            if current := self._observation:
                end = current.evidence.monitor.mark_boundary()
                current.latest_call = None
                if start and end and current is observation:
                    call = Call(start, end, self._processes.output_bytes - earlier_output_bytes)
                    current.evidence.calls.append(call)
                    current.latest_call = None if targets else call  # `: > file` and `chmod` write no bytes.
                if not (self._jobs or self._active_calls):
                    current.evidence.monitor.stop_sampling()
            self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._flush_if_idle)

    async def _save_foreign_writes(self, observation: _Observation) -> None:
        snapshots = self._comparer.snapshots
        await save_foreign_writes(
            self._workspace.root, snapshots, observation.snapshot, observation.evidence, self._blobs
        )

    async def _follow_job(self, process: Process) -> None:
        await process.wait()
        if self._observation:
            self._observation.evidence.monitor.mark_boundary()
        while process.is_alive:
            await asyncio.sleep(ORPHAN_POLL_SECONDS)
        self._jobs = {task: job for task, job in self._jobs.items() if task is not asyncio.current_task()}
        self._flush_if_idle()

    def _flush_if_idle(self) -> None:
        if not self._active_calls:
            self._flush_task = asyncio.create_task(self._replace_observation(has_evidence=True))

    async def _replace_observation(self, has_evidence: bool) -> None:
        async with self._lock:
            observation = self._observation
            writers = [*self._jobs.values(), *self._active_calls]
            # Opened first, so that no write of a running job falls between the two.
            self._observation = await self._open_observation(writers[-1].author) if writers else None
            if observation:
                await self._close_observation(observation, has_evidence)

    async def _open_observation(self, author: Author) -> _Observation | None:
        if author == self._failed_author:
            return None
        checkpoint_id, latest = os.urandom(6).hex(), self._latest_observation
        is_continuation = bool(latest and latest.author == author and not latest.evidence.has_git_command)

        def save_snapshot() -> tuple[Snapshot, int]:
            offset = self._history.get_size()
            snapshot = self._snapshots.save_snapshot(checkpoint_id, is_continuation=is_continuation)
            return snapshot, offset

        self._opening_author = author
        root_metadata = read_metadata(self._workspace.root)
        try:
            snapshot, offset = await run_in_thread(save_snapshot)
            self._history.append_entry(CheckpointOpened(checkpoint_id, author.origin, author.title, has_snapshot=True))
        except OSError as error:
            self._failed_author = author
            self._snapshots.delete_snapshot(checkpoint_id)
            self._log.append_omission(author, "What commands change here", error)
            return None
        finally:
            self._opening_author = None
        checkpoint = Checkpoint(checkpoint_id, offset, has_snapshot=True)
        self._detector.set_baseline(snapshot, root_metadata)
        observation = _Observation(author, checkpoint, snapshot, Evidence(ActivityMonitor()), bool(self._active_calls))
        if writers := [*self._jobs.values(), *self._active_calls]:
            for writer in writers:
                self._add_evidence(observation.evidence, writer)
            observation.evidence.monitor.start_sampling()
        self._latest_observation = observation
        return observation

    async def _close_observation(self, observation: _Observation, has_evidence: bool) -> None:
        author, checkpoint, evidence = observation.author, observation.checkpoint, observation.evidence
        evidence.monitor.close()
        compare = partial(
            self._comparer.compare_checkpoint, checkpoint, observation.snapshot, evidence if has_evidence else None
        )
        try:
            comparison = await run_in_thread(compare)
        except OSError as error:
            self._log.append_omission(author, "What the last commands changed", error)
        else:
            turn = self._log.recent_changes.get_turn(author.origin)
            turn.add_changes(comparison.command_changes, is_from_commands=True)
            if self._log.append_changes(author, checkpoint.id, comparison, is_late=not observation.has_calls):
                self._snapshots.release_snapshot(checkpoint.id)

    def _add_evidence(self, evidence: Evidence, writer: _Writer) -> None:
        evidence.targets.update(map(self._workspace.format_path, writer.targets))
        evidence.has_git_command |= writer.runs_git

    async def _save_targets(self, observation: _Observation, writer: _Writer) -> None:
        """Save the targets that the snapshot does not cover. Those outside the workspace are only checked."""
        self._add_evidence(observation.evidence, writer)
        snapshot, author, uncovered = observation.snapshot, observation.author, []
        for path in writer.targets:
            if not self._workspace.contains_path(path):
                snapshot.unsaved.setdefault(str(path), read_metadata(path))
            elif not snapshot.is_covered(self._workspace.format_path(path)):
                uncovered.append(path)
        if uncovered:
            with suppress(OSError):  # The comparison then reports them as omissions.
                states = await run_in_thread(lambda: save_affected_paths(uncovered, self._blobs))
                observation.checkpoint.saved += self._log.append_saved_states(author, observation.checkpoint.id, states)
