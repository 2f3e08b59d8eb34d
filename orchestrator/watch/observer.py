"""Report file system events for paths that are not ignored. Callbacks run on other threads."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver
from watchdog.observers.polling import PollingObserverVFS

from orchestrator.workspace.ignore import TOOL_DIRECTORIES, IgnoreRules

POLL_INTERVAL_SECONDS = 2

# Read events are excluded: they are the majority, and the indexer's own reads would trigger it endlessly.
_EVENT_TYPES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileDeletedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent, events.EventsLostEvent),
]

OnChange = Callable[[str, str], None]
"""Called with a path, which ends in a slash for a directory, and "created", "modified" or "deleted"."""


class WorkspaceObserver(events.FileSystemEventHandler):
    def __init__(self, root: Path, on_change: OnChange, on_failure: Callable[[str], None]) -> None:
        self._root, self._on_change = root, on_change
        self._failure_handler = _FailureLogHandler(on_failure)
        self._rules = IgnoreRules(root, TOOL_DIRECTORIES)
        self._observer: BaseObserver | None = None

    def start(self, *, polling: bool = False) -> None:
        """Start watching, blocking during the directory scan. Raises OSError if the system's watch limit is reached."""
        self.stop()
        logging.getLogger("watchdog").addHandler(self._failure_handler)
        observer = (
            PollingObserverVFS(os.lstat, self._list_directory, polling_interval=POLL_INTERVAL_SECONDS)
            if polling
            else Observer()
        )
        observer.schedule(self, self._root, recursive=True, event_filter=_EVENT_TYPES)
        observer.start()
        self._observer = observer

    def stop(self) -> None:
        logging.getLogger("watchdog").removeHandler(self._failure_handler)
        if observer := self._observer:
            self._observer = None
            observer.stop()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._failure_handler.on_failure("events were lost")
        elif event.event_type == "moved":
            self._report_change(event.src_path, "deleted", event.is_directory)
            self._report_change(event.dest_path, "created", event.is_directory)
        else:
            self._report_change(event.src_path, event.event_type, event.is_directory)

    def _report_change(self, absolute: str | bytes, event_type: str, is_directory: bool) -> None:
        path = self._to_relative_path(os.fsdecode(absolute))
        if path.endswith(".gitignore"):
            self._rules = IgnoreRules(self._root, TOOL_DIRECTORIES)
        if not self._rules.is_ignored(path, is_directory):
            self._on_change(f"{path}/" if is_directory else path, event_type)

    def _list_directory(self, directory: str | None) -> Iterator[os.DirEntry[str]]:
        with suppress(OSError):
            yield from (entry for _, entry in self._rules.list_entries(self._to_relative_path(directory or "")))

    def _to_relative_path(self, absolute: str) -> str:
        return absolute[len(str(self._root)) :].replace(os.sep, "/").lstrip("/")


class _FailureLogHandler(logging.Handler):
    """Forwards watchdog's warnings: after startup, it only logs that the watch limit was reached."""

    def __init__(self, on_failure: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self.on_failure = on_failure

    def emit(self, record: logging.LogRecord) -> None:
        self.on_failure(record.getMessage())
