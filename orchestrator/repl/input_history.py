"""Store the editor's input history."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History

MAX_HISTORY_BYTES = 2**19


class JsonLinesHistory(History):
    """Input history in an owner-only file, one JSON string per line. Read and write errors are ignored."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._is_persistent: bool | None = None
        self._deferred_entries: list[str] = []

    def set_persistence(self, is_persistent: bool) -> None:
        """Nothing is written before the first call, since type-ahead can be submitted before the settings load."""
        self._is_persistent = is_persistent
        while self._deferred_entries:
            self.store_string(self._deferred_entries.pop(0))

    def load_history_strings(self) -> Iterator[str]:
        lines = []
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - MAX_HISTORY_BYTES, 0))
            lines = file.readlines()
        for line in reversed(lines):
            with suppress(ValueError):
                if isinstance(entry := json.loads(line), str):
                    yield entry

    def store_string(self, string: str) -> None:
        if self._is_persistent is None:
            self._deferred_entries.append(string)
        if not self._is_persistent:
            return
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(json.dumps(string).encode() + b"\n")
