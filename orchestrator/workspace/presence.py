"""Count the processes that have a session in a checkout. Each holds a file lock, which dies with it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orchestrator.workspace.paths import compute_digest, find_repository_root, get_user_directory
from orchestrator.workspace.platform import lock_file

_PROCESS_TOKEN = os.urandom(6).hex()  # A pid is not unique among containers that share a home directory.


@contextmanager
def register_session(directory: Path, warn: Callable[[str], None]) -> Iterator[None]:
    """Mark the checkout that contains `directory` as in use, and call `warn` if another process uses it."""
    repository_root = find_repository_root(directory)
    checkout = repository_root or directory
    path = _get_lock_directory() / f"{_get_prefix(checkout)}-{_PROCESS_TOKEN}-{os.urandom(4).hex()}"
    with ExitStack() as stack:
        with suppress(OSError):  # An unwritable home directory must not prevent a session.
            get_user_directory().mkdir(mode=0o700, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            stack.callback(_delete_lock, path)
            stack.enter_context(lock_file(path))
        if count_other_sessions(checkout):
            advice = " To work in a separate copy, start with --worktree NAME." if repository_root else ""
            warn(f"Another session is running in {checkout}, so their edits and test runs can interfere.{advice}")
        yield


def count_other_sessions(checkout: Path) -> int:
    """Return the number of other processes that are registered for `checkout`, and delete stale locks."""
    tokens = set()
    with suppress(OSError):
        for path in _get_lock_directory().glob(f"{_get_prefix(checkout)}-*"):
            with lock_file(path, wait=False) as is_stale:
                if not is_stale:
                    tokens.add(path.name.split("-")[1])
            if is_stale:
                _delete_lock(path)
    return len(tokens - {_PROCESS_TOKEN})


def _get_lock_directory() -> Path:
    return get_user_directory() / "locks"


def _get_prefix(checkout: Path) -> str:
    return compute_digest(os.fsencode(checkout))


def _delete_lock(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
