"""Suggest a narrow allow rule for a simple command."""

import re
from collections.abc import Sequence

from orchestrator.permissions.rules import RUN, format_exact_rule
from orchestrator.permissions.shell.git import is_read_only_subcommand

# These programs perform the same kind of operation for any arguments.
_SINGLE_PURPOSE_PROGRAMS = frozenset(
    {"black", "eslint", "flake8", "jest", "mkdir", "mypy", "prettier", "pylint", "pyright", "pytest"}
) | {"rspec", "touch", "tsc", "unittest", "vitest"}
_SUBCOMMANDS = {
    "cargo": "bench build check clippy doc fmt test",
    "dotnet": "build format test",
    "git": "add commit fetch merge pull switch",
    "go": "build fmt test vet",
    "npm": "ci test",
    "pnpm": "build lint test",
    "ruff": "check format",
    "yarn": "build lint test",
}
_LAUNCHERS = re.compile(r"python[\d.]* -m|(?:uv|poetry|pdm|hatch) run|bundle exec|npx")


def suggest_rule(argv: Sequence[str], *, read_only: bool) -> str:
    """Return a prefix rule if further arguments cannot change the kind of operation, or else an exact rule."""
    if read_only and argv[0] != "git":
        return f"{RUN}({argv[0]} *)"
    if count := _get_prefix_length(argv):
        return format_exact_rule(RUN, " ".join(argv[:count])).removesuffix(")") + " *)"
    return format_exact_rule(RUN, " ".join(argv))


def _get_prefix_length(argv: Sequence[str]) -> int:
    """Return the number of leading arguments that identify the operation, or 0 if all are required."""
    if not argv or "=" in argv[0]:
        return 0
    program, subcommand = argv[0].rpartition("/")[2], "".join(argv[1:2])
    if program in _SINGLE_PURPOSE_PROGRAMS:
        return 1
    if subcommand in _SUBCOMMANDS.get(program, "").split() or (
        program == "git" and is_read_only_subcommand(subcommand)
    ):
        return 2
    if program in ("npm", "pnpm", "yarn") and subcommand == "run" and re.fullmatch(r"\w[\w:-]*", "".join(argv[2:3])):
        return 3
    for count in (1, 2):
        if _LAUNCHERS.fullmatch(" ".join([program, *argv[1:count]])) and (inner := _get_prefix_length(argv[count:8])):
            return count + inner
    return 0
