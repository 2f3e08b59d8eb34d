"""Quoting and completion of `@file` paths in a message."""

import os
from contextlib import suppress

from orchestrator.workspace.paths import Workspace


def format_mention(path: str) -> str:
    return f'@"{path}"' if " " in path else f"@{path}"


def list_path_completions(workspace: Workspace, prefix: str) -> list[str]:
    """Return shell-style completions of the path `prefix`. Directories end in a slash."""
    directory, slash, name_prefix = prefix.rpartition("/")
    with suppress(OSError, ValueError), os.scandir(workspace.resolve(directory + slash)) as entries:
        matches = (
            entry for entry in entries if entry.name.startswith(name_prefix) and (name_prefix or entry.name[0] != ".")
        )
        return sorted(f"{directory}{slash}{entry.name}{'/' if entry.is_dir() else ''}" for entry in matches)
    return []
