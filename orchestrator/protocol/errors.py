"""Expected errors. Each message names the cause and can be displayed unchanged."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


class OrchestratorError(Exception):
    exit_code = 1


class UsageError(OrchestratorError):
    """Invalid arguments, settings or stored data, which the user must fix."""

    exit_code = 2


class UnsupportedVersionError(UsageError):
    """Stored data has a newer format version than this release supports."""

    def __init__(self, source: object) -> None:
        super().__init__(f"{source} was written by a newer Orchestrator. Upgrade to open it.")


class LimitReached(OrchestratorError):
    exit_code = 3


class ModelError(OrchestratorError):
    """The model or its server failed."""


class ToolError(OrchestratorError):
    """A tool call failed. The error is returned to the model, and the turn continues."""


class MissingPathError(ToolError):
    """`path` does not exist. For the model, the executor replaces `hint` with a search of the whole workspace."""

    def __init__(self, name: str, path: "Path", hint: str) -> None:
        self.path, self.problem = path, f"{name} does not exist."
        super().__init__(self.problem + hint)


class PermissionDeniedError(ToolError):
    """The permission gate denied a call. `rules` would allow it, and `reason` completes the phrase "this call"."""

    def __init__(self, message: str, rules: tuple[str, ...] = (), reason: str = "") -> None:
        super().__init__(message)
        self.rules, self.reason = rules, reason


def describe_error(error: Exception) -> str:
    """Format `error` as a one-line message, without the errno prefix."""
    if isinstance(error, OrchestratorError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, OSError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}"


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a " Did you mean ...?" suffix for the closest of `choices`, or "" if none is similar."""
    from difflib import get_close_matches  # Imported only on the error path.

    matches = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""
