"""Run git so that none of the repository's hooks or filters start."""

import os
from collections.abc import Mapping
from pathlib import Path

from orchestrator.protocol.errors import OrchestratorError
from orchestrator.workspace.environment import build_helper_environment
from orchestrator.workspace.git import LOCATION_VARIABLES, GitResult, decode_git_output, run_git


class WorktreeError(OrchestratorError):
    """A worktree could not be created, merged or removed."""


def call_git(directory: Path, *arguments: str, config: Mapping[str, str] = {}) -> GitResult:
    environment = {name: value for name, value in build_helper_environment().items() if name not in LOCATION_VARIABLES}
    # `-c` cannot set a key that contains "=", which a filter's name may.
    settings = {"core.hooksPath": os.devnull, **config}
    environment["GIT_CONFIG_COUNT"] = str(len(settings))
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return run_git(arguments, directory, environment)


def read_git(directory: Path, *arguments: str) -> str:
    """Return the output without its final newline. Raises WorktreeError if git fails."""
    result = call_git(directory, *arguments)
    if result.error:
        raise WorktreeError(f"git failed in {directory}: {result.error}")
    return decode_git_output(result.stdout).removesuffix("\n")


def resolve_revision(directory: Path, revision: str) -> str:
    """Return the object id of `revision`, or "" if there is none."""
    return call_git(directory, "rev-parse", "--quiet", "--verify", revision).stdout.decode().strip()


def refresh_index(root: Path) -> None:
    """Store the files' timestamps in the index, so that `git status` need not read every file."""
    keys = call_git(root, "config", "-z", "--name-only", "--get-regexp", r"^filter\.").stdout
    no_filters = dict.fromkeys(filter(None, decode_git_output(keys).split("\0")), "")
    call_git(root, "update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh", config=no_filters)
