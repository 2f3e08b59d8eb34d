"""Track unchanged directories with inotify. Events are read synchronously, so results are never stale."""

import ctypes
import os
import struct
import sys

MAX_WATCH_COUNT = 20_000  # The user's other programs share the system's limit.

_ATTRIB, _MOVED, _CREATED_OR_DELETED, _SELF_DELETED, _SELF_MOVED, _OVERFLOW = 0x4, 0xC0, 0x300, 0x400, 0x800, 0x4000
_ENTRY_EVENTS = _ATTRIB | _MOVED | _CREATED_OR_DELETED | _SELF_DELETED | _SELF_MOVED
_DELETED, _IS_DIRECTORY = 0x200, 0x40000000
_ONLY_REAL_DIRECTORY = 0x3000000  # IN_ONLYDIR and IN_DONT_FOLLOW.
_WRITTEN = 0xA  # IN_MODIFY and IN_CLOSE_WRITE.
_EVENT = struct.Struct("iIII")


class DirectoryWatcher:
    """Tracks changes to directory entries. A directory that cannot be watched is never reported as unchanged."""

    def __init__(self, base: str = "", *, includes_content: bool = False) -> None:
        """`base` is prepended to each directory's name. With `includes_content`, a write to a file is a change too."""
        self._base, self._mask = base, _ONLY_REAL_DIRECTORY | _ENTRY_EVENTS | (_WRITTEN if includes_content else 0)
        descriptor = -1
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._events = open(descriptor, "rb", buffering=0) if descriptor >= 0 else None  # noqa: SIM115
        self._watched: dict[int, str] = {}
        self._unchanged: set[str] = set()

    def add_watch(self, directory: str) -> None:
        """Start watching `directory`. Call this before listing it."""
        if sys.platform == "linux" and self._events and len(self._unchanged) < MAX_WATCH_COUNT:
            path = os.fsencode(self._base + directory)
            if (watch_descriptor := self._libc.inotify_add_watch(self._events.fileno(), path, self._mask)) >= 0:
                self._mark_changed(watch_descriptor)  # The same directory may have had another name.
                self._watched[watch_descriptor] = directory
                self._unchanged.add(directory)

    def get_unchanged(self) -> set[str]:
        """Return the directories that have had no event since `add_watch`, which extends the returned set."""
        while self._events and (data := self._events.read(2**16)):
            offset = 0
            while offset < len(data):
                watch_descriptor, mask, _, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                # Subdirectories of a moved directory get no event, nor does a deleted one while it is in use.
                if mask & (_SELF_MOVED | _OVERFLOW) or (mask & _IS_DIRECTORY and mask & _DELETED):
                    self._unchanged.clear()
                self._mark_changed(watch_descriptor)
        return self._unchanged

    def close(self) -> None:
        if self._events:
            self._events.close()

    def _mark_changed(self, watch_descriptor: int) -> None:
        if (directory := self._watched.pop(watch_descriptor, None)) is not None:
            self._unchanged.discard(directory)
