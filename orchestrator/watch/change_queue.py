"""Queue and merge external file changes until they are reported to the model."""

import os
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from orchestrator.protocol.effects import Effect
from orchestrator.protocol.messages import UserMessage
from orchestrator.protocol.text import replace_surrogates
from orchestrator.workspace.ignore import IgnoreRules
from orchestrator.workspace.paths import STATE_DIRECTORY_NAME, Workspace
from orchestrator.workspace.platform import CLOCK_TICK_SECONDS
from orchestrator.workspace.text import escape_filename

MAX_LISTED_CHANGES = 30
IGNORE_FILE = f"{STATE_DIRECTORY_NAME}/watch_ignore"
EDITOR_TEMP_PATTERNS = ("*.sw[a-p]", "*~", ".#*", "[#]*#", ".DS_Store", "4913")
MAX_EVENT_DELAY_SECONDS = 3.0


class _Change(Struct):
    """The time range of a change, from the file's timestamps, or from the event's arrival for a deletion."""

    file: Path
    earliest: float
    latest: float


class _Activity(Struct):
    paths: list[Path] | None
    """None for a command, which may modify any path."""
    start: float
    end: float = float("inf")

    def can_explain(self, change: _Change) -> bool:
        overlaps = self.start - CLOCK_TICK_SECONDS <= change.latest and change.earliest <= self.end
        return overlaps and (self.paths is None or any(map(change.file.is_relative_to, self.paths)))


class ChangeQueue:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._agent_activities: deque[_Activity] = deque(maxlen=200)
        self._suppressed_activities: deque[_Activity] = deque(maxlen=200)
        self._first_event: dict[str, str] = {}
        self._last_change: dict[str, _Change] = {}
        self._rules = self._read_rules()

    def clear_changes(self) -> None:
        self._first_event.clear()
        self._last_change.clear()

    @asynccontextmanager
    async def track_effects(self, effects: Sequence[Effect]) -> AsyncIterator[None]:
        activity = _Activity(self._workspace.get_changed_paths(effects), time.time())
        if activity.paths != []:
            self._agent_activities.append(activity)
        try:
            yield
        finally:
            activity.end = time.time()

    @contextmanager
    def suppress_events(self) -> Iterator[None]:
        """Keep changes made during the block from starting a turn. They are still reported."""
        self._suppressed_activities.append(activity := _Activity(None, time.time()))
        try:
            yield
        finally:
            activity.end = time.time()

    def suppress_events_since(self, start: float) -> None:
        self._suppressed_activities.append(_Activity(None, start, time.time()))

    @property
    def is_urgent(self) -> bool:
        return any(
            not any(activity.can_explain(self._last_change[path]) for activity in self._suppressed_activities)
            for path in self.get_pending_changes()
        )

    def add_event(self, path: str, event_type: str) -> None:
        if path == IGNORE_FILE or path.endswith(".gitignore"):
            self._rules = self._read_rules()
        if path != IGNORE_FILE and not self._rules.is_ignored(path.rstrip("/"), path.endswith("/")):
            change = self._timestamp_change(path)
            if not any(activity.can_explain(change) for activity in self._agent_activities):
                self._first_event.setdefault(path, event_type)
                self._last_change[path] = change

    def get_pending_changes(self) -> dict[str, str]:
        """Return the net change per path, omitting transient files and directories that still exist."""
        changes = {}
        for path, first in self._first_event.items():
            if not os.path.lexists(self._workspace.root / path):
                if first != "created":
                    changes[path] = "deleted"
            elif not path.endswith("/"):
                changes[path] = "written" if first == "created" else "modified"
        return changes

    def pop_report(self) -> UserMessage | None:
        changes = self.get_pending_changes()
        self.clear_changes()
        lines = [
            f"- {escape_filename(path)} ({event_type})"
            for path, event_type in sorted(changes.items())[:MAX_LISTED_CHANGES]
        ]
        overflow = [f"- and {len(changes) - MAX_LISTED_CHANGES:,} more"] if len(changes) > MAX_LISTED_CHANGES else []
        text = "\n".join(
            ["Files changed outside this conversation. Read one again before relying on it:", *lines, *overflow]
        )
        return UserMessage(replace_surrogates(text), note=True) if changes else None

    def _read_rules(self) -> IgnoreRules:
        patterns = []
        with suppress(OSError):
            patterns = (self._workspace.root / IGNORE_FILE).read_text("utf-8-sig", "replace").split("\n")
        return IgnoreRules(self._workspace.root, [*EDITOR_TEMP_PATTERNS, *patterns])

    def _timestamp_change(self, path: str) -> _Change:
        file, now = self._workspace.root / path, time.time()
        try:
            status = file.lstat()
        except OSError:
            return _Change(file, now - MAX_EVENT_DELAY_SECONDS, now)
        timestamp = max(status.st_ctime, min(status.st_mtime, now))
        return _Change(file, timestamp, timestamp)
