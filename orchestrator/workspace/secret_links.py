"""Find the files that are secret because a symlink with a secret name, such as `.env`, points to them."""

import os
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from orchestrator.workspace.platform import TIMESTAMP_RESOLUTION_SECONDS
from orchestrator.workspace.sensitive import is_secret

MAX_DIRECTORIES = 2000
SUBSECOND_RESOLUTION_SECONDS = 0.05
"""Exceeds the clock tick, at most 16 ms, of a file system whose timestamps have a fractional part."""
_SKIPPED_DIRECTORIES = frozenset(
    {".git", ".hg", ".svn", ".tox", ".venv", "node_modules", "site-packages", "__pycache__"}
)


class _Listing(NamedTuple):
    ctime_ns: int | None
    """None if the directory changed so recently that another change could keep the timestamp."""
    directories: list[str]
    links: list[str]


class SecretLinks:
    """Scans the MAX_DIRECTORIES directories nearest to `root`, and lists one again only if it has changed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[str, _Listing] = {}
        self._targets: set[str] | None = None

    def invalidate_cache(self) -> None:
        self._targets = None

    def is_target(self, path: Path) -> bool:
        if (targets := self._targets) is None:
            if not os.path.isfile(path):  # Every target is a file, so no scan is needed.
                return False
            targets = self._targets = self._find_targets()
        return str(path) in targets

    def _find_targets(self) -> set[str]:
        directories, links = [str(self._root)], []
        for directory in islice(directories, MAX_DIRECTORIES):
            with suppress(OSError):
                listing = self._list_directory(directory)
                directories += listing.directories
                links += listing.links
        return {os.path.realpath(link) for link in links if os.path.isfile(link)}

    def _list_directory(self, directory: str) -> _Listing:
        ctime_ns = os.stat(directory).st_ctime_ns
        if (cached := self._listings.get(directory)) and cached.ctime_ns == ctime_ns:
            return cached
        resolution = SUBSECOND_RESOLUTION_SECONDS if ctime_ns % 10**9 else TIMESTAMP_RESOLUTION_SECONDS
        listing = _Listing(ctime_ns if time.time_ns() - ctime_ns > resolution * 10**9 else None, [], [])
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_symlink():
                    if is_secret(Path(entry.path)):
                        listing.links.append(entry.path)
                elif entry.is_dir() and entry.name not in _SKIPPED_DIRECTORIES:
                    listing.directories.append(entry.path)
        self._listings[directory] = listing
        return listing
