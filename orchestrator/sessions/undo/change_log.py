"""Append a recorder's entries to the history, and warn about changes that cannot be undone."""

from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from orchestrator.protocol.errors import describe_error
from orchestrator.protocol.text import replace_surrogates
from orchestrator.sessions.file_state import Change, FileState
from orchestrator.sessions.undo.comparison import Comparison
from orchestrator.sessions.undo.entries import ChangesRecorded, CheckpointOpened, Origin
from orchestrator.sessions.undo.history import History
from orchestrator.sessions.undo.recent_changes import RecentChanges
from orchestrator.workspace.limits import MAX_UNDO_FILE_BYTES
from orchestrator.workspace.paths import Workspace


class Author(Struct, frozen=True):
    origin: Origin
    title: str


class ChangeLog:
    def __init__(self, workspace: Workspace, history: History, warn: Callable[[str], None]) -> None:
        self.history, self.recent_changes = history, RecentChanges()
        self._workspace, self._warn = workspace, warn
        self._warnings: set[str] = set()

    def append_saved_states(
        self, author: Author, checkpoint_id: str, states: Mapping[Path, FileState | None]
    ) -> tuple[Change, ...]:
        """Open or extend a checkpoint, and return what was added to it. Raises OSError."""
        saved = tuple(
            Change.from_name(self._workspace.format_path(path), state, None) for path, state in states.items()
        )
        self.history.append_entry(CheckpointOpened(checkpoint_id, author.origin, author.title, saved))
        return saved

    def append_changes(self, author: Author, checkpoint_id: str, result: Comparison, *, is_late: bool = False) -> bool:
        """Close a checkpoint. Return False if the history cannot be written."""
        for change in result.changes:
            if change.is_attributed and change.before and change.before.kind == "unsaved":
                limit = MAX_UNDO_FILE_BYTES // 2**20
                self._warn_once(f"The change to {change.name} cannot be undone: it is unreadable or over {limit} MB.")
        entry = ChangesRecorded(
            checkpoint_id, author.origin, author.title, result.changes, result.omissions, result.remarks, is_late
        )
        try:
            self.history.append_entry(entry)
        except OSError as error:
            self._warn_once(f"Cannot write the undo history: {describe_error(error)}.")
            return False
        return True

    def append_omission(self, author: Author, subject: str, error: OSError) -> None:
        self._warn_once(message := replace_surrogates(f"{subject} cannot be undone: {describe_error(error)}."))
        if not self.append_changes(author, "", Comparison((), (message,))):
            self.history.mark_unrecorded_change()

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self._warn(text)
