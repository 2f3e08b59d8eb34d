"""Suggest existing paths for one that does not exist."""

import json
import os
from collections.abc import Callable
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from orchestrator.workspace.ignore import IgnoreRules
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.text import normalize_filename

MAX_SCANNED_FILES, MAX_COMPARED_NAMES = 20_000, 2000
MAX_SUGGESTED_PATHS, MAX_LISTED_NAMES = 3, 20


def format_path_hint(workspace: Workspace, missing: Path, is_hidden: Callable[[Path], bool]) -> str:
    """Name files with the same name, or else a similar name, or else the nearest existing directory's entries."""
    rules = IgnoreRules(workspace.root)
    files = list(islice(rules.walk_files(), MAX_SCANNED_FILES))

    def format_matches(name: str) -> str:
        paths = [path for path in files if path.rpartition("/")[2].casefold() == name.casefold()]
        paths.sort(key=lambda path: -len(set(path.split("/")).intersection(missing.parts)))
        visible = list(islice((path for path in paths if not is_hidden(workspace.root / path)), MAX_SUGGESTED_PATHS))
        return f" Did you mean {' or '.join(visible)}?" if visible else ""

    normalized = normalize_filename(workspace.format_path(missing))
    for path in files:
        if normalize_filename(path) == normalized and not is_hidden(workspace.root / path):
            return f" A name that looks the same has other characters. As a JSON string, it is {json.dumps(path)}."
    if hint := format_matches(missing.name):
        return hint
    directory = next(parent for parent in missing.parents if os.path.isdir(parent))
    if not workspace.contains_path(directory):
        return f" The workspace is {workspace.root}."
    names = [name for name in sorted(os.listdir(directory))[:MAX_COMPARED_NAMES] if not is_hidden(directory / name)]
    for name in get_close_matches(missing.relative_to(directory).parts[0], names, n=1):
        return f" Did you mean {workspace.format_path(directory / name)}?"
    all_names = {path.rpartition("/")[2] for path in files[:MAX_COMPARED_NAMES]}
    for name in get_close_matches(missing.name, all_names, n=1, cutoff=0.8):
        if hint := format_matches(name):
            return hint
    listed = [name for name in names if not name.startswith(".")]
    listing = ", ".join(listed[:MAX_LISTED_NAMES]) + ", ..." * (len(listed) > MAX_LISTED_NAMES)
    label = "The workspace" if directory == workspace.root else workspace.format_path(directory)
    return f" {label} has: {listing}" if listed else ""
