"""List and read the files to index."""

import io
import os
import stat
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path

from orchestrator.protocol.errors import LimitReached
from orchestrator.workspace.file_stamps import iterate_files, persist_listings
from orchestrator.workspace.ignore import TOOL_DIRECTORIES, IgnoreRules
from orchestrator.workspace.sensitive import is_secret
from orchestrator.workspace.text import is_binary, open_text_stream

MAX_FILE_COUNT = 150_000
MAX_FILE_BYTES = 2**20
_CHUNK_BYTES = 2**16


class IndexableFiles:
    def __init__(self, root: Path, listings_file: Path | None = None) -> None:
        self._listings_file = listings_file
        self.root, self._prefix = root, os.path.join(root, "")

    def list_paths(self) -> list[str]:
        rules = IgnoreRules(self.root, TOOL_DIRECTORIES)
        file, self._listings_file = self._listings_file, None  # Later calls find the listings in memory.
        with persist_listings(rules, file) if file else nullcontext():
            paths = list(islice(iterate_files(rules), MAX_FILE_COUNT + 1))
        if len(paths) > MAX_FILE_COUNT:
            raise LimitReached(
                f"{self.root} has over {MAX_FILE_COUNT:,} files, which exceeds the index limit. "
                "Start in a project directory, or add non-source files to .gitignore. search_files still works."
            )
        return paths

    def get_all_stamps(self) -> dict[str, str]:
        return {path: stamp for path in self.list_paths() if (stamp := self.get_stamp(path))}

    def get_stamps(self, paths: Iterable[str]) -> dict[str, str]:
        rules = IgnoreRules(self.root, TOOL_DIRECTORIES)
        return {path: stamp for path in paths if not rules.is_ignored(path) and (stamp := self.get_stamp(path))}

    def get_stamp(self, path: str) -> str | None:
        """Return a fingerprint of the file's size and timestamps, or None if it is not a regular file."""
        try:
            status = os.lstat(self._prefix + path)
        except OSError:
            return None
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if stat.S_ISREG(status.st_mode) else None

    def read(self, path: str) -> str:
        """Return up to MAX_FILE_BYTES of text, or "" for a secret, binary or unreadable file."""
        try:
            data = b"" if is_secret(path) else _read_text_bytes(self._prefix + path)
        except OSError:
            return ""
        return open_text_stream(io.BytesIO(data), "replace").read()


def _read_text_bytes(file: str) -> bytes:
    """Return b"" for a binary file. For a small file, creating a file object would take longer than reading."""
    descriptor = os.open(file, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        chunks = iter(partial(os.read, descriptor, _CHUNK_BYTES), b"")
        head = next(chunks, b"")
        return b"" if is_binary(head) else b"".join([head, *islice(chunks, MAX_FILE_BYTES // _CHUNK_BYTES - 1)])
    finally:
        os.close(descriptor)
