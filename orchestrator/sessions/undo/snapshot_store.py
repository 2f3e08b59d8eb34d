"""Store the snapshot of each open checkpoint, and retain the latest so that the next one needs only a rescan."""

from contextlib import suppress

import msgspec

from orchestrator.sessions.undo.history import History
from orchestrator.sessions.undo.snapshot import Snapshot
from orchestrator.sessions.undo.snapshot_taker import SnapshotTaker


class SnapshotStore:
    def __init__(self, history: History, taker: SnapshotTaker) -> None:
        self._history, self._taker = history, taker
        self._retained_path = history.directory / "latest-snapshot.json"
        self._latest: Snapshot | None = None

    def save_snapshot(self, checkpoint_id: str, *, is_continuation: bool) -> Snapshot:
        """Store and return the workspace's current state. Raises OSError."""
        latest = self._load_latest()
        snapshot = latest and self._taker.refresh_snapshot(latest, is_continuation=is_continuation)
        snapshot = snapshot or self._taker.take_snapshot()
        self._history.get_snapshot_path(checkpoint_id).write_bytes(snapshot.to_json())
        self._latest = snapshot
        return snapshot

    def release_snapshot(self, checkpoint_id: str) -> None:
        """Replace the retained snapshot with that of a closed checkpoint."""
        with suppress(OSError):
            self._retained_path.unlink(missing_ok=True)  # Renaming over a file makes ext4 flush the new one.
        with suppress(OSError):
            self._history.get_snapshot_path(checkpoint_id).replace(self._retained_path)

    def delete_snapshot(self, checkpoint_id: str) -> None:
        with suppress(OSError):
            self._history.get_snapshot_path(checkpoint_id).unlink()

    def _load_latest(self) -> Snapshot | None:
        """Return the latest snapshot of this process, or else the one that an earlier process retained."""
        if not self._latest:
            with suppress(OSError, ValueError, msgspec.MsgspecError):
                self._latest = Snapshot.from_json(self._retained_path.read_bytes())
        return self._latest
