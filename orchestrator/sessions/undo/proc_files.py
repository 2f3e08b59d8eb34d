"""Read files in /proc repeatedly. Opening one costs several times as much as reading it again."""

import os
import sys

MAX_OPEN_FILE_COUNT = 128
MAX_FILE_BYTES = 1024


class ProcFiles:
    """Keeps up to MAX_OPEN_FILE_COUNT descriptors open until `close`. Not thread-safe."""

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}

    def read_file(self, name: str, *, keep_open: bool = True) -> bytes:
        """Return the content of /proc/`name`, or empty bytes if the process has exited."""
        if sys.platform == "win32":  # For type checkers.
            return b""
        try:
            if (descriptor := self._descriptors.get(name)) is None:
                descriptor = os.open(f"/proc/{name}", os.O_RDONLY)
                keep_open = keep_open and len(self._descriptors) < MAX_OPEN_FILE_COUNT
                self._descriptors[name] = descriptor
            content = os.pread(descriptor, MAX_FILE_BYTES, 0)
        except OSError:
            content = b""
        if not (content and keep_open):
            self.close_file(name)
        return content

    def close_file(self, name: str) -> None:
        if (descriptor := self._descriptors.pop(name, None)) is not None:
            os.close(descriptor)

    def close(self) -> None:
        for name in list(self._descriptors):
            self.close_file(name)
