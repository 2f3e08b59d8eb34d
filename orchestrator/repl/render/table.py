"""Render borderless tables, falling back to a list of records if the columns do not fit."""

from collections.abc import Sequence
from itertools import chain, repeat, zip_longest

from rich.align import AlignMethod
from rich.text import Text

from orchestrator.repl.render.styled_text import DIM, Painter, build_text

GAP = "  "
MIN_COLUMN_WIDTH = 10
LEFT: AlignMethod = "left"

Row = Sequence[Text]


def render_table(
    painter: Painter, header: Row, rows: Sequence[Row], alignments: Sequence[AlignMethod] = (), margin: int = 0
) -> list[Text]:
    """Render a table. `header` may be empty. `margin` is the width reserved for the caller."""
    columns = list(zip_longest(header, *rows, fillvalue=Text()))
    available_width = painter.width - margin
    widths = _allocate_widths(
        [max(1, *map(_measure_cell, column)) for column in columns], available_width - len(GAP) * (len(columns) - 1)
    )
    if widths is None:
        return _render_records(painter, header, rows, available_width)

    def render_row(row: Row) -> list[Text]:
        lines = []
        for cells in zip_longest(*map(painter.wrap_text, row, widths), fillvalue=Text()):
            line = Text(GAP).join(map(_align_cell, cells, widths, chain(alignments, repeat(LEFT))))
            line.rstrip()
            lines.append(line)
        return lines

    rule = build_text((GAP.join("─" * width for width in widths), DIM))
    return [*([*render_row(header), rule] if header else []), *(line for row in rows for line in render_row(row))]


def _measure_cell(cell: Text) -> int:
    return max(line.cell_len for line in cell.split()) if "\n" in cell.plain else cell.cell_len


def _allocate_widths(preferred_widths: list[int], available_width: int) -> list[int] | None:
    """Give narrow columns their preferred width and divide the rest evenly. Return None if they do not fit."""
    widths = preferred_widths.copy()
    for allocated_count, column in enumerate(sorted(range(len(preferred_widths)), key=preferred_widths.__getitem__)):
        widths[column] = min(preferred_widths[column], available_width // (len(preferred_widths) - allocated_count))
        if widths[column] < min(preferred_widths[column], MIN_COLUMN_WIDTH):
            return None
        available_width -= widths[column]
    return widths


def _align_cell(cell: Text, width: int, align: AlignMethod) -> Text:
    cell = build_text(cell)
    cell.rstrip()
    cell.align(align, width)
    return cell


def _render_records(painter: Painter, header: Row, rows: Sequence[Row], available_width: int) -> list[Text]:
    lines = []
    for row in rows or [[]]:
        for name, cell in zip_longest(header, row, fillvalue=Text()):
            lines += painter.wrap_text(build_text(name, ": " if name else "", cell), available_width)
        lines.append(Text())
    return lines[:-1]
