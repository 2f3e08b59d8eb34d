"""The prompt_toolkit application: live rows, the input field and the status line.

It handles only ANSI strings, so that it can be shown before rich or the controller is imported.
"""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.layout import DynamicContainer, HSplit, Layout, VerticalAlign, Window

from orchestrator.repl.ansi_rows import AnsiRows
from orchestrator.repl.editor import Editor
from orchestrator.repl.input_field import InputField
from orchestrator.repl.startup_prompt import StartupState
from orchestrator.repl.writers import Frame, create_writer

if sys.platform != "win32":
    from orchestrator.repl.terminal_input import TerminalInput

FRAME_SECONDS = 1 / 15
ESCAPE_TIMEOUT_SECONDS = 0.025
"""Timeout for distinguishing Esc from the start of an escape sequence."""


class Screen:
    def __init__(self, startup_state: StartupState) -> None:
        self.editor = Editor()
        self.writer = create_writer(sys.stdout)
        self.build_frame: Callable[[], Frame] = lambda: Frame([], [""], [])
        """Called before each repaint."""
        self._field: InputField = self.editor
        self._typeahead, self._rows_to_reuse = startup_state
        self._above, self._below = AnsiRows(), AnsiRows()
        self._repaint_timer: asyncio.TimerHandle | None = None
        self._last_paint_time = 0.0
        self._input = None
        if sys.platform != "win32":  # On Windows, prompt_toolkit's own input recognises pastes.
            self._input = TerminalInput(bracketed_paste_enabled=self.writer.shows_live_rows)
        parts = [self._above, DynamicContainer(lambda: self._field.container), self._below]
        self._app: Application[None] = Application(
            Layout(HSplit(parts, align=VerticalAlign.TOP), self.editor.window),
            input=self._input,
            output=self.writer.output,
            include_default_pygments_style=False,
            erase_when_done=True,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None if hasattr(signal, "SIGWINCH") else 0.5,
            before_render=self._begin_frame,
            after_render=self._end_frame,
        )
        self._app.ttimeoutlen = ESCAPE_TIMEOUT_SECONDS

    @property
    def columns(self) -> int:
        return self.writer.output.get_size().columns

    @property
    def rows(self) -> int:
        return self.writer.output.get_size().rows

    async def run(self, main: Callable[[], Coroutine[Any, Any, int]]) -> int:
        """Show the screen for as long as `main` runs, which starts after the first paint."""
        with self._app.input.raw_mode():
            if self._input:
                store_typeahead(self._input, self._input.read_startup_keys(self._typeahead))
                asyncio.get_running_loop().add_signal_handler(signal.SIGCONT, self._on_sigcont)
            app_task = asyncio.create_task(self._app.run_async(set_exception_handler=False, handle_sigint=False))
            main_task = asyncio.create_task(main())
            app_task.add_done_callback(lambda _: main_task.cancel())
            try:
                return await main_task
            finally:
                if self._app.is_running and not self._app.is_done:
                    self._app.exit()
                with suppress(EOFError):
                    await app_task

    def schedule_repaint(self, delay: float = 0) -> None:
        """Schedule a repaint after `delay` seconds, and at least FRAME_SECONDS after the previous one."""
        loop = asyncio.get_running_loop()
        deadline = max(self._last_paint_time + FRAME_SECONDS, loop.time() + delay if delay else 0)
        if self._repaint_timer is None or deadline < self._repaint_timer.when():
            self._cancel_repaint()
            self._repaint_timer = loop.call_at(deadline, self._app.invalidate)

    def repaint_now(self) -> None:
        self._app.invalidate()

    @contextmanager
    def focus_field(self, field: InputField) -> Iterator[None]:
        """Temporarily replace the editor with `field`, preserving the draft."""
        previous_window = self._app.layout.current_window
        self._show_field(field, field.window)
        try:
            yield
        finally:
            self._show_field(self.editor, previous_window)

    def _show_field(self, field: InputField, window: Window) -> None:
        self._field = field
        self._app.layout.current_window = window
        self._app.layout.update_parents_relations()
        self._app.invalidate()

    def _on_sigcont(self) -> None:
        """Restore raw mode and repaint: while the process was stopped, the shell reset the terminal and wrote to it."""
        if self._input and self._app.is_running and self._input.restore_raw_mode():
            self._app.renderer.reset()
            self._app.invalidate()

    def _cancel_repaint(self) -> None:
        if self._repaint_timer:
            self._repaint_timer.cancel()
        self._repaint_timer = None

    def _begin_frame(self, app: Application[None]) -> None:
        self._cancel_repaint()
        frame = self.build_frame()
        if self._rows_to_reuse:
            app.output.write_raw("\r")
            app.output.cursor_up(self._rows_to_reuse)
            self._rows_to_reuse = 0
        self._above.rows, self._below.rows = frame.above, frame.below
        self.writer.begin_frame(frame, app.renderer)

    def _end_frame(self, app: Application[None]) -> None:
        self.writer.end_frame("" if app.is_done else self._field.to_plain_line())
        self._field.on_render()
        self._last_paint_time = asyncio.get_running_loop().time()
