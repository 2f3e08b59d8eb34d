"""Render streaming Markdown: finished lines are returned once, and only a short tail is re-rendered."""

from copy import copy

from rich.text import Text

from orchestrator.repl.render.blocks import BlockParser
from orchestrator.repl.render.styled_text import Painter

CHUNK_CHARS = 200
"""Longer lines are parsed in chunks of this size. Chunk boundaries are independent of the stream's deltas."""
MAX_PREVIEW_CHARS = 1000


class MarkdownStream:
    def __init__(self, painter: Painter, style: str = "") -> None:
        self._parser, self._style = BlockParser(painter), style
        self._buffer: list[str] = []
        self._is_mid_line = False

    def feed_text(self, text: str) -> None:
        """Buffer `text` without parsing it, to keep the cost per delta low."""
        self._buffer.append(text)

    def take_finished_lines(self) -> list[Text]:
        """Return the lines finished since the last call."""
        text, start = "".join(self._buffer), 0
        while start < len(text):
            end = text.find("\n", start, start + CHUNK_CHARS)
            if end < 0 and not self._is_mid_line and self._parser.is_unsplittable(text[start : start + CHUNK_CHARS]):
                if (end := text.find("\n", start)) < 0:
                    break
            elif end < 0 and len(text) - start < CHUNK_CHARS:
                break
            self._add_chunk(self._parser, text[start : start + CHUNK_CHARS if end < 0 else end])
            self._is_mid_line, start = end < 0, start + CHUNK_CHARS if end < 0 else end + 1
        self._buffer = [text[start:]]
        return self._drain_lines(self._parser)

    def render_tail(self) -> list[Text]:
        """Render the unfinished text as if the stream ended here. Call after `take_finished_lines`."""
        parser_copy = copy(self._parser)
        parser_copy.finished = []
        return self._finish_parsing(parser_copy, "".join(self._buffer)[:MAX_PREVIEW_CHARS])

    def flush(self) -> list[Text]:
        return self.take_finished_lines() + self._finish_parsing(self._parser, self._buffer.pop())

    def _finish_parsing(self, parser: BlockParser, rest: str) -> list[Text]:
        if rest:
            self._add_chunk(parser, rest)
        parser.close()
        return self._drain_lines(parser)

    def _add_chunk(self, parser: BlockParser, chunk: str) -> None:
        (parser.extend_line if self._is_mid_line else parser.add_line)(chunk.removesuffix("\r"))

    def _drain_lines(self, parser: BlockParser) -> list[Text]:
        lines, parser.finished = parser.finished, []
        if self._style:
            for line in lines:
                line.stylize(self._style)
        return lines


def render_markdown(painter: Painter, text: str) -> list[Text]:
    stream = MarkdownStream(painter)
    stream.feed_text(text)
    return stream.flush()
