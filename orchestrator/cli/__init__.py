"""The command line. It imports only the command that is invoked."""

import atexit
import gc
import io
import os
import sys
from argparse import ArgumentParser
from importlib import import_module
from itertools import takewhile
from types import ModuleType
from typing import NoReturn

COMMANDS = {
    "fix": "repair failing tests or a described bug, one function at a time",
    "review": "review the uncommitted changes, or a branch's, in a fresh context",
    "search": "find the files that best fit a query",
    "index": "build the whole search index now",
    "sessions": "list or search sessions",
    "replay": "show a session again, or make its changes again",
    "undo": "restore the files that the last turn changed",
    "worktree": "list, merge or discard the worktrees of --worktree and sub-agents",
    "team": "run and inspect teams: graphs of agent nodes",
    "canvas": "design, edit and run teams in the browser",
    "acp": "serve an editor over the Agent Client Protocol",
    "doctor": "check the setup and suggest fixes",
    "tools": "list the tools",
    "completion": "print a completion script for your shell",
}
"""Each command is a module in this package that defines `add_arguments(parser)` and `run(arguments)`."""
INTERNAL_COMMANDS = ("_engine", "_node")
"""Subprocess entry points. They are subcommands so that they also work in a standalone bundle."""
_TURN_COMMANDS = (None, "fix", "review")
"""The commands that print their own result after an interrupt. None is the default command."""
EXIT_INTERRUPTED = 130


def main() -> NoReturn:
    gc.set_threshold(100_000)  # Imports make many objects and little garbage: collecting then only delays the start.
    atexit.register(gc.freeze)  # Nor does the exit need to collect the modules. Loading a plugin cancels this.
    # On Windows, a redirected stream defaults to the ANSI code page, which lacks most characters.
    encoding = "utf-8" if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING") else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="replace")
    try:
        sys.exit(_run_command(sys.argv[1:]))
    except BrokenPipeError:  # The reader, such as `head`, closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def load_command(name: str | None) -> tuple[ModuleType, ArgumentParser]:
    """Return the module and parser of the command `name`, or of the default agent command if it is None."""
    from orchestrator.cli.options import make_parser

    command = import_module(f"{__name__}.{name or 'agent'}")
    parser = make_parser(name, COMMANDS)
    command.add_arguments(parser)
    return command, parser


def format_command_advice(word: str) -> str:
    """Return a sentence with a leading space if the positional `word` is a misplaced or misspelt command, else ""."""
    from orchestrator.protocol.errors import format_suggestion

    if word in COMMANDS:
        return f" Put the command first: orchestrator {word} ... For a directory, write ./NAME."
    return format_suggestion(word, COMMANDS)


def _run_command(argv: list[str]) -> int:
    try:
        return _dispatch_command(argv)
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        _print_failure_result(argv, None)
        return EXIT_INTERRUPTED
    except Exception as error:
        _print_failure_result(argv, error)
        return _report_error(error)


def _print_failure_result(argv: list[str], error: Exception | None) -> None:
    """End `--json` output with a result line. `error` is None after an interrupt."""
    # The error may be that `argv` does not parse, so the flag is looked up directly.
    if "--json" not in takewhile(lambda argument: argument != "--", argv):
        return
    from orchestrator.headless.output import print_json
    from orchestrator.headless.reporter import build_result
    from orchestrator.protocol.errors import describe_error
    from orchestrator.protocol.events import TurnEnded
    from orchestrator.protocol.messages import Usage

    ended = TurnEnded("error", "", Usage(), describe_error(error)) if error else TurnEnded("interrupted", "", Usage())
    print_json(build_result(ended))


def _dispatch_command(argv: list[str]) -> int:
    name = argv[0] if argv and argv[0] in (*COMMANDS, *INTERNAL_COMMANDS) else None
    command, parser = load_command(name)
    arguments, unrecognized = parser.parse_known_args(argv[1:] if name else argv)
    if unrecognized:
        message = f"unrecognized arguments: {' '.join(unrecognized)}"
        if not name and not unrecognized[0].startswith("-"):
            message += "." + (format_command_advice(arguments.workspace) or " Quote a prompt of several words.")
        parser.error(message)
    exit_code: int = command.run(arguments)
    if exit_code == EXIT_INTERRUPTED and name not in _TURN_COMMANDS:
        raise KeyboardInterrupt
    return exit_code


def _report_error(error: Exception) -> int:
    from orchestrator.protocol.errors import OrchestratorError, describe_error
    from orchestrator.protocol.text import escape_control_characters

    if not isinstance(error, OrchestratorError | OSError):
        raise error
    print(escape_control_characters(f"error: {describe_error(error)}"), file=sys.stderr)
    return error.exit_code if isinstance(error, OrchestratorError) else 1
