"""Completion of commands, their arguments and `@` paths."""

import asyncio
import heapq
import os
import re
import time
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document

from orchestrator.protocol.errors import OrchestratorError
from orchestrator.repl.commands.command import Command, Context
from orchestrator.repl.mentions import format_mention, list_path_completions
from orchestrator.workspace.ignore import IgnoreRules

MAX_COMPLETION_COUNT, MAX_FILE_COUNT = 50, 50_000
CACHE_TTL_SECONDS, FETCH_TIMEOUT_SECONDS = 5, 2
_COMMAND = re.compile(r"(/[\w.:-]*)(?: +(.*))?")
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]*)|([^\s"]*))\Z')


def create_completer(ctx: Context) -> Completer:
    return ThreadedCompleter(_Completer(ctx))


class _Completer(Completer):
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._file_cache: tuple[Path, float, list[str]] | None = None
        self._value_cache: dict[str, tuple[float, list[str]]] = {}
        self._loop = asyncio.get_running_loop()

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        before = document.text_before_cursor
        if match := _MENTION.search(before[-500:]):
            return self._complete_paths(match[1] or match[2] or "", len(match[0]))
        if match := _COMMAND.fullmatch(before):
            name, prefix = match[1].lower(), match[2]
            return (
                self._complete_commands(name)
                if prefix is None
                else islice(self._complete_arguments(name, prefix), MAX_COMPLETION_COUNT)
            )
        return ()

    def _complete_commands(self, prefix: str) -> Iterator[Completion]:
        for command in self._ctx.commands:
            if name := next((name for name in (command.name, *command.aliases) if name.startswith(prefix)), None):
                text = f"{name} " if command.hint else name
                yield Completion(text, -len(prefix), f"{name} {command.hint}", command.summary)

    def _complete_arguments(self, name: str, prefix: str) -> Iterator[Completion]:
        if command := self._ctx.get_command_table(name).by_name.get(name):
            with suppress(OrchestratorError, OSError):  # Running the command will report the error.
                values = [
                    value for value in self._get_argument_values(command, prefix) if prefix.lower() in value.lower()
                ]
                for value in sorted(values, key=lambda value: not value.startswith(prefix)):
                    yield Completion(value, -len(prefix))

    def _get_argument_values(self, command: Command, prefix: str) -> Iterable[str]:
        if (cached := self._value_cache.get(command.name)) and time.monotonic() - cached[0] < CACHE_TTL_SECONDS:
            return cached[1]
        values = command.complete(self._ctx, prefix) if command.complete else ()
        if not isinstance(values, Coroutine):
            return values
        future, fetched = asyncio.run_coroutine_threadsafe(values, self._loop), []
        try:
            return (fetched := future.result(FETCH_TIMEOUT_SECONDS))
        finally:  # Cache failures too, so that a failing server is not queried on every key press.
            future.cancel()
            self._value_cache[command.name] = time.monotonic(), fetched

    def _complete_paths(self, prefix: str, length: int) -> Iterator[Completion]:
        paths = list_path_completions(self._ctx.controller.workspace, prefix)[:MAX_COMPLETION_COUNT]
        if query := prefix.lower():
            matches = (path for path in self._list_files() if query in path.lower())
            paths += heapq.nsmallest(
                MAX_COMPLETION_COUNT, matches, key=lambda path: (query not in os.path.basename(path).lower(), len(path))
            )
        for path in dict.fromkeys(paths):
            text = format_mention(path).removesuffix('"') if path.endswith("/") else format_mention(path) + " "
            yield Completion(text, -length, path)

    def _list_files(self) -> list[str]:
        root, now = self._ctx.controller.workspace.root, time.monotonic()
        if not (self._file_cache and self._file_cache[0] == root and now - self._file_cache[1] < CACHE_TTL_SECONDS):
            files = list(islice(IgnoreRules(root).walk_files(), MAX_FILE_COUNT))
            self._file_cache = (root, time.monotonic(), files)
        return self._file_cache[2]
