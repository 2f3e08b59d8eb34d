"""The runtime's undo interface. It synchronizes a workspace's history with the session logs."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from orchestrator.process.manager import Processes
from orchestrator.protocol.effects import Effect, Run
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.messages import UserMessage
from orchestrator.sessions.entries import Redone, Undone
from orchestrator.sessions.file_state import Change
from orchestrator.sessions.session import Session
from orchestrator.sessions.store import SessionStore
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.change_log import Author
from orchestrator.sessions.undo.entries import Origin
from orchestrator.sessions.undo.history import History
from orchestrator.sessions.undo.outcome import Outcome
from orchestrator.sessions.undo.recent_changes import TurnChanges
from orchestrator.sessions.undo.recorder import Recorder
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.writes import remove_temp_files

if TYPE_CHECKING:
    from orchestrator.sessions.undo.restorer import Confirm, Restorer
    from orchestrator.sessions.undo.session_changes import ChangedFile


class UndoService:
    def __init__(
        self,
        workspace: Workspace,
        store: SessionStore,
        processes: Processes,
        capacity_bytes: float,
        find_targets: Callable[[Run], list[Path]],
        warn: Callable[[str], None],
    ) -> None:
        self._workspace, self._store, self._processes = workspace, store, processes
        self._temp_directory = TemporaryDirectory(prefix="orchestrator-") if store.is_ephemeral else None
        directory = Path(self._temp_directory.name) if self._temp_directory else None
        self._blobs = BlobStore(capacity_bytes, directory and directory / "blobs")
        self._history = History(workspace, self._blobs, directory)
        self._turn_recorder = Recorder(workspace, self._history, self._blobs, processes, find_targets, warn)
        self._team_recorder = Recorder(workspace, self._history, self._blobs, processes, find_targets, warn)

    @asynccontextmanager
    async def record_turn_call(self, session: Session, effects: Sequence[Effect]) -> AsyncIterator[None]:
        title = session.timeline.turns[-1].title if session.timeline.turns else ""
        async with self._turn_recorder.record_call(Author(_get_current_origin(session), title), effects):
            yield
        if self._workspace.get_changed_paths(effects) is None:
            await self._turn_recorder.observer.flush_if_changed()

    def record_team_call(self, run_id: str, effects: Sequence[Effect]) -> AbstractAsyncContextManager[None]:
        """Record a team run's call. Overlapping or consecutive runs, as in a batch, form one step."""
        author = self._team_recorder.observer.current_author or Author(Origin(run_id), f"team run {run_id}")
        return self._team_recorder.record_call(author, effects)

    async def undo_latest_step(
        self, session: Session, *, include_unattributed: bool = False, confirm: "Confirm | None" = None
    ) -> Outcome:
        await self.flush()
        outcome = await self._restorer.undo_latest_step(
            session.id, include_unattributed=include_unattributed, confirm=confirm
        )
        self._update_sessions(session, self._list_latest_sources())
        return outcome

    async def redo_latest_undo(self, session: Session) -> Outcome:
        await self.flush()
        sources = self._list_latest_sources()
        outcome = await self._restorer.redo_latest_undo()
        self._update_sessions(session, sources)
        return outcome

    async def rewind_to_turn(self, session: Session, turn_number: int, confirm: "Confirm | None" = None) -> Outcome:
        """Restore files and messages to the start of turn `turn_number`. On failure, the messages are unchanged."""
        await self.flush()
        outcome = await self._restorer.rewind_to_turn(Origin(session.id, turn_number), confirm)
        if not outcome.failures:
            session.add_entry(Undone(turn_number, rewind=True))
        return outcome

    async def list_changed_files(self, session: Session, turn_number: int | None = None) -> "list[ChangedFile]":
        """Return the files with attributed changes in the session's turns that are not undone, or in `turn_number`."""
        await self.flush()
        self._history.load_new_entries()
        steps = (step for origin, step in self._history.steps.items() if origin.source == session.id)
        steps = (step for step in steps if not step.is_undone and turn_number in (None, step.origin.turn))
        return self.group_changes([change for step in steps for change in step.changes if change.is_attributed])

    def group_changes(self, changes: Sequence[Change]) -> "list[ChangedFile]":
        from orchestrator.sessions.undo.session_changes import group_changes

        return group_changes(changes, self._workspace.root, self._blobs, self._processes.environment)

    def get_turn_changes(self, session: Session) -> TurnChanges:
        """Return what this process has recorded so far in the session's current turn."""
        return self._turn_recorder.recent_changes.get_turn(_get_current_origin(session))

    def count_changed_files(self, session: Session, turn_number: int) -> int:
        self._history.load_new_entries()
        step = self._history.steps.get(Origin(session.id, turn_number))
        changes = step.changes if step and not step.is_undone else ()
        return len({each.path for each in changes if each.is_attributed and not each.is_directory})

    def update_session(self, session: Session) -> None:
        """Append a log entry and a note for each undo or redo that `session` has not recorded yet."""
        self._history.load_new_entries()
        rewound_turn = session.timeline.rewound_turn
        if rewound_turn is not None and Origin(session.id, rewound_turn) in self._history.redone_rewinds:
            session.add_entry(Redone(rewound_turn))
        for turn in session.timeline.turns:
            step = self._history.steps.get(Origin(session.id, turn.number))
            if step and step.is_undone != turn.is_undone and (step.changes or step.omissions):
                session.add_entry(Undone(turn.number) if step.is_undone else Redone(turn.number))
                verb = "undid" if step.is_undone else "restored"
                text = f"The user {verb} the file changes made for {turn.title!r}. {step.report}"
                session.add_entry(UserMessage(text, note=True))
            for checkpoint in (
                step.checkpoints.values() if step and turn.number < session.timeline.latest_number else ()
            ):
                remove_temp_files(self._workspace.root / change.name for change in checkpoint.saved)

    @asynccontextmanager
    async def exclude_user_changes(self) -> AsyncIterator[None]:
        """Mark the changes made in this context as unattributed, so a user's command is not mistaken for a job."""
        await self.flush()
        try:
            yield
        finally:
            await self._turn_recorder.observer.flush(has_evidence=False)
            await self._team_recorder.observer.flush(has_evidence=False)

    async def flush(self) -> None:
        """Record all changes so far, including those of an interrupted command's cleanup traps."""
        await self._processes.wait_for_stopping()
        await self._turn_recorder.observer.flush()
        await self._team_recorder.observer.flush()

    async def close(self) -> None:
        await self._turn_recorder.observer.close()
        await self._team_recorder.observer.close()
        if self._temp_directory:
            self._temp_directory.cleanup()

    @cached_property
    def _restorer(self) -> "Restorer":
        from orchestrator.sessions.undo.restorer import Restorer

        return Restorer(self._workspace, self._history, self._blobs, self._processes.environment)

    def _list_latest_sources(self) -> set[str]:
        with suppress(OSError):
            self._history.load_new_entries()
        origins = [each for undo in self._history.undo_stack[-1:] for each in (*undo.origins, undo.rewound_turn)]
        return {origin.source for origin in origins if origin}

    def _update_sessions(self, current: Session, session_ids: set[str]) -> None:
        """Update the affected sessions. One that is open in another process updates itself at its next turn."""
        self.update_session(current)
        for path in self._store.list_logs():
            if path.stem in session_ids - {current.id}:
                status = path.stat()
                with suppress(UsageError), closing(self._store.resume_session(path)) as session:
                    self.update_session(session)
                    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # Keep the order of --continue.


def _get_current_origin(session: Session) -> Origin:
    return Origin(session.id, session.timeline.latest_number)
