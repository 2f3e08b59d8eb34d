"""Parse and match permission rules, written `tool` or `tool(pattern)`.

Allow rules match narrowly and deny rules broadly, so that an ambiguous call is never allowed.
"""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Literal

from msgspec import Struct

from orchestrator.permissions.requirements import Action, Kind, Requirement
from orchestrator.protocol.errors import UsageError
from orchestrator.workspace.sensitive import is_auto_executed, is_secret

Source = Literal["settings", "session", "workspace"]

EDIT, READ, RUN, FETCH, UNSANDBOXED = "edit", "read_file", "run_command", "read_url", "unsandboxed"
UNSANDBOXED_REPAIR = "unsandboxed_repair"

_WRITE_ACTIONS: tuple[Action, ...] = ("write", "remove")
FILE_ACTIONS: tuple[Action, ...] = ("read", *_WRITE_ACTIONS)

# These rule names match an action, regardless of the tool that performs it.
_ALLOWED_ACTIONS: dict[str, tuple[Action, ...]] = {
    EDIT: _WRITE_ACTIONS,
    READ: ("read",),
    RUN: ("run",),
    FETCH: ("fetch",),
    UNSANDBOXED: ("unsandboxed",),
    UNSANDBOXED_REPAIR: ("repair",),
}
_DENIED_ACTIONS = _ALLOWED_ACTIONS | {"write_file": _WRITE_ACTIONS, "delete_file": ("remove",)}
# Denying a read also denies edits and moves, because both can expose the content.
_DENIED_ACTIONS_WITH_PATTERN = (
    _DENIED_ACTIONS
    | dict.fromkeys((READ, "read_json", "read_external_file", "view_image"), FILE_ACTIONS)
    | dict.fromkeys(("append_to_file", "replace_in_file", "patch_file"), _WRITE_ACTIONS)
    | dict.fromkeys(("run_diagnostics",), _ALLOWED_ACTIONS[RUN])
)


def is_action_name(name: str) -> bool:
    return name in _ALLOWED_ACTIONS


def format_exact_rule(tool: str, text: str) -> str:
    """Return the rule for `tool` that matches only `text`."""
    return f"{tool}({escape_wildcards(text)})"


