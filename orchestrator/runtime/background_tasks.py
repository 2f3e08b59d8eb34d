"""The file watcher and background indexer of a long-lived front end."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from orchestrator.process.child import Process
from orchestrator.protocol.errors import LimitReached, describe_error
from orchestrator.protocol.events import Notice, Sink
from orchestrator.protocol.messages import UserMessage
from orchestrator.retrieval.files import IndexableFiles
from orchestrator.runtime.scope import WorkspaceScope
from orchestrator.tools.hooks import AgentHooks, AuthorizedCall
from orchestrator.watch.change_queue import ChangeQueue
from orchestrator.watch.observer import WorkspaceObserver
from orchestrator.workspace.platform import build_self_command
from orchestrator.workspace.threads import run_in_thread

DEBOUNCE_SECONDS = 0.5
REINDEX_DELAY_SECONDS = 10


class _ChangeReportHooks(AgentHooks):
    def __init__(self, take_report: Callable[[], UserMessage | None]) -> None:
        self._take_report = take_report

    async def before_turn(self, message: UserMessage) -> Sequence[UserMessage]:
        return [report] if (report := self._take_report()) else []


class BackgroundTasks(AgentHooks):
    """Hooks into every agent in the checkout, to distinguish their changes from the user's."""

    def __init__(
        self, scope: WorkspaceScope, emit: Sink, on_burst: Callable[[], None], on_job_end: Callable[[], None]
    ) -> None:
        """`on_burst` is the debounced callback for external changes. It is called only if `is_reporting`."""
        self.feed = ChangeQueue(scope.workspace)
        self.is_reporting = False
        self.watch_method = "starting"
        self.is_indexing = False
        self._scope, self._emit, self._on_burst, self._on_job_end = scope, emit, on_burst, on_job_end
        self._loop = asyncio.get_running_loop()
        self._observer = WorkspaceObserver(
            scope.workspace.root,
            self._make_threadsafe(self._on_path_changed),
            self._make_threadsafe(self._switch_to_polling),
        )
        self._index_stale, self._polling_requested = asyncio.Event(), asyncio.Event()
        self._debounce_timer: asyncio.TimerHandle | None = None
        self._task = asyncio.create_task(self._run_tasks())
        self._jobs: dict[int, asyncio.Task[None]] = {}
        self.report_hooks = _ChangeReportHooks(lambda: self.feed.pop_report() if self.is_reporting else None)
        """Installed only on the main agent."""
        scope.hooks.append(self)

    def request_reindex(self) -> None:
        self._index_stale.set()

    async def close(self) -> None:
        tasks = [self._task, *self._jobs.values()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self._observer.stop()
        if self._debounce_timer:
            self._debounce_timer.cancel()

    async def _run_tasks(self) -> None:
        try:
            await run_in_thread(IndexableFiles(self._scope.workspace.root).list_paths)
        except LimitReached as error:
            self.watch_method = "off, as the workspace is too large"
            self._scope.warn(str(error))
            return
        await asyncio.gather(self._watch_workspace(), self._run_indexer())

    async def _watch_workspace(self) -> None:
        index = self._scope.index
        try:
            await run_in_thread(self._observer.start)
            index.mark_changed(None)
            index.is_watched, self.watch_method = True, "by events"
            await self._polling_requested.wait()
        except OSError as error:
            self._switch_to_polling(describe_error(error))
        with suppress(OSError):
            await run_in_thread(lambda: self._observer.start(polling=True))

    async def _run_indexer(self) -> None:
        """Index in a low-priority subprocess, to avoid slowing input handling or a local model."""
        scope = self._scope
        command = build_self_command("index", "--background", scope.settings.embedding_model or "")
        while scope.settings.background_index:
            self._index_stale.clear()
            self.is_indexing = True
            process = await scope.processes.start(command, scope.workspace.root)
            await process.wait()
            self.is_indexing = False
            if process.exit_code:
                scope.warn(f"Background indexing failed. {process.output.take(400).strip()}")
                return
            await self._index_stale.wait()
            await asyncio.sleep(REINDEX_DELAY_SECONDS)

    @asynccontextmanager
    async def around_tool_call(self, call: AuthorizedCall) -> AsyncIterator[None]:
        async with self.feed.track_effects(call.effects):
            try:
                yield
            finally:
                for job_id, (_, process) in self._scope.processes.jobs.items():
                    if job_id not in self._jobs:
                        self._jobs[job_id] = asyncio.create_task(self._follow_job(process))

    async def _follow_job(self, job: Process) -> None:
        """Suppress change events while `job` runs: its writes look like the user's, and would start endless turns."""
        with self.feed.suppress_events():
            await job.wait()
        self._on_job_end()

    def _on_path_changed(self, path: str, change_kind: str) -> None:
        self._scope.index.mark_changed(path)
        self._index_stale.set()
        if self.is_reporting:
            self.feed.add_event(path, change_kind)
            if self._debounce_timer:
                self._debounce_timer.cancel()
            self._debounce_timer = self._loop.call_later(DEBOUNCE_SECONDS, self._on_burst)

    def _switch_to_polling(self, reason: str) -> None:
        if not self._polling_requested.is_set():
            self._scope.index.is_watched, self.watch_method = False, f"by scanning ({reason})"
            self._emit(Notice(f"Watching for changes {self.watch_method}.", "info"))
            self._polling_requested.set()
            self._index_stale.set()

    def _make_threadsafe(self, function: Callable[..., None]) -> Callable[..., None]:
        def schedule_call(*arguments: str) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(function, *arguments)

        return schedule_call
