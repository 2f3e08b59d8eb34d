"""List a workspace's files repeatedly, reading only the directories that have changed."""

import os
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from orchestrator.workspace.ignore import TOOL_DIRECTORIES, IgnoreRules
from orchestrator.workspace.platform import TIMESTAMP_RESOLUTION_SECONDS

Stamp = tuple[int, int, int]
"""Metadata that differs after a write."""
FileStamps = dict[str, Stamp]


class _Listing(NamedTuple):
    stamp: Stamp | None
    inherited_stamps: tuple[Stamp | None, ...]
    """The stamps of the ignore files outside the directory."""
    dependencies: dict[str, Stamp | None]
    """The stamps of its own ignore files and of git's index, where they affect the listing."""
    files: list[str]
    subdirectories: list[str]


def list_files(root: Path) -> list[str]:
    """Return the same paths as `IgnoreRules.walk_files` with TOOL_DIRECTORIES."""
    return list(iterate_files(IgnoreRules(root, TOOL_DIRECTORIES)))


def iterate_files(
    rules: IgnoreRules, start: str = "", on_error: Callable[[str], object] = lambda path: None
) -> Iterator[str]:
    """Behave like `rules.walk_files`, but reuse the listings of unchanged directories."""
    root, index_file, cache = str(rules.root), str(rules.index_file), _get_cache(rules.cache_key)
    settled_ns = time.time_ns() - TIMESTAMP_RESOLUTION_SECONDS * 10**9
    parent_files = (f"{root}/{parent}/.gitignore" for parent in reversed(PurePosixPath(start).parents))
    outer_stamps = map(_read_stamp, rules.list_outer_ignore_files())
    pending = [(start, (*outer_stamps, *filter(None, map(_read_stamp, parent_files))))]
    while pending:
        directory, inherited_stamps = pending.pop()
        stamp, listing = _read_stamp(f"{root}/{directory}"), cache.get(directory)
        if not (listing and _is_current(listing, stamp, inherited_stamps)):
            try:
                listing = _list_directory(rules, directory, stamp, inherited_stamps)
            except OSError:
                on_error(directory)
                continue
            # A recently modified file can change again and keep its stamp.
            if stamp and max(filter(None, (stamp, *inherited_stamps, *listing.dependencies.values())))[0] < settled_ns:
                cache[directory] = listing
        yield from listing.files
        if listing.subdirectories:
            inherited_stamps += tuple(each for file, each in listing.dependencies.items() if file != index_file)
            pending += [(each, inherited_stamps) for each in reversed(listing.subdirectories)]


@contextmanager
def persist_listings(rules: IgnoreRules, file: Path) -> Iterator[None]:
    """Load the cache of `iterate_files` from `file` before the block, and save it afterwards if it has changed."""
    cache, key, stored = _get_cache(rules.cache_key), ascii(rules.cache_key), {}
    with suppress(OSError, ValueError):
        stored = msgspec.json.decode(file.read_bytes(), type=dict[str, dict[str, _Listing]]).get(key, {})
    cache.update(stored)
    yield
    listings = cache.copy()
    existing = {""}.union(*(listing.subdirectories for listing in listings.values()))
    # A listing with dependencies may be the result of a git command that failed.
    current = {path: listing for path, listing in listings.items() if path in existing and not listing.dependencies}
    if current != stored:
        with suppress(OSError, UnicodeEncodeError):
            file.write_bytes(msgspec.json.encode({key: current}))


def read_stamps(root: Path, suffixes: tuple[str, ...]) -> FileStamps:
    """Return the stamp of each listed file whose path ends with one of `suffixes`."""
    paths = (path for path in list_files(root) if path.endswith(suffixes))
    return {path: stamp for path in paths if (stamp := _read_stamp(f"{root}/{path}"))}


def _is_current(listing: _Listing, stamp: Stamp | None, inherited_stamps: tuple[Stamp | None, ...]) -> bool:
    if listing.stamp != stamp or listing.inherited_stamps != inherited_stamps:
        return False
    return not listing.dependencies or all(_read_stamp(file) == each for file, each in listing.dependencies.items())


def _list_directory(
    rules: IgnoreRules, directory: str, stamp: Stamp | None, inherited_stamps: tuple[Stamp | None, ...]
) -> _Listing:
    scan, listing = rules.scan_directory(directory), _Listing(stamp, inherited_stamps, {}, [], [])
    for path, entry in scan.entries:
        if entry.is_file(follow_symlinks=False):
            listing.files.append(path)
        elif entry.is_dir(follow_symlinks=False):
            listing.subdirectories.append(path)
    listing.dependencies.update((file, _read_stamp(file)) for file in scan.ignore_files)
    if scan.depends_on_index and rules.index_file:
        listing.dependencies[str(rules.index_file)] = _read_stamp(rules.index_file)
    return listing


@lru_cache(maxsize=8)
def _get_cache(key: Hashable) -> dict[str, _Listing]:
    return {}


def _read_stamp(path: str | Path) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return max(status.st_ctime_ns, status.st_mtime_ns), status.st_ino, status.st_size
