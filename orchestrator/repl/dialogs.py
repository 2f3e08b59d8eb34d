"""Choice, confirmation and text dialogs. Esc or Ctrl+C cancels with the answer None."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyPressEvent
from prompt_toolkit.keys import Keys
from rich.text import Text

from orchestrator.repl.editor import insert_pasted_text
from orchestrator.repl.glyphs import PROMPT
from orchestrator.repl.input_field import InputField
from orchestrator.repl.render.styled_text import ACCENT, BOLD, DIM, SEPARATOR, Painter, build_text
from orchestrator.repl.render.transcript import Transcript
from orchestrator.repl.screen import Screen

T = TypeVar("T")

MAX_VISIBLE_OPTIONS = 9
"""A longer list scrolls and is filtered by typing."""
GUARD_SECONDS, GUARD_SECONDS_WHILE_TYPING = 0.35, 1.0
"""How long the keyboard must be idle before a choice accepts keys."""


class Dialog(InputField, Generic[T]):
    hint = SEPARATOR.join(["Enter accepts", "Esc cancels"])

    def __init__(self, title: str, *, prompt: str = PROMPT, hidden: bool = False) -> None:
        super().__init__(Buffer(multiline=False), prompt=prompt, hidden=hidden)
        self.title = title
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.guard_deadline = 0.0
        self.on_escape(lambda _: self.set_answer(None))
        self.keys.add("c-c", eager=True)(lambda _: self.set_answer(None))
        self.keys.add("c-d", eager=True, filter=Condition(lambda: not self.buffer.text))(
            lambda _: self.set_answer(None)
        )

    @property
    def remaining_guard_seconds(self) -> float:
        """Seconds until the dialog stops discarding keys."""
        return max(self.guard_deadline - time.monotonic(), 0)

    def set_answer(self, answer: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)

    def render_rows(self, painter: Painter) -> list[Text]:
        return painter.wrap_with_margin(build_text((self.title, BOLD)))


class _TextDialog(Dialog[str]):
    def __init__(self, title: str, hidden: bool) -> None:
        super().__init__(title, hidden=hidden)
        self.keys.add("enter")(lambda _: self.set_answer(self.buffer.text.strip()))


class _ChoiceDialog(Dialog[int]):
    """A list of options, guarded against keys that were meant for the draft."""

    def __init__(self, title: str, options: Sequence[str], default: int, *, has_draft: bool, prompt: str) -> None:
        super().__init__(title, prompt=prompt)
        self._options, self._is_typing = options, has_draft
        self._selected_index = None if has_draft else default
        """Index into `_find_matches()`. While it is None, Enter does nothing."""
        self._was_rendered = False
        self._restart_guard()
        for key, step in (("up", -1), ("c-p", -1), ("down", 1), ("c-n", 1)):
            self.keys.add(key, eager=True)(lambda _, step=step: self._move_selection(step))
        for key in ("enter", "c-j"):
            self.keys.add(key, eager=True)(lambda _: self._accept_selection())

    def on_render(self) -> None:
        if not self._was_rendered:  # Printing a long diff can outlast the guard.
            self._was_rendered = True
            self._restart_guard()

    def render_rows(self, painter: Painter) -> list[Text]:
        rows, matches = super().render_rows(painter), self._find_matches()
        first = max(min((self._selected_index or 0) - MAX_VISIBLE_OPTIONS // 2, len(matches) - MAX_VISIBLE_OPTIONS), 0)
        for match_index, index in enumerate(matches[first : first + MAX_VISIBLE_OPTIONS], first):
            is_selected = match_index == self._selected_index
            style = DIM if self.remaining_guard_seconds else ACCENT if is_selected else ""
            number = f"{index + 1}. " if isinstance(self, _ShortcutDialog) else ""
            margin = build_text(("› " if is_selected else "  ", style), (number, DIM))
            rows += painter.wrap_with_margin(build_text((self._options[index], style)), margin)
        return rows

    def to_plain_line(self) -> str:
        return "" if self.remaining_guard_seconds else f"{self.hint} {super().to_plain_line()}"

    def _find_matches(self) -> list[int]:
        terms = self.buffer.text.casefold().split()
        return [index for index, option in enumerate(self._options) if all(term in option.casefold() for term in terms)]

    def _move_selection(self, step: int) -> None:
        if self.remaining_guard_seconds:
            self._reject_key()
        else:
            target = min(step, 0) if self._selected_index is None else self._selected_index + step
            self._selected_index = target % max(len(self._find_matches()), 1)

    def _accept_selection(self) -> None:
        if self.remaining_guard_seconds or self._selected_index is None or not (matches := self._find_matches()):
            self._reject_key()
        else:
            self.set_answer(matches[self._selected_index])

    def _reject_key(self) -> None:
        """Clear the selection and restart the guard, so that an Enter meant for the draft accepts nothing."""
        self._selected_index, self._is_typing = None, True
        self._restart_guard()

    def _restart_guard(self) -> None:
        self.guard_deadline = time.monotonic() + (GUARD_SECONDS_WHILE_TYPING if self._is_typing else GUARD_SECONDS)


class _FilterDialog(_ChoiceDialog):
    def __init__(self, title: str, options: Sequence[str], default: int, *, has_draft: bool) -> None:
        super().__init__(title, options, default, has_draft=has_draft, prompt=PROMPT)
        self.hint = f"Type to filter{SEPARATOR}{self.hint}"
        self.buffer.on_text_changed += lambda _: setattr(self, "_selected_index", 0)

    def render_rows(self, painter: Painter) -> list[Text]:
        return [
            *super().render_rows(painter),
            build_text((f"  {len(self._find_matches()):,} of {len(self._options):,}", DIM)),
        ]


class _ShortcutDialog(_ChoiceDialog):
    """A letter or digit selects an option. Enter accepts it, as does a timeout with no further key press."""

    def __init__(
        self, title: str, options: Sequence[str], default: int, letters: str, enter_required: str, *, has_draft: bool
    ) -> None:
        super().__init__(title, options, default, has_draft=has_draft, prompt="")
        self.hint = f"{'/'.join(letters.replace(' ', '')) or 'A number'} or ↑↓{SEPARATOR}{self.hint}"
        self._shortcuts = {str(index + 1): index for index in range(len(options))}
        self._shortcuts |= {letter: index for index, letter in enumerate(letters) if letter != " "}
        self._enter_required = {self._shortcuts[letter] for letter in enter_required}
        self._shortcut_timer: asyncio.TimerHandle | None = None
        # Eager, so that it also takes the editing keys and pastes, which have more specific default bindings.
        self.keys.add(Keys.Any, eager=True)(self._handle_key)

    def to_plain_line(self) -> str:
        selection = (
            "" if self.remaining_guard_seconds or self._selected_index is None else f"[{self._selected_index + 1}]"
        )
        return super().to_plain_line() + selection

    def _handle_key(self, event: KeyPressEvent) -> None:
        index = None if event.key_sequence[0].key == Keys.BracketedPaste else self._shortcuts.get(event.data.lower())
        if index is None or self.remaining_guard_seconds or self._shortcut_timer:
            self._reject_key()
        else:
            self._selected_index = index
            self._shortcut_timer = asyncio.get_running_loop().call_later(
                GUARD_SECONDS_WHILE_TYPING, self._on_shortcut_timeout
            )

    def _on_shortcut_timeout(self) -> None:
        self._shortcut_timer = None
        if not self._is_typing and self._selected_index not in self._enter_required:
            self._accept_selection()

    def _move_selection(self, step: int) -> None:
        self._cancel_shortcut()
        super()._move_selection(step)

    def _reject_key(self) -> None:
        self._cancel_shortcut()
        super()._reject_key()

    def _cancel_shortcut(self) -> None:
        if self._shortcut_timer:
            self._shortcut_timer.cancel()
        self._shortcut_timer = None


class _DismissibleDialog(_ShortcutDialog):
    """Text that is not a single shortcut goes to `draft`, and closes the dialog with the default answer."""

    def __init__(
        self, title: str, options: Sequence[str], default: int, letters: str, enter_required: str, draft: Buffer
    ) -> None:
        super().__init__(title, options, default, letters, enter_required, has_draft=bool(draft.text))
        self._default, self._draft, self._shortcut_text = default, draft, ""

    def _handle_key(self, event: KeyPressEvent) -> None:
        super()._handle_key(event)
        is_paste = event.key_sequence[0].key == Keys.BracketedPaste
        if not (is_paste or event.data.isprintable()):
            self._shortcut_text = ""
        elif self._selected_index is not None:
            self._shortcut_text = event.data
        else:
            insert_pasted_text(self._draft, self._shortcut_text + event.data)
            self._shortcut_text = ""
            self.set_answer(self._default)


class Dialogs:
    """Shows one dialog at a time instead of the editor, preserving the draft."""

    def __init__(self, screen: Screen, transcript: Transcript) -> None:
        self.current: Dialog[str] | Dialog[int] | None = None
        self.on_cancel: Callable[[], None] = lambda: None
        self._screen, self._transcript = screen, transcript
        self._lock = asyncio.Lock()

    async def ask_choice(
        self,
        title: str,
        options: Sequence[str],
        *,
        default: int = 0,
        letters: str = "",
        enter_required: str = "",
        is_filterable: bool = False,
        closes_on_typing: bool = False,
    ) -> int | None:
        """Return the index of the chosen option. `letters` has a shortcut for each option, or a space for none.

        `enter_required` lists the letters of options with a permanent effect, which only Enter accepts. With
        `closes_on_typing`, other text goes to the draft and chooses `default`.
        """
        async with self._lock:
            has_draft = bool(self._screen.editor.buffer.text)
            dialog: _ChoiceDialog
            if is_filterable or len(options) > MAX_VISIBLE_OPTIONS:
                dialog = _FilterDialog(title, options, default, has_draft=has_draft)
            elif closes_on_typing:
                dialog = _DismissibleDialog(
                    title, options, default, letters, enter_required, self._screen.editor.buffer
                )
            else:
                dialog = _ShortcutDialog(title, options, default, letters, enter_required, has_draft=has_draft)
            self.current = dialog
            return await self._show_dialog(dialog)

    async def ask_confirmation(self, title: str, *, default: bool = False, enter_required: bool = False) -> bool:
        index = await self.ask_choice(
            title,
            ["Yes", "No"],
            default=0 if default else 1,
            letters="yn",
            enter_required="y" if enter_required else "",
        )
        return index == 0

    async def ask_text(self, title: str, *, hidden: bool = False) -> str | None:
        """Return one line of input, which is not stored in the history."""
        async with self._lock:
            self.current = dialog = _TextDialog(title, hidden)
            return await self._show_dialog(dialog)

    async def _show_dialog(self, dialog: Dialog[T]) -> T | None:
        if not self._screen.writer.shows_live_rows:
            self._transcript.add_lines(dialog.render_rows(self._transcript.painter))
        try:
            with self._screen.focus_field(dialog):
                if (answer := await dialog.answer) is None:
                    self.on_cancel()
                return answer
        finally:
            self.current = None
