"""GitPython, configured so that its git processes have a timeout and inherit none of the user's keys."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.protocol.errors import ToolError
from orchestrator.workspace.environment import build_helper_environment

TIMEOUT_SECONDS = None if sys.platform == "win32" else 10  # GitPython has no timeout on Windows.


@contextmanager
def _skip_version_check() -> Iterator[None]:
    """Stop GitPython from running `git version` with all of `os.environ` on import. It falls back to `git`."""
    overrides = {"GIT_PYTHON_GIT_EXECUTABLE": os.devnull, "GIT_PYTHON_REFRESH": "quiet"}
    added = {name: value for name, value in overrides.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


with _skip_version_check():
    import git


class _Git(git.Git):
    def execute(self, *arguments: Any, **options: Any) -> Any:
        # GitPython merges `env` into `os.environ`, so the other variables are overridden with empty values.
        cleared = dict.fromkeys(os.environ.keys() - build_helper_environment().keys(), "")
        options |= {"env": cleared | (options.get("env") or {}), "kill_after_timeout": TIMEOUT_SECONDS}
        return super().execute(*arguments, **options)


class _Repo(git.Repo):
    GitCommandWrapperType = _Git


def find_directories(start: Path) -> tuple[Path, Path]:
    """Return the working tree and the git directory of the repository that contains `start`."""
    try:
        repository = _Repo(start, search_parent_directories=True, expand_vars=False)
    except git.InvalidGitRepositoryError:
        raise ToolError("The workspace is not in a git repository. Create one with git_init.") from None
    return Path(repository.working_dir).resolve(), Path(repository.git_dir)
