"""Styled text and its conversion to terminal output.

Only the terminal's own named colours are used, so that its theme decides how they look on its background.
"""

import sys
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from rich.color import ColorSystem
from rich.console import Console
from rich.style import Style, StyleType
from rich.text import Text

from orchestrator.protocol.text import escape_control_characters, format_count
from orchestrator.repl.glyphs import adapt_to_encoding

ACCENT, SUCCESS, ERROR, WARNING, DIM, BOLD = "cyan", "green", "red", "yellow", "dim", "bold"
SEPARATOR = " · "

Part = str | tuple[str, str] | Text


class Painter:
    """Wraps lines and converts them to ANSI strings. The owner of the terminal must keep `width` up to date."""

    def __init__(self, width: int | None = None) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self.width = width or self._console.width

    def wrap_with_margin(self, text: Text, first_margin: Part = "", next_margin: Part | None = None) -> list[Text]:
        """Wrap `text` with a margin before each row. `next_margin` defaults to spaces as wide as `first_margin`."""
        margin = build_text(first_margin)
        indent = build_text(" " * margin.cell_len if next_margin is None else next_margin)
        rows = self.wrap_text(text, self.width - margin.cell_len)
        return [(indent if index else margin) + row for index, row in enumerate(rows)]

    def wrap_text(self, text: Text, width: int) -> list[Text]:
        if text.cell_len <= width and text.plain.isprintable():
            return [text]
        return list(text.wrap(self._console, max(width, 2), overflow="fold", tab_size=4))

    def paint_line(self, line: Text) -> str:
        """Return `line` as an ANSI string. Its text is never interpreted as escape codes or markup."""
        if self._console.color_system is None:
            return escape_control_characters(line.plain)
        return "".join(
            _combine_styles(styles, self._console.no_color).render(
                escape_control_characters(text), color_system=ColorSystem.STANDARD
            )
            for text, styles in _split_at_spans(line)
        )

    def print_lines(self, lines: Iterable[Text]) -> None:
        """Write `lines` directly to stdout, for use without the application."""
        for line in lines:
            print(adapt_to_encoding(self.paint_line(line), sys.stdout.encoding))


def _split_at_spans(line: Text) -> Iterable[tuple[str, tuple[StyleType, ...]]]:
    """Return the segments of `line` between span boundaries, each with its styles in increasing precedence."""
    plain, spans = line.plain, line.spans
    offsets = sorted({0, len(plain), *(span.start for span in spans), *(span.end for span in spans)})
    styles: list[tuple[StyleType, ...]] = [(line.style,)] * len(offsets)
    for start, end, style in spans:
        for index in range(bisect_left(offsets, start), bisect_left(offsets, end)):
            styles[index] += (style,)
    return zip((plain[start:end] for start, end in pairwise(offsets)), styles, strict=False)


@lru_cache(maxsize=256)
def _combine_styles(styles: tuple[StyleType, ...], no_color: bool) -> Style:
    combined = Style.combine(Style.parse(each) if isinstance(each, str) else each for each in styles)
    return combined.without_color if no_color else combined


def build_text(*parts: Part) -> Text:
    """Join strings and `(string, style)` pairs. Control characters are escaped here, since that affects the width."""
    text = Text()
    for part in parts:
        if isinstance(part, Text):
            text.append_text(part)
        else:
            content, style = (part, None) if isinstance(part, str) else part
            text.append(escape_control_characters(content), style)
    return text


def render_single_line(text: str, width: int, style: str = "") -> Text:
    return truncate_line(build_text((" ".join(text[: width * 4 + 80].split()), style)), width)


def truncate_line(line: Text, width: int) -> Text:
    line.truncate(max(width, 1), overflow="ellipsis")
    return line


def render_omitted_count(count: int) -> Text:
    return build_text((f"  … {format_count(count, 'more line')}", DIM))
