"""The message editor: its draft and key bindings."""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from itertools import takewhile

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import HSplit
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor
from prompt_toolkit.widgets import SearchToolbar

from orchestrator.repl.entries import QUEUE_PREFIX, escape_message, is_command
from orchestrator.repl.input_field import InputField
from orchestrator.repl.input_history import JsonLinesHistory
from orchestrator.workspace.paths import get_user_directory


def insert_pasted_text(draft: Buffer, text: str) -> None:
    """Insert `text`, escaping a leading "!": only one that is typed into the editor starts a shell command."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not draft.document.text_before_cursor.strip("\n") and text.lstrip("\n").startswith("!"):
        text = escape_message(text)
    draft.insert_text(text)


class EditorAction(Enum):
    CYCLE_MODE = auto()
    EDIT_DRAFT = auto()
    PAGE_OUTPUT = auto()
    BACKGROUND_COMMAND = auto()
    EXIT = auto()


class Editor(InputField):
    def __init__(self) -> None:
        self.submissions: asyncio.Queue[str | EditorAction] = asyncio.Queue()
        """Submitted entries and actions. They queue here while the REPL is still loading."""
        self.interrupt: Callable[[], None] | None = None
        """Interrupts the running work. None while idle."""
        self.is_command_running: Callable[[], bool] = lambda: False
        self.held_entries: list[str] = []
        """Restored entries from the first command on. They stay out of the draft, where text could join a command."""
        self.completer: Completer | None = None
        self.external_environment: dict[str, str] = {}
        """Environment for the external editor and the pager."""
        self.is_multiline = False
        """Whether Enter starts a new line, and Alt+Enter sends."""
        self.input_history = JsonLinesHistory(get_user_directory() / "history.jsonl")
        buffer = Buffer(
            history=self.input_history,
            completer=DynamicCompleter(lambda: self.completer),
            complete_while_typing=True,
        )
        search = SearchToolbar(
            backward_search_prompt="  search: ", forward_search_prompt="  search: ", ignore_case=True
        )
        placeholder = ConditionalProcessor(
            AfterInput(self._get_placeholder, style="dim"), Condition(lambda: not buffer.text)
        )
        super().__init__(buffer, processors=[placeholder], search=search.control)
        self.container = HSplit([self.window, search])
        self._bind_keys()

    def set_draft(self, text: str) -> None:
        self.buffer.document = Document(text)

    def restore_messages(self, texts: list[str]) -> None:
        """Prepend undelivered messages to the draft."""
        self.restore_entries([escape_message(text) for text in texts])

    def restore_entries(self, entries: list[str]) -> None:
        """Restore `entries` that were submitted but never ran, preserving their order."""
        self.held_entries[:0] = entries
        self._move_held_messages_to_draft()

    def _move_held_messages_to_draft(self) -> None:
        messages = list(takewhile(lambda entry: not is_command(entry), self.held_entries))
        if messages and not is_command(self.buffer.text):
            del self.held_entries[: len(messages)]
            self.set_draft("\n".join(filter(None, [*messages, self.buffer.text])))

    def _get_placeholder(self) -> str:
        if self.held_entries:
            return "Enter submits the first waiting entry" + ("" if self.interrupt else ", Ctrl+C discards them")
        return "Type to steer" if self.interrupt else "Message, /command, @file or !shell"

    def _bind_keys(self) -> None:
        bind, is_empty = self.keys.add, Condition(lambda: not self.buffer.text)
        bind("enter")(self._on_enter)
        bind("escape", "enter")(lambda _: self._submit_draft() if self.is_multiline else self._insert_newline())
        bind("c-j")(lambda _: self._insert_newline())
        bind("tab")(self._on_tab)
        bind("s-tab")(lambda _: self.submissions.put_nowait(EditorAction.CYCLE_MODE))
        bind("c-d", filter=is_empty)(lambda _: self.submissions.put_nowait(EditorAction.EXIT))
        bind("c-o")(lambda _: self.submissions.put_nowait(EditorAction.PAGE_OUTPUT))
        bind("c-b", filter=Condition(lambda: self.is_command_running()))(
            lambda _: self.submissions.put_nowait(EditorAction.BACKGROUND_COMMAND)
        )
        bind("c-q")(lambda _: self._submit_draft(is_follow_up=True))
        bind("c-c")(lambda _: (self.interrupt or self._clear_draft)())
        bind(Keys.BracketedPaste)(lambda event: insert_pasted_text(self.buffer, event.data))
        self.on_escape(lambda _: (self.interrupt or self.buffer.cancel_completion)())
        for keys in (["c-g"], ["c-x", "c-e"]):
            bind(*keys)(lambda _: self.submissions.put_nowait(EditorAction.EDIT_DRAFT))

    def _on_enter(self, _: KeyPressEvent) -> None:
        state, text = self.buffer.complete_state, self.buffer.text
        if state and state.current_completion and not text.startswith("/"):
            self._accept_completion()
        elif self.is_multiline and (text or not self.held_entries) and not (text.startswith("/") and "\n" not in text):
            self._insert_newline()
        else:
            self._submit_draft()

    def _insert_newline(self) -> None:
        self.buffer.insert_text("\n")

    def _submit_draft(self, *, is_follow_up: bool = False) -> None:
        if text := self.buffer.text.rstrip().lstrip("\n"):
            self.submissions.put_nowait(QUEUE_PREFIX + text if is_follow_up and not is_command(text) else text)
        elif self.held_entries:
            self.submissions.put_nowait(self.held_entries.pop(0))
        self.buffer.reset(append_to_history=bool(text))
        self._move_held_messages_to_draft()

    def _clear_draft(self) -> None:
        if not self.buffer.text:
            self.held_entries.clear()
        self.buffer.reset()

    def _on_tab(self, _: KeyPressEvent) -> None:
        if self.buffer.complete_state:
            self._accept_completion()
        else:
            self.buffer.start_completion(select_first=True)

    def _accept_completion(self) -> None:
        if (state := self.buffer.complete_state) and state.completions:
            self.buffer.apply_completion(state.current_completion or state.completions[0])
