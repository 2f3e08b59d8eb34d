"""A prompt_toolkit container for rows that are already wrapped and styled."""

from functools import lru_cache

from prompt_toolkit.formatted_text import ANSI, to_formatted_text
from prompt_toolkit.layout import Container, Dimension
from prompt_toolkit.layout.mouse_handlers import MouseHandlers
from prompt_toolkit.layout.screen import Char, Screen, WritePosition

_create_cell = lru_cache(maxsize=4096)(Char)


class AnsiRows(Container):
    """Displays the last of `rows` that fit. Unlike a `Window`, it does not lay out an unchanged row again."""

    def __init__(self) -> None:
        self.rows: list[str] = []

    def reset(self) -> None:
        """Do nothing: there is no scroll position to reset."""

    def get_children(self) -> list[Container]:
        return []

    def preferred_width(self, max_available_width: int) -> Dimension:
        return Dimension()

    def preferred_height(self, width: int, max_available_height: int) -> Dimension:
        return Dimension(max=len(self.rows), preferred=len(self.rows))

    def write_to_screen(
        self,
        screen: Screen,
        mouse_handlers: MouseHandlers,
        write_position: WritePosition,
        parent_style: str,
        erase_bg: bool,
        z_index: int | None,
    ) -> None:
        hidden_count = max(len(self.rows) - write_position.height, 0)
        for y, row in enumerate(self.rows[hidden_count:], write_position.ypos):
            screen.data_buffer[y].update(enumerate(_convert_to_cells(row), write_position.xpos))
            screen.height = max(screen.height, y + 1)


@lru_cache(maxsize=64)
def _convert_to_cells(row: str) -> list[Char]:
    """Return a cell for each column. A wide character is followed by an empty cell."""
    cells: list[Char] = []
    base_index = 0
    for style, text, *_ in to_formatted_text(ANSI(row)):
        for character in text:
            if (cell := _create_cell(character, style)).width:
                base_index = len(cells)
                cells += [cell] + [_create_cell("")] * (cell.width - 1)
            elif cells:  # A combining character shares the cell of its base character.
                cells[base_index] = _create_cell(cells[base_index].char + character, cells[base_index].style)
    return cells
