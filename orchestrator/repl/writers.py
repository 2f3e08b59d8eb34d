"""Terminal writers that send each repaint in a single write."""

import os
from typing import NamedTuple, TextIO, cast

from prompt_toolkit.output import DummyOutput, Output, create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.renderer import Renderer
from prompt_toolkit.utils import get_cwidth

from orchestrator.protocol.text import escape_control_characters, strip_escapes
from orchestrator.repl.glyphs import adapt_to_encoding
from orchestrator.repl.startup_prompt import can_move_cursor

BEGIN_UPDATE, END_UPDATE = "\x1b[?2026h", "\x1b[?2026l"
PASTE_ON, PASTE_OFF = "\x1b[?2004h", "\x1b[?2004l"
ERASE_DOWN, ERASE_DOWN_FROM_SECOND_COLUMN = "\x1b[J", "\x1b[K\x1b[C\x1b[J\r"
"""tmux treats an erase from the top left corner as `clear`, and copies the live rows into its scrollback."""
REWRAPPING_TERMINALS = ("TMUX", "TERM_PROGRAM", "VTE_VERSION", "KITTY_PID", "KONSOLE_VERSION", "WT_SESSION")
"""Environment variables set by terminals that rewrap long rows when the window narrows."""
REWRAPPING_TERM_PREFIXES = ("tmux", "screen", "xterm-kitty", "xterm-ghostty", "alacritty", "foot", "wezterm")
"""Their values of TERM, which is the only one of these variables that ssh and sudo pass on."""


class Frame(NamedTuple):
    """ANSI lines for one repaint: `finished` goes to scrollback; `above` and `below` surround the input."""

    finished: list[str]
    above: list[str]
    below: list[str]


class _BufferedStdout:
    """A stdout wrapper that can defer prompt_toolkit's many small flushes."""

    def __init__(self, stdout: TextIO) -> None:
        self.fileno, self.isatty, self.encoding = stdout.fileno, stdout.isatty, stdout.encoding
        self.is_flush_deferred = False
        self.pending_text = ""
        self._stdout = stdout

    def write(self, text: str) -> None:
        self.pending_text += text

    def flush(self) -> None:
        if not self.is_flush_deferred:
            text, self.pending_text = self.pending_text.replace(ERASE_DOWN, ERASE_DOWN_FROM_SECOND_COLUMN), ""
            try:
                self._stdout.write(adapt_to_encoding(text, self.encoding))
                self._stdout.flush()
            except OSError:  # The terminal is closed, and SIGHUP will end the program.
                # Python flushes stdout again at shutdown, and exits with code 120 if that fails.
                with open(os.devnull, "wb") as null_device:
                    os.dup2(null_device.fileno(), self.fileno())


class InlineWriter:
    shows_live_rows = True

    def __init__(self, stdout: TextIO) -> None:
        self._stream = _BufferedStdout(stdout)
        self.output = create_output(cast(TextIO, self._stream))
        if isinstance(self.output, Vt100_Output):
            self.output.enable_cpr = False  # Only a layout that fills the screen needs the cursor's position.
        self._columns, self._above = 0, list[str]()

    def begin_frame(self, frame: Frame, renderer: Renderer) -> None:
        self._stream.is_flush_deferred = True
        columns = self.output.get_size().columns
        if columns < self._columns and _does_terminal_rewrap():
            self._erase_rewrapped(columns, renderer)
        self._columns, self._above = columns, frame.above
        if frame.finished:
            renderer.erase()
            self.output.write_raw("\r\n".join(frame.finished) + "\r\n")

    def end_frame(self, input_line: str) -> None:
        self.output.flush()
        text = self._stream.pending_text
        if PASTE_ON in text:  # Erasing briefly disables bracketed paste, so a paste would arrive as keys.
            text = text.replace(PASTE_OFF, "")
        self._stream.pending_text, self._stream.is_flush_deferred = BEGIN_UPDATE + text + END_UPDATE, False
        self._stream.flush()

    def ring_bell(self) -> None:
        self.output.bell()

    def _erase_rewrapped(self, columns: int, renderer: Renderer) -> None:
        """Erase the live rows, including the extra rows from rewrapping, which prompt_toolkit does not track."""
        renderer.erase()
        self.output.cursor_up(sum(max(get_cwidth(strip_escapes(row)) - 1, 0) // columns for row in self._above))
        self.output.erase_down()


class PlainWriter:
    """Writes finished lines and a single input line, for terminals without cursor movement."""

    shows_live_rows = False

    def __init__(self, stdout: TextIO) -> None:
        self.output: Output = DummyOutput()
        self._stream = _BufferedStdout(stdout)
        self._shown_line = ""

    def begin_frame(self, frame: Frame, renderer: Renderer) -> None:
        if frame.finished:
            self._show_line("")
            self._stream.write(strip_escapes("\n".join(frame.finished)) + "\n")

    def end_frame(self, input_line: str) -> None:
        start = 1 - self.output.get_size().columns
        self._show_line(escape_control_characters(input_line[start:]).replace("\n", " ")[start:])
        self._stream.flush()

    def ring_bell(self) -> None:
        self._stream.write("\a")

    def _show_line(self, line: str) -> None:
        if not line.startswith(self._shown_line):
            self._stream.write(f"\r{' ' * get_cwidth(self._shown_line)}\r")
            self._shown_line = ""
        self._stream.write(line.removeprefix(self._shown_line))
        self._shown_line = line


def create_writer(stdout: TextIO) -> InlineWriter | PlainWriter:
    return InlineWriter(stdout) if can_move_cursor() else PlainWriter(stdout)


def _does_terminal_rewrap() -> bool:
    has_variable = any(name in os.environ for name in REWRAPPING_TERMINALS)
    return has_variable or os.environ.get("TERM", "").startswith(REWRAPPING_TERM_PREFIXES)
