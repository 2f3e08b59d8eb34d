"""Convert the undo data inside session logs, where release 0.1 kept it, to entries of the workspace's history."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from orchestrator.protocol.errors import UsageError
from orchestrator.sessions import entries as log
from orchestrator.sessions.file_state import Change
from orchestrator.sessions.session import Session
from orchestrator.sessions.store import SessionStore
from orchestrator.sessions.undo import entries
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.entries import Entry, Origin
from orchestrator.workspace.paths import Workspace


def migrate_session_logs(workspace: Workspace, blobs: BlobStore) -> Iterator[Entry]:
    """Yield history entries, ordered by log modification time because the old entries have no timestamps."""
    store = SessionStore(workspace, lambda _: None)
    for path in reversed(store.list_logs()):
        with suppress(OSError, UsageError):
            if _has_undo_data(path):
                yield from _convert_log(path.stem, store.load_entries(path), blobs)


def _has_undo_data(path: Path) -> bool:
    with path.open("rb") as file:
        return any(line.startswith((b'{"type":"changed"', b'{"type":"checkpoint"')) for line in file)


def _convert_log(session_id: str, log_entries: list[log.Entry], blobs: BlobStore) -> Iterator[Entry]:
    session = Session()
    open_checkpoints: dict[int, str] = {}

    def describe_turn(number: int) -> tuple[Origin, str]:
        titles = (turn.title for turn in reversed(session.timeline.turns) if turn.number == number)
        return Origin(session_id, number), next(titles, "")

    for entry in log_entries:
        match entry:
            case log.Checkpoint(number, saved):
                open_checkpoints[number] = saved
            case log.Changed(number, changes, by_commands):
                if by_commands:
                    open_checkpoints.pop(number, None)
                yield entries.ChangesRecorded("", *describe_turn(number), changes)
            case log.Undone(number, changes, rewind):
                later = [turn.number for turn in session.timeline.turns if turn.number >= number and not turn.is_undone]
                origins = tuple(Origin(session_id, each) for each in (later if rewind else [number]))
                yield entries.UndoStarted(origins, changes, Origin(session_id, number) if rewind else None)
                yield entries.UndoFinished()
            case log.Redone():
                yield entries.RedoFinished()
        session.apply_entry(entry)
    for number, saved in open_checkpoints.items():
        states = msgspec.json.decode(blobs.get_blob(saved) or b"[]", type=tuple[Change, ...])
        yield entries.CheckpointOpened(saved, *describe_turn(number), states)
