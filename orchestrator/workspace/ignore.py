"""Apply git's ignore rules, with or without git, and walk the files that are not ignored."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.workspace.globs import PatternSet
from orchestrator.workspace.paths import find_repository_root
from orchestrator.workspace.tracked import is_tracked

VCS_DIRECTORIES = frozenset({".git", ".hg", ".svn"})
TOOL_DIRECTORIES = ("node_modules/", ".venv/", "site-packages/", "__pycache__/", ".tox/", ".*_cache/")
"""Excluded from indexing and watching, even if the project does not ignore them."""

Layers = tuple[tuple[PatternSet, str, int], ...]
"""(patterns, prefix, skip), highest precedence first. `prefix + path[skip:]` is relative to the patterns' directory."""


class DirectoryScan(NamedTuple):
    entries: list[tuple[str, os.DirEntry[str]]]
    ignore_files: list[str]
    """The ignore files that start to apply in this directory."""
    depends_on_index: bool
    """Whether an ignore file matches an entry, which is therefore listed only while git tracks it."""


class IgnoreRules:
    """Ignore rules for POSIX paths relative to `root`, whose own path is "".

    Ignore files are cached, so create a new instance when one changes. As in git, they do not apply to tracked files,
    unless `exempts_tracked` is False. `extra` patterns, in .gitignore syntax, take precedence and apply to all files.
    """

    def __init__(self, root: Path, extra: Iterable[str] = (), *, exempts_tracked: bool = True) -> None:
        self.root, self._prefix = root, os.path.join(root, "")
        self._extra: Layers = ((PatternSet(lines), "", 0),) if (lines := list(extra)) else ()
        top = find_repository_root(root) or root
        git_directory = _find_git_directory(top)
        self.cache_key = (root, top, git_directory, tuple(lines), exempts_tracked)
        """Equal for instances that ignore the same paths, if no ignore file has changed."""
        self.index_file = git_directory / "index" if exempts_tracked else None
        self._layers = {"": _load_layer(root / ".gitignore") + _load_inherited_layers(root, top, git_directory)}
        self._matched_directories = {"": False}

    def walk_files(self, start: str = "", on_error: Callable[[str], object] = lambda path: None) -> Iterator[str]:
        """Yield the regular files under `start` that are not ignored, sorted by name, files before subdirectories.

        Symlinks are neither followed nor yielded. `on_error` is called with the path of each unreadable directory.
        """
        pending = [start]
        while pending:
            directory, subdirectories = pending.pop(), []
            try:
                for path, entry in self.list_entries(directory):
                    if entry.is_file(follow_symlinks=False):
                        yield path
                    elif entry.is_dir(follow_symlinks=False):
                        subdirectories.append(path)
            except OSError:
                on_error(directory)
            pending += reversed(subdirectories)

    def list_entries(self, directory: str = "") -> list[tuple[str, os.DirEntry[str]]]:
        """Return (path, entry) for each entry of `directory` that is not ignored, sorted by name."""
        return self.scan_directory(directory).entries

    def scan_directory(self, directory: str) -> DirectoryScan:
        """Return `list_entries(directory)`, and what the result depends on."""
        with os.scandir(self._prefix + directory) as scan:
            found = {entry.name: entry for entry in scan}
        names = set(map(str.lower, found))  # The file system may be case-insensitive.
        prefix, layers = directory and directory + "/", self._extra + self._get_layers(directory, names)
        entries, is_parent_matched, depends_on_index = [], self._is_directory_matched(directory), False
        for name in sorted(found.keys() - VCS_DIRECTORIES):
            path, is_directory = prefix + name, found[name].is_dir(follow_symlinks=False)
            is_matched = is_parent_matched or _is_ignored_by(layers, path, is_directory)
            if is_directory:
                self._matched_directories[path] = is_matched
            if is_matched and not _is_ignored_by(self._extra, path, is_directory):
                depends_on_index = True
            if not is_matched or self._is_exempt(path, is_directory):
                entries.append((path, found[name]))
        return DirectoryScan(entries, self._list_own_ignore_files(directory, names), depends_on_index)

    def list_outer_files(self) -> list[Path]:
        """Return the files that affect these rules, other than the .gitignore files under `root`."""
        return [*filter(None, [self.index_file]), *self.list_outer_ignore_files()]

    def list_outer_ignore_files(self) -> list[Path]:
        git_directory = _find_git_directory(find_repository_root(self.root) or self.root)
        return [_get_exclude_file(git_directory), *(directory / ".gitignore" for directory in self.root.parents)]

    def is_ignored(self, path: str, is_directory: bool = False) -> bool:
        """Return whether `path` or a parent directory is ignored. `path` need not exist."""
        names = list(filter(None, path.split("/")))
        if not VCS_DIRECTORIES.isdisjoint(names):
            return True
        path = "/".join(names)
        return bool(path) and self._is_matched(path, is_directory) and not self._is_exempt(path, is_directory)

    def _is_matched(self, path: str, is_directory: bool) -> bool:
        """Return whether the patterns ignore `path` or a parent directory, tracked or not."""
        parent = path.rpartition("/")[0]
        return self._is_directory_matched(parent) or _is_ignored_by(
            self._extra + self._get_layers(parent), path, is_directory
        )

    def _is_directory_matched(self, directory: str) -> bool:
        if directory not in self._matched_directories:
            pending = [directory]  # Not recursive, since a tree can be deeper than the recursion limit.
            while (parent := pending[-1].rpartition("/")[0]) not in self._matched_directories:
                pending.append(parent)
            for each in reversed(pending):
                self._matched_directories[each] = self._is_matched(each, is_directory=True)
        return self._matched_directories[directory]

    def _is_exempt(self, path: str, is_directory: bool) -> bool:
        """Return whether `path` is tracked, and the `extra` patterns ignore neither it nor a parent directory."""
        names = path.split("/")
        paths = ("/".join(names[:count]) for count in range(1, len(names) + 1))
        if not self.index_file or any(
            _is_ignored_by(self._extra, each, is_directory or each != path) for each in paths
        ):
            return False
        return is_tracked(self.root, self.index_file, path, is_directory)

    def _get_layers(self, directory: str, names: Collection[str] | None = None) -> Layers:
        """`names` are the directory's entries in lower case, if they are known."""
        if directory not in self._layers:
            if names is None:
                names = [
                    name for name in (".gitignore", ".git") if os.path.lexists(f"{self._prefix}{directory}/{name}")
                ]
            files = self._list_own_ignore_files(directory, names)
            own = tuple(layer for file in files for layer in _load_layer(file, len(directory) + 1))
            # As in git, a nested repository or submodule inherits no pattern.
            self._layers[directory] = own if ".git" in names else own + self._get_layers(directory.rpartition("/")[0])
        return self._layers[directory]

    def _list_own_ignore_files(self, directory: str, names: Collection[str]) -> list[str]:
        files = [f"{self.root}/{directory}/.gitignore"] if ".gitignore" in names else []
        if directory and ".git" in names:
            files.append(str(_get_exclude_file(_find_git_directory(self.root / directory))))
        return files


