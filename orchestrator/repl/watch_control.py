"""Report file watcher changes to the model."""

import time
from collections.abc import Awaitable, Callable

from orchestrator.protocol.prompts import Prompt
from orchestrator.protocol.text import format_count
from orchestrator.repl.interface import Interface
from orchestrator.runtime.controller import SessionController


class WatchControl:
    def __init__(
        self,
        controller: SessionController,
        ui: Interface,
        run_turn: Callable[[Prompt], Awaitable[object]],
        enqueue_work: Callable[[Callable[[], Awaitable[object]]], None],
    ) -> None:
        """`enqueue_work` schedules a callback to run when the REPL is idle."""
        launch = controller.launch
        self.tasks = controller.start_watcher(self._on_files_changed, ui.schedule_repaint)
        self.tasks.is_reporting = launch.watch or bool(launch.watch_mode) or launch.preferences.watch_enabled
        self.watch_mode = launch.watch_mode or launch.preferences.watch_mode
        self.suppress_events = self.tasks.feed.suppress_events
        self._controller, self._ui, self._run_turn, self._enqueue_work = controller, ui, run_turn, enqueue_work
        self._last_reply_time = 0.0

    def on_reply_finished(self) -> None:
        self._last_reply_time = time.time()

    def on_turn_ended(self) -> None:
        """Suppress events for files written by `turn_end` hooks, which would otherwise start turns endlessly."""
        if self._last_reply_time and self._controller.settings.hooks.turn_end:
            self.tasks.feed.suppress_events_since(self._last_reply_time)
        self._last_reply_time = 0.0

    async def report_changes(self) -> bool:
        """Start a turn that reports the pending changes. Return False if there are none."""
        count = len(self.tasks.feed.get_pending_changes())
        if report := self.tasks.feed.pop_report():
            self._ui.show_note(f"Reporting {format_count(count, 'changed file')} to the model.")
            await self._run_turn(Prompt(report.text, is_note=True))
        return bool(report)

    def _on_files_changed(self) -> None:
        if self.watch_mode != "auto" or not self.tasks.feed.get_pending_changes():
            return
        if self._controller.is_in_turn:
            if report := self.tasks.feed.pop_report():
                self._controller.add_note(report.text)
        elif self.tasks.feed.is_urgent:
            self._enqueue_work(self.report_changes)
