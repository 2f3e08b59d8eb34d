"""Slash command definitions and parsing."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import NamedTuple, Protocol

from orchestrator.protocol.errors import UsageError, format_suggestion
from orchestrator.protocol.events import Event, TurnEnded
from orchestrator.protocol.prompts import Prompt
from orchestrator.repl.embedding_download import EmbeddingDownload
from orchestrator.repl.entries import COMMAND_PATTERN
from orchestrator.repl.interface import Interface
from orchestrator.repl.watch_control import WatchControl
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.options import LaunchOptions


class Context(Protocol):
    """The REPL API for command handlers. A handler reports failure by raising OrchestratorError."""

    ui: Interface
    controller: SessionController
    background: WatchControl
    embedding_download: EmbeddingDownload

    @property
    def commands(self) -> "CommandTable": ...

    def get_command_table(self, line: str) -> "CommandTable":
        """Return a table that suffices for `line`. Unlike `commands`, it reads no file for a reserved name."""

    async def run_turn(self, prompt: Prompt) -> TurnEnded:
        """Run a turn that the user can steer and interrupt. `prompt` is not echoed."""

    async def reload_configuration(self, launch: LaunchOptions, *, keeps_rules: bool = False) -> None:
        """Ask for workspace trust, then reconfigure the controller. On failure, nothing changes."""

    def show_event(self, event: Event) -> None: ...

    def show_recent_messages(self) -> None:
        """Print the session's last few exchanges."""

    def request_exit(self) -> None: ...


class Command(NamedTuple):
    name: str
    summary: str
    handler: Callable[[Context, str], Awaitable[None]]
    """Called with the text after the command name."""
    hint: str = ""
    """Argument syntax, such as `[name]`. A command without a hint takes no arguments."""
    aliases: tuple[str, ...] = ()
    complete: Callable[[Context, str], Iterable[str] | Coroutine[None, None, list[str]]] | None = None
    """Returns candidate values for a partial argument. The completer filters them.

    A sync function runs on a thread. An async one runs in the event loop, and its result is cached briefly.
    """
    is_immediate: bool = False
    """Whether the command runs during a turn if the queue is empty. Other commands wait for the turn to end."""
    skips_queue: bool = False
    """Whether the command runs immediately even if entries are queued, because it affects only the display."""
    repeats_in_order: bool = False
    """Whether the command runs both before and after queued entries, because it is an idempotent restriction."""
    is_overridable: bool = False
    """Whether a user's command of the same name replaces this one."""


class CommandTable:
    def __init__(self, *commands: Command) -> None:
        """If commands share a name, the first that is not overridable is used."""
        self.by_name: dict[str, Command] = {}
        for command in commands:
            for name in (command.name, *command.aliases):
                if name not in self.by_name or self.by_name[name].is_overridable:
                    self.by_name[name] = command
        self._commands = [command for command in commands if self.by_name[command.name] is command]

    def __iter__(self) -> Iterator[Command]:
        return iter(self._commands)

    def is_reserved(self, line: str) -> bool:
        """Return whether `line` starts with one of these commands that no user's command can replace."""
        match = COMMAND_PATTERN.fullmatch(line)
        command = match and self.by_name.get(match[1].lower())
        return bool(command and not command.is_overridable)

    def parse_entry(self, line: str) -> tuple[Command, str] | None:
        """Return the command and its argument, or None if `line` is a message, such as one that starts with a path."""
        if not (match := COMMAND_PATTERN.fullmatch(line)):
            return None
        name, argument = match[1].lower(), match[2] or ""
        if not (command := self.by_name.get(name)):
            if "." in name or name.endswith(":"):  # Such as "/setup.py fails" or "/tmp: no space".
                return None
            suggestion = format_suggestion(name, self.by_name) or " /help lists them."
            raise UsageError(f"There is no command {name}.{suggestion} To send it as a message, start with a space.")
        if argument and not command.hint:
            raise UsageError(f"{name} takes no argument.")
        return command, argument
