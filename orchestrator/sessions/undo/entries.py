"""The entry types of the undo history. Changing their stored form requires a new VERSION and a migration."""

from orchestrator.protocol.messages import Record
from orchestrator.sessions.file_state import Change

VERSION = 1


class Header(Record, frozen=True, tag="history"):
    version: int


class Origin(Record, frozen=True):
    """A turn or a team run. All changes with one origin are undone together."""

    source: str
    """A session id, or the id of a team run."""
    turn: int = 0


class CheckpointOpened(Record, frozen=True, tag="checkpoint"):
    """Files are about to change. A further entry with the same `id` adds to `saved`."""

    id: str
    origin: Origin
    title: str
    saved: tuple[Change, ...] = ()
    """Only `before` is set."""
    has_snapshot: bool = False
    """Whether the state of the whole workspace is stored in a file named after `id`."""


class ChangesRecorded(Record, frozen=True, tag="changes"):
    checkpoint_id: str
    """The checkpoint that this entry closes."""
    origin: Origin
    title: str
    changes: tuple[Change, ...] = ()
    omissions: tuple[str, ...] = ()
    """A sentence for each kind of change that could not be recorded."""
    remarks: tuple[str, ...] = ()
    """A sentence for each effect that undo leaves by design, such as a commit."""
    is_late: bool = False
    """Recorded after the turn, so it does not make the turn the latest."""


class UndoStarted(Record, frozen=True, tag="undo"):
    """Written before any file is touched, so that an interrupted undo can be retried and redone."""

    origins: tuple[Origin, ...]
    changes: tuple[Change, ...]
    rewound_turn: Origin | None = None


class UndoFinished(Record, frozen=True, tag="undone"):
    report: str = ""
    has_unattributed: bool = False
    """Whether it left changes that `--all` would revert."""


class RedoFinished(Record, frozen=True, tag="redone"):
    changes: tuple[Change, ...] = ()
    report: str = ""
    has_conflicts: bool = False


Entry = Header | CheckpointOpened | ChangesRecorded | UndoStarted | UndoFinished | RedoFinished
