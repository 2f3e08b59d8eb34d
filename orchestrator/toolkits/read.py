"""Read a text file with line-based pagination."""

import io
from collections.abc import Iterator
from itertools import islice, tee

from orchestrator.protocol.credentials import redact_credentials
from orchestrator.protocol.effects import Read
from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import format_count
from orchestrator.retrieval.symbols import format_outline
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, tool
from orchestrator.workspace import text
from orchestrator.workspace.paths import compute_digest

DEFAULT_LINE_LIMIT = 250
MAX_LINE_CHARS = 2000
MAX_OUTLINE_CHARS = 5000
FOOTER_RESERVE_CHARS = 300
REDACTION_LOOKAHEAD_CHARS = 1000  # Lets a secret that spans the truncation point be redacted.


@tool(effects=lambda path: [Read(path)])
def read_file(ctx: ToolContext, path: str, offset: int | None = None, limit: int | None = None) -> ToolResult:
    """Read a text file, with line numbers.

    Args:
        offset: First line, only for long files
        limit: Default 250 lines
    """
    return read_line_range(ctx, path, offset, limit)


def read_line_range(ctx: ToolContext, path: str, offset: int | None, limit: int | None) -> ToolResult:
    if (offset or 0) < 0 or (limit or 0) < 0:
        raise ToolError(f"offset and limit cannot be negative, got {offset=}, {limit=}. Line numbers start at 1.")
    file, first_line = text.resolve_existing_file(ctx.workspace, path), offset or 1
    size, remaining_chars, outline = file.stat().st_size, ctx.output_limit - FOOTER_RESERVE_CHARS, ""
    if size <= ctx.settings.max_read_size_mb * text.MEGABYTE:
        text_file = text.TextFile(file.read_bytes(), path)
        seen, line_count = {str(file): compute_digest(text_file.data)}, text.count_lines(text_file.text)
        if not line_count:
            return ToolResult(f"{path} is empty.", summary="empty", seen=seen)
        stream: io.BytesIO | io.BufferedReader = io.BytesIO(text_file.data)
        length = format_count(line_count, "line")
        if line_count > DEFAULT_LINE_LIMIT and not (offset or limit):
            outline = format_outline(path, text_file.text, min(remaining_chars // 3, MAX_OUTLINE_CHARS))
    else:
        text.require_text(text.read_head(file), path)
        seen = {str(file): text.compute_file_digest(file)} if size <= text.MAX_LOADED_BYTES else {}
        stream, length = file.open("rb"), text.format_size(size)

    remaining_chars -= len(outline)
    width = remaining_chars - 30 if limit == 1 else min(MAX_LINE_CHARS, remaining_chars // 2)
    with text.open_text_stream(stream) as source:
        lines, raw_lines = tee(text.iterate_lines(source, first_line, width + REDACTION_LOOKAHEAD_CHARS))
        rows = (
            text.format_numbered_line(n, redact_credentials(line, ctx.settings.secrets), width)
            for n, line in enumerate(lines, first_line)
        )
        output_rows, has_more = _take_rows(rows, limit or DEFAULT_LINE_LIMIT, remaining_chars)
        encoding_note = text.get_encoding_note(*islice(raw_lines, len(output_rows)))
    if not output_rows:
        raise ToolError(f"{path} ({length}) ends before line {first_line}.")

    last_line = first_line + len(output_rows) - 1
    summary = f"lines {first_line}-{last_line}" if has_more or first_line > 1 else format_count(last_line, "line")
    if any(row.endswith(text.LINE_CUT_MARKER) for row in output_rows):
        advice = "search_files shows any part of one" if limit == 1 else "read one with limit=1, or use search_files"
        output_rows.append(f"[Long lines are cut: {advice}.]")
    output_rows[-1] += encoding_note
    if outline:
        output_rows.append(f"[Outline of the whole file:]\n{outline}")
    if has_more:
        output_rows.append(
            f"[Lines {first_line}-{last_line} shown. The file has {length}. Continue with offset={last_line + 1}.]"
        )
    return ToolResult("\n".join(output_rows), summary=summary, seen=seen)


def _take_rows(rows: Iterator[str], max_rows: int, remaining_chars: int) -> tuple[list[str], bool]:
    """Return the rows that fit within `max_rows` and `remaining_chars`, and whether more rows remain."""
    output_rows: list[str] = []
    for row in islice(rows, min(max_rows, remaining_chars) + 1):
        remaining_chars -= len(row) + 1
        if output_rows and (remaining_chars < 0 or len(output_rows) == max_rows):
            return output_rows, True
        output_rows.append(row)
    return output_rows, False
