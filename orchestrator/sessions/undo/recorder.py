"""Record the file changes of each tool call, saving the earlier state before the call runs."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from orchestrator.process.manager import Processes
from orchestrator.protocol.effects import Effect, Remove, Run, Write
from orchestrator.sessions.file_state import Change, is_equivalent
from orchestrator.sessions.undo.affected_paths import list_affected_paths, save_affected_paths
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.change_log import Author, ChangeLog
from orchestrator.sessions.undo.comparison import Comparison
from orchestrator.sessions.undo.history import History
from orchestrator.sessions.undo.locks import lock_paths
from orchestrator.sessions.undo.observer import WorkspaceObserver
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.threads import run_in_thread


class Recorder:
    """Records the paths that a call declares. `observer` records the calls that may change any path."""

    def __init__(
        self,
        workspace: Workspace,
        history: History,
        blobs: BlobStore,
        processes: Processes,
        find_targets: Callable[[Run], list[Path]],
        warn: Callable[[str], None],
    ) -> None:
        self._workspace, self._blobs = workspace, blobs
        self._log = ChangeLog(workspace, history, warn)
        self.recent_changes = self._log.recent_changes
        self.observer = WorkspaceObserver(workspace, self._log, blobs, processes, find_targets)

    @asynccontextmanager
    async def record_call(self, author: Author, effects: Sequence[Effect]) -> AsyncIterator[None]:
        paths = self._workspace.get_changed_paths(effect for effect in effects if isinstance(effect, Write | Remove))
        async with (
            self.observer.observe_call(author, effects)
            if self._workspace.get_changed_paths(effects) is None
            else nullcontext(),
            self._record_paths(author, paths) if paths else nullcontext(),
        ):
            yield

    @asynccontextmanager
    async def _record_paths(self, author: Author, roots: list[Path]) -> AsyncIterator[None]:
        checkpoint_id = os.urandom(6).hex()
        async with lock_paths(roots):
            try:
                before = await run_in_thread(lambda: save_affected_paths(roots, self._blobs))
                if not all(self.observer.is_untouched(path, state) for path, state in before.items()):
                    await self.observer.flush()  # The commands' change came first, and must be recorded first.
                self._log.append_saved_states(author, checkpoint_id, before)
            except OSError as error:
                self._log.append_omission(author, f"The change to {self._workspace.format_path(roots[0])}", error)
                before, roots = {}, []
            try:
                yield
            finally:
                before |= {path: None for path in list_affected_paths(roots) if path not in before}
                after = self._blobs.read_states(before, save=False)
                self.observer.accept_tool_writes(roots, before)
                changed = [path for path in before if not is_equivalent(before[path], after[path])]
                changes = tuple(
                    Change.from_name(self._workspace.format_path(path), before[path], after[path]) for path in changed
                )
                self._blobs.save_results(self._workspace.root, changes)
                self.recent_changes.get_turn(author.origin).add_changes(changes, is_from_commands=False)
                self._log.append_changes(author, checkpoint_id, Comparison(changes))