def is_tool_cache(path: str) -> bool:
    """Return whether `path` is, or is inside, a cache that a test run or a linter rewrites."""
    return bool(re.search(r"(?:^|/)(?:__pycache__|\.[\w-]+cache)(?:/|$)", path))


def get_directory_rules(root: Path, directory: Path) -> tuple[IgnoreRules, str]:
    """Return rules for listing `directory`, even if it is ignored, and its path relative to their root."""
    if directory.is_relative_to(root):
        path = "/".join(directory.relative_to(root).parts)
        if not IgnoreRules(root, exempts_tracked=False).is_ignored(path, is_directory=True):
            return IgnoreRules(root), path
    return IgnoreRules(directory), ""


def _is_ignored_by(layers: Layers, path: str, is_directory: bool) -> bool:
    for patterns, prefix, skip in layers:
        if (result := patterns.match_path(prefix + path[skip:], is_directory)) is not None:
            return result
    return False


def _load_inherited_layers(root: Path, top: Path, git_directory: Path) -> Layers:
    """Return the layers that `root` inherits from its repository, or none if they ignore `root` itself."""
    layers = _load_layer(_get_exclude_file(git_directory))
    for name in root.relative_to(top).parts:
        layers = _load_layer(top / ".gitignore") + layers
        if _is_ignored_by(layers, name, is_directory=True):
            return ()
        layers = tuple((patterns, f"{prefix}{name}/", 0) for patterns, prefix, _ in layers)
        top /= name
    return layers


def _get_exclude_file(git_directory: Path) -> Path:
    return git_directory / _read_regular_file(git_directory / "commondir").strip() / "info" / "exclude"


def _find_git_directory(top: Path) -> Path:
    """Return the git directory. In a worktree or submodule, `.git` is a file that points to it."""
    pointer = _read_regular_file(top / ".git").removeprefix("gitdir:").strip()
    return top / (pointer or ".git")


def _load_layer(file: str | Path, skip: int = 0) -> Layers:
    return ((PatternSet(text.split("\n")), "", skip),) if (text := _read_regular_file(file)) else ()


def _read_regular_file(file: str | Path) -> str:
    with suppress(OSError, ValueError):
        if stat.S_ISREG(os.lstat(file).st_mode):
            return Path(file).read_bytes().decode("utf-8-sig", "surrogateescape")
    return ""
