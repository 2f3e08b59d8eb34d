"""A text input widget: prompt, buffer and key bindings."""

from collections.abc import Callable, Sequence

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples, fragment_list_to_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, Container, Dimension, SearchBufferControl, Window
from prompt_toolkit.layout.processors import (
    PasswordProcessor,
    Processor,
    TabsProcessor,
    Transformation,
    TransformationInput,
)

from orchestrator.repl.glyphs import PROMPT

PROMPT_STYLE = "ansicyan bold"


class LongLineProcessor(Processor):
    """Renders only the part of a line that can be visible, since later processors and wrapping work per character."""

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        fragments, document = transformation_input.fragments, transformation_input.document
        size = get_app().output.get_size()
        margin = max(size.rows // 3, 1) * size.columns
        text = fragment_list_to_text(fragments)
        if len(text) <= 2 * margin:
            return Transformation(fragments)
        line_offset = transformation_input.lineno - document.cursor_position_row
        anchor = document.cursor_position_col if line_offset == 0 else len(text) if line_offset < 0 else 0
        # A multiple of `margin`, so that the rows do not shift at every key.
        start = max(anchor // margin - 1, 0) * margin
        visible_text = text[start : start + 3 * margin]
        return Transformation(
            [("", visible_text)],
            source_to_display=lambda index: min(max(index - start, 0), len(visible_text)),
            display_to_source=lambda index: index + start,
        )


class InputField:
    def __init__(
        self,
        buffer: Buffer,
        *,
        prompt: str = PROMPT,
        hidden: bool = False,
        processors: Sequence[Processor] = (),
        search: SearchBufferControl | None = None,
    ) -> None:
        self.buffer, self.keys = buffer, KeyBindings()
        self._prompt, self._is_hidden = prompt, hidden
        control = BufferControl(
            buffer,
            input_processors=[
                LongLineProcessor(),
                PasswordProcessor() if hidden else TabsProcessor(char1=" ", char2=" "),
                *processors,
            ],
            search_buffer_control=search,
            preview_search=True,
            key_bindings=self.keys,
        )
        self.window = Window(
            control,
            height=lambda: Dimension(min=1, max=max(get_app().output.get_size().rows // 3, 1)),
            wrap_lines=True,
            dont_extend_height=True,
            always_hide_cursor=not prompt,
            get_line_prefix=self._get_line_prefix,
        )
        self.container: Container = self.window
        self.keys.add("c-z", eager=True)(lambda event: event.app.suspend_to_background())

    def on_render(self) -> None:
        """Handle a repaint that showed this field. Subclasses may override this."""

    def on_escape(self, handler: Callable[[KeyPressEvent], None]) -> None:
        # Alt+key arrives as Esc followed by the key. If no key is queued after Esc, handle it without a timeout.
        is_last_key = Condition(lambda: not get_app().key_processor.input_queue)
        self.keys.add("escape", eager=is_last_key)(handler)

    def to_plain_line(self) -> str:
        return self._prompt + ("*" * len(self.buffer.text) if self._is_hidden else self.buffer.text)

    def _get_line_prefix(self, line: int, wrap_count: int) -> StyleAndTextTuples:
        return [("", " " * len(self._prompt)) if line or wrap_count else (PROMPT_STYLE, self._prompt)]
