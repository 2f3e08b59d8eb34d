"""Exclude the user's API keys from the environment of child processes."""

import os
from collections.abc import Collection

from orchestrator.protocol.text import MIN_SECRET_CHARS
from orchestrator.workspace.sensitive import is_secret_variable

_HELPER_VARIABLES = frozenset(
    {"PATH", "PATHEXT", "HOME", "USERPROFILE", "APPDATA", "SYSTEMROOT", "LANG", "TZ", "TMPDIR", "TEMP", "SUDO_UID"}
)
_HELPER_PREFIXES = ("LC_", "XDG_", "GIT_", "RIPGREP_", "PYTHON", "_PYI_", "LD_", "DYLD_")


def find_key_variables(keys: Collection[str]) -> set[str]:
    """Return the names of the variables that hold one of `keys`."""
    # A dummy key such as "ollama" may also be the value of an unrelated variable.
    return {
        name
        for name, value in os.environ.items()
        if value.strip() in keys and (len(value.strip()) >= MIN_SECRET_CHARS or "KEY" in name or "TOKEN" in name)
    }


def unset_inherited_keys(keys: Collection[str]) -> None:
    """Remove `keys` from the default environment of children, such as a browser or editor that a library starts.

    `os.unsetenv` does not update `os.environ`, so the settings can still be reloaded from it.
    """
    for name in find_key_variables(keys):
        os.unsetenv(name)


def build_helper_environment() -> dict[str, str]:
    """Return only the variables that an internal git, ripgrep or Python process needs."""
    return {
        name: value
        for name, value in os.environ.items()
        if (name in _HELPER_VARIABLES or name.startswith(_HELPER_PREFIXES)) and not is_secret_variable(name)
    }
