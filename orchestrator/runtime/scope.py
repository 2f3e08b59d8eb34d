"""The state that all agents in one checkout share."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from orchestrator.config.settings import Settings
from orchestrator.permissions.gate import Gate
from orchestrator.permissions.sandbox_policy import build_sandbox_limits
from orchestrator.permissions.worktree_settings import adapt_settings
from orchestrator.process.manager import Processes
from orchestrator.protocol.approval import Approver
from orchestrator.protocol.effects import Run
from orchestrator.retrieval.service import RetrievalService
from orchestrator.runtime.language_servers import LanguageServers
from orchestrator.sessions.store import SessionStore
from orchestrator.tools.hooks import AgentHooks
from orchestrator.workspace import presence
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.sensitive import is_restricted

if TYPE_CHECKING:
    from orchestrator.sessions.undo.service import UndoService

T = TypeVar("T")


class WorkspaceScope:
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        warn: Callable[[str], None],
        approver: Approver | None = None,
        *,
        yolo: bool = False,
        is_trusted: Callable[[], bool] = lambda: False,
    ) -> None:
        if workspace.worktree_origin:
            settings = adapt_settings(settings, workspace)
        self.workspace, self.settings, self.warn = workspace, settings, warn
        self.gate = Gate(workspace, settings, approver, yolo=yolo)
        self.processes = Processes(workspace, settings.credentials, lambda: build_sandbox_limits(workspace, settings))
        self.store = SessionStore(workspace, warn, settings.secrets, is_ephemeral=settings.ephemeral)
        self.index = RetrievalService(workspace, settings, self.gate.is_path_hidden)
        self.write_lock = asyncio.Lock()
        self.merge_lock = asyncio.Lock()
        """Held from planning a worktree's merge until it is applied."""
        self.hooks: list[AgentHooks] = []
        """Added to every coding agent that is created afterwards, such as the watcher's."""
        self.language_servers = LanguageServers(
            workspace, settings, self.processes, warn, is_trusted, suggests_trust=approver is not None
        )
        self._tasks: set[asyncio.Task[object]] = set()
        self._approver = approver
        self._registration: ExitStack | None = None

    def create_child(self, workspace: Workspace) -> "WorkspaceScope":
        """Return the scope of a sub-agent's worktree, with this one's permissions."""
        is_trusted = self.language_servers.is_trusted
        child = WorkspaceScope(workspace, self.settings, self.warn, self._approver, is_trusted=is_trusted)
        child.gate.rules.inherit_rules(self.gate.rules)
        child.processes.foreground = self.processes.foreground  # Steering and Ctrl+B reach its commands too.
        child.copy_mode(self)
        child.register_session()
        child.language_servers.suggests_trust = False
        return child

    def copy_mode(self, source: "WorkspaceScope") -> None:
        for name in ("profile", "yolo", "plan_mode", "accept_edits"):
            setattr(self.gate, name, getattr(source.gate, name))

    def register_session(self) -> None:
        """Mark the checkout as in use until `close`, and warn if another process uses it. Idempotent."""
        if self._registration:
            return
        self._registration = ExitStack()
        self._registration.enter_context(presence.register_session(self.workspace.root, self.warn))

    @cached_property
    def undo(self) -> "UndoService":
        from orchestrator.sessions.undo.service import UndoService

        capacity_bytes = self.settings.undo_store_mb * 2**20
        return UndoService(self.workspace, self.store, self.processes, capacity_bytes, self._find_targets, self.warn)

    def is_file_hidden(self, path: Path) -> bool:
        return is_restricted(path, self.gate.is_path_hidden)

    def start_task(self, coroutine: Coroutine[None, None, T]) -> asyncio.Task[T]:
        """Run `coroutine` in the background, until `close` at the latest."""
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        if self._registration:
            self._registration.close()
        for task in self._tasks:
            task.cancel()
        await self.language_servers.close()
        await self.processes.close()
        if "undo" in vars(self):
            await self.undo.close()

    def _find_targets(self, run: Run) -> list[Path]:
        from orchestrator.permissions.shell.targets import find_write_targets  # It loads the bash grammar.

        return find_write_targets(self.workspace, run)
