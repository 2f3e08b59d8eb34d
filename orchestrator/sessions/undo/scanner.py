"""Collect the metadata of every path in a workspace, without reading any file."""

import os
import re
import stat
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from orchestrator.workspace.ignore import VCS_DIRECTORIES
from orchestrator.workspace.paths import get_user_directory

MAX_IGNORED_PATH_COUNT = 1000
_GENERATED = re.compile(
    r"(?i)cache[^/]*$|\.pyc$|\.egg-info$|(?:^|/)\.\w+cache/|(?:^|/)(?:\.coverage|\.DS_Store|\.hypothesis)$"
)
_DEPENDENCY_DIRECTORIES = frozenset({"node_modules", ".venv", "venv", "site-packages", ".tox"})


class Metadata(Struct, frozen=True, array_like=True, gc=False):
    mode: int
    size: int
    inode: int
    mtime_ns: int
    ctime_ns: int
    uid: int
    gid: int

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)


def read_metadata(path: Path | str, root_descriptor: int | None = None) -> Metadata | None:
    try:
        status = os.lstat(path, dir_fd=root_descriptor)
    except OSError:
        return None
    return Metadata(
        status.st_mode,
        status.st_size,
        status.st_ino,
        status.st_mtime_ns,
        status.st_ctime_ns,
        status.st_uid,
        status.st_gid,
    )


@contextmanager
def open_root(root: Path) -> Iterator[tuple[str, int | None]]:
    """Yield the prefix and the `dir_fd` for names under `root`. A descriptor saves resolving `root` for each."""
    descriptor = None
    if sys.platform != "win32":
        with suppress(OSError):  # A command may have deleted it.
            descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    if descriptor is None:
        yield os.path.join(root, ""), None
        return
    try:
        yield "", descriptor
    finally:
        os.close(descriptor)


def find_changed_metadata(
    root: Path, expected: Mapping[str, Metadata], since_ns: int, directories: Mapping[str, Metadata | None]
) -> dict[str, Metadata | None]:
    """Return the current metadata of the paths that differ from `expected`, or None for those that no longer exist.

    Paths stamped at or after `since_ns` are included: a second change within one clock tick keeps the timestamps.
    `directories` has the current metadata of each path that is a directory in `expected`.
    """
    changed: dict[str, Metadata | None] = {}
    lstat = os.lstat
    with open_root(root) as (base, descriptor):
        for name, earlier in expected.items():  # This loop is most of undo's time in a large workspace.
            if name in directories:
                if directories[name] != earlier or earlier.ctime_ns >= since_ns:
                    changed[name] = directories[name]
                continue
            try:
                status = lstat(base + name, dir_fd=descriptor)
            except OSError:
                changed[name] = None
                continue
            if (
                not status.st_ctime_ns == earlier.ctime_ns < since_ns
                or status.st_mtime_ns != earlier.mtime_ns
                or status.st_ino != earlier.inode
                or status.st_size != earlier.size
                or status.st_mode != earlier.mode
            ):
                changed[name] = read_metadata(base + name, descriptor)
    # A directory may be a link now, which must not be followed.
    if replaced_prefixes := tuple(
        f"{name}/"
        for name, current in changed.items()
        if current and not current.is_directory and expected[name].is_directory
    ):
        changed |= dict.fromkeys(name for name in expected if name.startswith(replaced_prefixes))
    return changed


def scan_tree(
    root: Path,
    is_ignored: Callable[[str, bool], bool],
    on_repository: Callable[[str], object] = lambda _: None,
    prefixes: Iterable[str] = ("",),
    known: Container[str] = (),
) -> tuple[dict[str, Metadata], list[str]]:
    """Return the metadata by relative path, and the ignored paths, which are not entered.

    The scan starts at `prefixes` and skips `known` paths. `on_repository` receives the prefix of each nested
    repository before any path in it is classified.
    """
    metadata: dict[str, Metadata] = {}
    ignored = []
    base, state_directory, pending = os.path.join(root, ""), str(get_user_directory()), list(prefixes)
    while pending:
        prefix = pending.pop()
        children = _list_directory(base + prefix)
        if prefix and ".git" in children:
            on_repository(prefix)
        for child_name in children:
            path = base + (name := prefix + child_name)
            if name in known or child_name in VCS_DIRECTORIES or path == state_directory:
                continue
            if current := read_metadata(path):
                if is_ignored(name, is_directory := stat.S_ISDIR(current.mode)):
                    ignored.append(name)
                    continue
                metadata[name] = current
                if is_directory:
                    pending.append(name + "/")
    return metadata, ignored


def sample_ignored_paths(root: Path, ignored: list[str]) -> dict[str, Metadata]:
    """Return metadata for `ignored` and, breadth first up to a limit, their contents. Caches are omitted."""
    names = [name for name in ignored if not is_generated(name)]
    for name in names:
        capacity = MAX_IGNORED_PATH_COUNT - len(names)
        if capacity > 0 and os.path.basename(name) not in _DEPENDENCY_DIRECTORIES and not (root / name).is_symlink():
            children = _list_directory(os.path.join(root, name))[:capacity]
            names += [f"{name}/{child}" for child in children if not is_generated(child)]
    return {name: metadata for name in names if (metadata := read_metadata(os.path.join(root, name)))}


def sample_cache_files(root: Path, ignored: Iterable[str]) -> list[Metadata]:
    """Return metadata for the regular files in the caches among `ignored`, up to a limit."""
    paths = [os.path.join(root, name) for name in sorted(ignored) if is_generated(name)]
    files = []
    for path in islice(paths, MAX_IGNORED_PATH_COUNT):
        if (metadata := read_metadata(path)) and metadata.is_directory:
            paths += [os.path.join(path, child) for child in _list_directory(path)]
        elif metadata and stat.S_ISREG(metadata.mode):
            files.append(metadata)
    return files


def iterate_ancestors(name: str) -> Iterator[str]:
    """Yield `name` and then each parent."""
    while name:
        yield name
        name = name.rpartition("/")[0]


def has_symlink_ancestor(path: Path) -> bool:
    """Return whether a parent of `path`, which had only real directories as parents, is now a symbolic link."""
    return os.path.realpath(path.parent) != str(path.parent)


def is_generated(name: str) -> bool:
    return bool(_GENERATED.search(name))


def _list_directory(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []
