import pytest
from prompt_toolkit.layout.mouse_handlers import MouseHandlers
from prompt_toolkit.layout.screen import Screen, WritePosition

from orchestrator.repl.ansi_rows import AnsiRows


def draw_rows(rows, height):
    container, screen = AnsiRows(), Screen()
    container.rows = rows
    container.write_to_screen(screen, MouseHandlers(), WritePosition(0, 0, 20, height), "", False, None)
    return [list(screen.data_buffer[y].values()) for y in range(screen.height)]


@pytest.mark.parametrize(("height", "expected"), [(0, []), (2, ["b", "c"]), (3, ["a", "b", "c"])])
def test_only_the_last_rows_that_fit_are_drawn(height, expected):
    assert [cell.char for (cell,) in draw_rows(["a", "b", "c"], height)] == expected


def test_wide_and_combining_characters_keep_their_columns():
    (cells,) = draw_rows(["\u0301\x1b[1mか\u3099\x1b[0me\u0301x"], 1)
    assert [(cell.char, cell.style) for cell in cells] == [("か\u3099", "bold"), ("", ""), ("e\u0301", ""), ("x", "")]
