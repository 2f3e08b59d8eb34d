"""A suite is a module with a one-line docstring, the `PEERS` to install, and `run_suite(bench) -> list[Row]`."""

from importlib import import_module

NAMES = """launch memory steps prompt repl sessions search ranking navigation mcp sandbox tools worktrees teams canvas
    subcommands slash_commands local soak"""
SUITES = {name: import_module(f"{__name__}.{name}") for name in NAMES.split()}
