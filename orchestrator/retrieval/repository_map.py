"""List a workspace's paths in as much detail as a size limit allows."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orchestrator.workspace.grammars import has_grammar
from orchestrator.workspace.ignore import IgnoreRules
from orchestrator.workspace.sensitive import is_restricted
from orchestrator.workspace.text import escape_filename

MAX_MAP_CHARS = 450
MAX_LISTED_DIRECTORIES = 20
MAX_ENTRIES_PER_DIRECTORY = 80

_OMITTED_NAME = re.compile(
    r"\..*|node_modules|site-packages|__pycache__|.*\.(?:egg-info|lock)|.*-lock\.\w+"
    r"|(?:AUTHORS|CONTRIBUTING|COPYING|LICEN[CS]E|MANIFEST|PKG-INFO).*"
)
_SEPARATOR = ", "
_SECONDARY_DIRECTORY = re.compile(r"(?:^|/|_)(?:tests?|specs?|docs?|examples?|bench\w*|scripts|vendor)/")


def format_repository_map(root: Path, is_hidden: Callable[[Path], bool]) -> str:
    """Return relative paths. Directories are replaced by their entries, source first, until one does not fit."""
    rules = IgnoreRules(root, exempts_tracked=False)  # The first request must not wait for git.

    def list_paths(directory: str) -> list[str]:
        with suppress(OSError):
            listing = rules.list_entries(directory.rstrip("/"))
            entries = [(path, entry) for path, entry in listing if not _OMITTED_NAME.fullmatch(entry.name)]
            paths = sorted((path + "/" * entry.is_dir(follow_symlinks=False) for path, entry in entries), key=_get_rank)
            visible = (path for path in paths if not is_restricted(root / path, is_hidden))
            return list(islice(visible, MAX_ENTRIES_PER_DIRECTORY))
        return []

    paths = list_paths("")
    if len(text := _join_paths(paths)) > MAX_MAP_CHARS:
        return f"{text[:MAX_MAP_CHARS].rpartition(_SEPARATOR)[0]}{_SEPARATOR}..."
    pending = [path for path in paths if path.endswith("/")]
    for _ in range(MAX_LISTED_DIRECTORIES):
        if not pending:
            break
        pending.sort(key=_get_rank)
        index = paths.index(pending.pop(0))
        if children := list_paths(paths[index]):
            expanded = [*paths[:index], *children, *paths[index + 1 :]]
            if len(_join_paths(expanded)) > MAX_MAP_CHARS:
                break
            paths = expanded
            pending += (path for path in children if path.endswith("/"))
    return _join_paths(paths)


def _get_rank(path: str) -> tuple[bool, bool, bool]:
    """Sort directories before source files before other files, and source directories first."""
    return not path.endswith("/"), bool(_SECONDARY_DIRECTORY.search(path)), not has_grammar(path)


def _join_paths(paths: list[str]) -> str:
    return _SEPARATOR.join(map(escape_filename, paths))
