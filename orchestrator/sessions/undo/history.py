"""One ordered history of file changes for a workspace, shared by all its sessions and team runs."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.protocol.errors import UnsupportedVersionError
from orchestrator.sessions.file_state import Change
from orchestrator.sessions.undo import entries
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.entries import Entry, Origin
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.platform import lock_file
from orchestrator.workspace.writes import write_atomically


class Checkpoint(Struct):
    """A checkpoint that is still open: its call is running, or its process was killed."""

    id: str
    offset: int
    has_snapshot: bool
    saved: list[Change] = []


class Step(Struct):
    """The file changes of one turn or team run."""

    origin: Origin
    title: str
    offset: int = 0
    """The position in the history of its latest change, by which steps are ordered."""
    changes: list[Change] = []
    omissions: list[str] = []
    remarks: list[str] = []
    checkpoints: dict[str, Checkpoint] = {}
    is_undone: bool = False
    report: str = ""
    """The outcome of its latest undo or redo."""


class Undo(Struct):
    """An undo or rewind that can be redone."""

    origins: tuple[Origin, ...]
    rewound_turn: Origin | None
    changes: list[Change] = []
    offset: int = 0
    has_unattributed: bool = False


class History:
    """An append-only file. Call `load_new_entries` to derive the attributes from what any process has appended."""

    def __init__(self, workspace: Workspace, blobs: BlobStore, directory: Path | None = None) -> None:
        self.directory = directory or workspace.state_directory / "undo"
        self.steps: dict[Origin, Step] = {}
        self.undo_stack: list[Undo] = []
        self.redone_rewinds: set[Origin] = set()
        self._workspace, self._blobs = workspace, blobs
        self._path = self.directory / "history.jsonl"
        self._read_offset = 0

    def get_size(self) -> int:
        self._create_file()
        return self._path.stat().st_size

    def append_entry(self, entry: Entry) -> None:
        self._create_file()
        # The leading newline terminates any line that a full disk truncated.
        line = b"\n" + msgspec.json.encode(entry) + b"\n"
        with self._path.open("ab", buffering=0) as file:
            if file.write(line) != len(line):
                raise OSError(f"{self._path}: the disk is full")

    def load_new_entries(self) -> None:
        self._create_file()
        for offset, entry in self._read_entries(self._read_offset):
            self._apply_entry(offset, entry)
            self._read_offset = offset

    def read_writes(self, start_offset: int) -> dict[str, list[Change]]:
        """Return, by name, the changes after `start_offset` whose author is known."""
        writes: dict[str, list[Change]] = {}
        for _, entry in self._read_entries(start_offset):
            if isinstance(entry, entries.ChangesRecorded | entries.UndoStarted | entries.RedoFinished):
                for change in entry.changes:
                    if change.is_attributed:
                        writes.setdefault(change.name, []).append(change)
        return writes

    def get_snapshot_path(self, checkpoint_id: str) -> Path:
        return self.directory / f"{checkpoint_id}.snapshot"

    def mark_unrecorded_change(self) -> None:
        """Record that a change could not be appended, using an empty file, which even a full disk allows."""
        with suppress(OSError):
            (self.directory / f"{self._path.stat().st_size}.unrecorded").touch()

    def find_unrecorded_markers(self, start_offset: int) -> list[Path]:
        return [path for path in self.directory.glob("*.unrecorded") if int(path.stem) >= start_offset]

    def _create_file(self) -> None:
        if self._path.exists():
            return
        from orchestrator.sessions.undo.migration import migrate_session_logs

        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock_file(self.directory / "create.lock"):
            if not self._path.exists():
                lines = [entries.Header(entries.VERSION), *migrate_session_logs(self._workspace, self._blobs)]
                write_atomically(self._path, msgspec.json.Encoder().encode_lines(lines), private=True)

    def _read_entries(self, offset: int) -> Iterator[tuple[int, Entry]]:
        """Yield each entry with its end offset. Damaged lines are skipped."""
        decoder = msgspec.json.Decoder(Entry)
        with self._path.open("rb") as file:
            file.seek(offset)
            for line in file:
                offset += len(line)
                if len(line) > 1 and line.endswith(b"\n"):
                    with suppress(msgspec.DecodeError, UnicodeDecodeError):
                        yield offset, decoder.decode(line)

    def _apply_entry(self, offset: int, entry: Entry) -> None:
        match entry:
            case entries.Header(version) if version > entries.VERSION:
                raise UnsupportedVersionError(self._path)
            case entries.CheckpointOpened():
                step = self.steps.setdefault(entry.origin, Step(entry.origin, entry.title, offset))
                checkpoint = step.checkpoints.setdefault(entry.id, Checkpoint(entry.id, offset, entry.has_snapshot))
                checkpoint.saved += entry.saved
            case entries.ChangesRecorded():
                self._add_changes(offset, entry)
            case entries.UndoStarted(origins, changes, rewound_turn):
                latest = self.undo_stack[-1] if self.undo_stack else None
                if not latest or (latest.origins, latest.rewound_turn) != (origins, rewound_turn):
                    self.undo_stack.append(Undo(origins, rewound_turn))
                self.undo_stack[-1].changes += changes
            case entries.UndoFinished() if self.undo_stack:
                undo = self.undo_stack[-1]
                undo.offset, undo.has_unattributed = offset, entry.has_unattributed
                self.redone_rewinds -= {undo.rewound_turn}
                for step in self.get_steps(undo):
                    step.is_undone, step.report = True, entry.report
            case entries.RedoFinished() if self.undo_stack:
                undo = self.undo_stack.pop()
                undo.has_unattributed = False
                self.redone_rewinds |= {undo.rewound_turn} if undo.rewound_turn else set()
                for step in self.get_steps(undo):
                    step.is_undone, step.report, step.offset = False, entry.report, offset
                if entry.has_conflicts:  # It holds the only reference to that content, so it stays available.
                    self.undo_stack.insert(0, undo)

    def _add_changes(self, offset: int, entry: entries.ChangesRecorded) -> None:
        step = self.steps.setdefault(entry.origin, Step(entry.origin, entry.title, offset))
        step.checkpoints.pop(entry.checkpoint_id, None)
        step.changes += entry.changes
        step.omissions += [each for each in entry.omissions if each not in step.omissions]
        step.remarks += entry.remarks
        if any(change.is_attributed for change in entry.changes) or (entry.changes and not entry.is_late):
            step.is_undone = False
        if (entry.changes or entry.omissions) and not entry.is_late:
            step.offset = offset

    def get_steps(self, undo: Undo) -> list[Step]:
        return [self.steps[origin] for origin in undo.origins if origin in self.steps]
