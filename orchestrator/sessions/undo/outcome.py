"""The report of an undo, redo or rewind."""

from collections.abc import Sequence

from msgspec import Struct

from orchestrator.protocol.text import join_names, replace_surrogates
from orchestrator.sessions.file_state import Change

MAX_LISTED_NAMES = 20


class Outcome(Struct):
    changes: list[Change] = []
    conflicts: dict[str, str] = {}
    """The reason that each conflicting file was not reverted, by name."""
    lost: dict[str, str] = {}
    """The reason that each file's earlier content is unavailable, by name."""
    failures: dict[str, str] = {}
    """The retryable error of each file, by name."""
    unattributed: list[str] = []
    omissions: list[str] = []
    remarks: list[str] = []
    merged: list[str] = []
    """The files in which other edits were kept."""

    @property
    def is_failure(self) -> bool:
        """Whether a file could not be restored, or nothing was restored although something had changed."""
        has_remainder = self.conflicts or self.unattributed or self.omissions
        return bool(self.failures or self.lost or (has_remainder and not self.changes))

    @property
    def is_complete(self) -> bool:
        return not (self.failures or self.lost or self.conflicts or self.unattributed or self.omissions)

    def __str__(self) -> str:
        changes = [change for change in self.changes if not change.is_directory] or self.changes
        groups = {"Restored": [c.name for c in changes if c.after], "Removed": [c.name for c in changes if not c.after]}
        lines = [" ".join(f"{verb} {format_names(names)}." for verb, names in groups.items() if names)]
        lines = [lines[0] or "No file was changed."]
        if merged := sorted({change.name for change in changes}.intersection(self.merged)):
            lines.append(f"Kept the other edits in {format_names(merged)}.")
        lines += [f"Left {names} alone: {reason}." for reason, names in _group_names(self.conflicts)]
        lines += [f"Cannot restore {names}: {reason}." for reason, names in _group_names(self.lost | self.failures)]
        if self.unattributed:
            lines.append(f"Left {format_names(self.unattributed)} alone: nothing shows that the agent made the change.")
        if self.failures:
            lines.append("Fix the cause and repeat the command to restore the rest.")
        return replace_surrogates("\n".join([*lines, *self.omissions, *self.remarks]))


def describe_commit(commit_id: str, details: str = "") -> str:
    return f"Commit {commit_id[:7]} remains{details}: undo restores files, not git history."


def format_names(names: Sequence[str]) -> str:
    return replace_surrogates(join_names(names, MAX_LISTED_NAMES))


def _group_names(reasons: dict[str, str]) -> list[tuple[str, str]]:
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason, []).append(name)
    return [(reason, format_names(names)) for reason, names in groups.items()]
