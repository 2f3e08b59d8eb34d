"""Tell the model and the user about the errors that a language server finds after edits."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.effects import Remove, Write
from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.events import Notice, Sink
from orchestrator.protocol.messages import UserMessage
from orchestrator.protocol.text import format_count, replace_surrogates, strip_escapes
from orchestrator.runtime.scope import WorkspaceScope
from orchestrator.tools.hooks import Accept, AgentHooks, AuthorizedCall, Retry
from orchestrator.workspace.grammars import MAX_PARSED_BYTES

if TYPE_CHECKING:
    from orchestrator.navigation.new_errors import CodeError

WAIT_SECONDS = 1.5
"""A slower check continues in the background, and is reported at a later step."""
MAX_LISTED_ERRORS = 10
MAX_MESSAGE_CHARS = 300


class DiagnosticHooks(AgentHooks):
    """Checks once for each reply, so that an error which its next edit fixes is never reported."""

    def __init__(self, scope: WorkspaceScope, emit: Sink) -> None:
        self._scope, self._emit = scope, emit
        self._old_texts: dict[str, str | None] = {}
        """By path, the text before the first unchecked edit."""
        self._check: asyncio.Task[list[CodeError]] | None = None
        self._has_retried = False

    async def before_turn(self, message: UserMessage) -> Sequence[UserMessage]:
        self._cancel_check()  # The user may have edited or undone something.
        self._has_retried = False
        return ()

    @asynccontextmanager
    async def around_tool_call(self, call: AuthorizedCall) -> AsyncIterator[None]:
        if not call.is_read_only:
            self._cancel_check()
        for effect in call.effects:
            if isinstance(effect, Write | Remove):
                self._record_old_text(call.ctx.workspace.resolve(effect.path))
        yield

    async def before_request(self) -> Sequence[UserMessage]:
        report = await self._take_report(0 if self._check else WAIT_SECONDS)
        return [UserMessage(report, note=True)] if report else ()

    async def before_finish(self, answer: str) -> Accept | Retry:
        if (report := await self._take_report(WAIT_SECONDS)) and not self._has_retried:
            self._has_retried = True
            return Retry(report)
        return Accept()

    def _record_old_text(self, file: Path) -> None:
        if not file.is_relative_to(root := self._scope.workspace.root):
            return
        path = file.relative_to(root).as_posix()
        pool = None if path in self._old_texts else self._scope.language_servers.get_pool(path)
        if pool and (spec := pool.find_spec(path)) and not (self._scope.is_file_hidden(file) or _is_oversized(file)):
            self._old_texts[path] = self._read_text(path)
            pool.start_server(spec)

    def _read_text(self, path: str) -> str | None:
        from orchestrator.retrieval.definitions import read_source

        root = self._scope.workspace.root
        return read_source(root, path) if (root / path).is_file() else None

    def _cancel_check(self) -> None:
        if self._check:
            self._check.cancel()
            self._check = None

    async def _take_report(self, timeout: float) -> str:
        if not self._old_texts:
            return ""
        self._check = self._check or self._scope.start_task(self._find_errors())
        if not (await asyncio.wait([self._check], timeout=timeout))[0]:
            return ""
        errors, self._check, self._old_texts = self._check.result(), None, {}
        if not errors:
            return ""
        report = redact_credentials(_format_errors(errors), self._scope.settings.secrets)
        self._emit(Notice(report))
        return f"{report}\nFix them, unless your next edits do."

    async def _find_errors(self) -> "list[CodeError]":
        from orchestrator.navigation.dependents import TextChange
        from orchestrator.navigation.new_errors import find_new_errors

        pool, errors = self._scope.language_servers.pool, []
        changes = {
            path: TextChange(old, self._read_text(path))
            for path, old in self._old_texts.items()
            if not _is_oversized(self._scope.workspace.root / path)
        }
        for spec in pool.specs:
            if own := {
                path: each for path, each in changes.items() if each.old != each.new and pool.find_spec(path) is spec
            }:
                with suppress(ToolError, OSError):  # The pool reports a failed server.
                    async with pool.use_client(spec) as client:
                        errors += await find_new_errors(client, own, self._scope.is_file_hidden)
        return errors


def _is_oversized(file: Path) -> bool:
    """`read_source` returns such a file as empty, which would break all its importers."""
    return file.is_file() and file.stat().st_size > MAX_PARSED_BYTES


def _format_errors(errors: "Sequence[CodeError]") -> str:
    rows = [
        f"{each.path}:{each.line_number}: {' '.join(strip_escapes(each.message).split())[:MAX_MESSAGE_CHARS]}"
        for each in errors[:MAX_LISTED_ERRORS]
    ]
    rows += [f"and {len(errors) - len(rows):,} more"] if len(errors) > len(rows) else []
    return replace_surrogates("\n".join([f"The edits introduced {format_count(len(errors), 'error')}:", *rows]))