class Rule(Struct, frozen=True):
    tool: str
    pattern: str | None
    source: Source
    deny: bool = False

    @classmethod
    def from_text(cls, text: str, source: Source, *, deny: bool = False) -> "Rule":
        match = re.fullmatch(r"\s*([\w.*-]+)\s*(?:\((.+)\))?\s*", text, re.DOTALL)
        if not match or (match[2] or "").isspace():
            problem = "Write tool or tool(pattern), such as run_command(pytest *)."
        elif match[1] == FETCH and "/" in (match[2] or ""):
            problem = "Name only the host, such as read_url(docs.python.org)."
        else:
            return cls(match[1], match[2], source, deny)
        raise UsageError(f"The {'deny' if deny else 'allow'} rule {text!r} is malformed. {problem}")

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"

    def allows_requirement(self, tool: str, requirement: Requirement, root: Path) -> bool:
        if requirement.action == "unsandboxed" and self.tool != UNSANDBOXED:
            return False
        if requirement.command and (self.tool == RUN or self._matches_tool(tool)):
            if self.pattern in (None, "*"):
                return requirement.kind is not Kind.OPAQUE
            if self.pattern.strip() == escape_wildcards(requirement.command):
                return True
            if requirement.action != "run":
                return False
        if requirement.kind is Kind.OPAQUE or not (
            self._matches_tool(tool) or requirement.action in _ALLOWED_ACTIONS.get(self.tool, ())
        ):
            return False
        if requirement.action in FILE_ACTIONS:
            return self._allows_path(requirement, root)
        if self._has_wildcard and requirement.unsafe_argument not in (self.pattern or ""):
            return False
        return self.pattern is None or any(
            _matches_text(self.pattern, name, requirement.action) for name in requirement.names
        )

    def denies_requirement(self, tool: str, requirement: Requirement, root: Path) -> bool:
        """Return whether this rule denies `requirement`, or might deny it if its kind is OPAQUE."""
        if tool == "apply_patch":  # It is denied wherever a tool with the same effect is.
            equivalent = "move_file" if requirement.action == "remove" else "replace_in_file"
            if self.denies_requirement(equivalent, requirement, root):
                return True
        if self.pattern is None:
            if self._matches_tool(tool) or requirement.action in _DENIED_ACTIONS.get(self.tool, ()):
                return True
            as_command = Rule(RUN, self.tool.replace("_", " ") + " *", self.source)
            return self.tool.startswith("git_") and as_command.denies_requirement(tool, requirement, root)
        if requirement.action not in _DENIED_ACTIONS_WITH_PATTERN.get(self.tool, ()) and not self._matches_tool(tool):
            return False
        if requirement.action in FILE_ACTIONS and self.tool in (RUN, "run_diagnostics"):
            return False
        pattern = self.pattern.strip().casefold()
        names = [name.casefold() for name in requirement.names + requirement.aliases]
        if requirement.kind is Kind.OPAQUE:
            prefix = pattern.partition("*")[0]
            return any(prefix.startswith(name) or name.startswith(prefix) for name in names)
        if requirement.action in FILE_ACTIONS:
            return any(
                matches_pattern(each.casefold(), name) for each in self.expand_deny_pattern(root) for name in names
            )
        return any(_matches_text(pattern, name, requirement.action) for name in names)

    def get_denied_globs(self, action: Action, root: Path) -> list[str]:
        """Return fnmatch patterns of the paths denied for `action`. A rule without a pattern has none."""
        if self.pattern is None or action not in _DENIED_ACTIONS_WITH_PATTERN.get(self.tool, ()):
            return []
        return [to_fnmatch(each) for each in self.expand_deny_pattern(root)]

    @property
    def _has_wildcard(self) -> bool:
        return "*" in (self.pattern or "").replace("[*]", "")

    def _matches_tool(self, tool: str) -> bool:
        return matches_pattern(self.tool, tool)

    def _allows_path(self, requirement: Requirement, root: Path) -> bool:
        if self.pattern is None:
            return requirement.kind in (Kind.EDIT, Kind.IRREVERSIBLE) or (
                requirement.kind is Kind.OUTSIDE and requirement.action == "read"
            )
        # A wildcard matches a protected file only if the pattern itself is a protected name.
        is_protected = {Kind.SECRET: is_secret, Kind.AUTO_EXECUTED: is_auto_executed}.get(requirement.kind)
        if is_protected and self._has_wildcard and not is_protected(PurePath(self.pattern)):
            return False
        pattern = _to_absolute_pattern(self.pattern, root)
        return any(
            matches_pattern(pattern, name) or matches_pattern(pattern.removesuffix(os.sep + "*"), name)
            for name in requirement.names
        )

    def expand_deny_pattern(self, root: Path) -> list[str]:
        """Return absolute patterns for the path and its descendants. A bare name matches at any workspace depth."""
        pattern = (self.pattern or "").strip()
        absolute = _to_absolute_pattern(pattern, root).removesuffix(os.sep + "*")
        paths = {absolute, os.path.realpath(absolute)}
        if "/" not in pattern:
            paths.add(_to_absolute_pattern(f"*/{pattern}", root))
        return [each for path in sorted(paths) for each in (path, os.path.join(path, "*"))]


def escape_wildcards(text: str) -> str:
    return text.replace("*", "[*]")


def matches_pattern(pattern: str, text: str) -> bool:
    """Match `text` against `pattern`, where `*` is the only wildcard and `[*]` is a literal asterisk."""
    if "*" not in pattern.replace("[*]", ""):
        return pattern.replace("[*]", "*") == text
    return fnmatchcase(text, to_fnmatch(pattern))


def to_fnmatch(pattern: str) -> str:
    return re.sub(r"\[(?!\*\])|\?", r"[\g<0>]", pattern)


def _matches_text(pattern: str, text: str, action: Action) -> bool:
    pattern = pattern.strip().lower() if action == "fetch" else pattern.strip()
    return matches_pattern(pattern, text) or matches_pattern(pattern.removesuffix(" *"), text)


def _to_absolute_pattern(pattern: str, root: Path) -> str:
    return os.path.normpath(os.path.join(escape_wildcards(str(root)), os.path.expanduser(pattern)))
