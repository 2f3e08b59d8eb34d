"""An incremental Markdown block parser that never reparses finished lines."""

import re
from typing import NamedTuple

from rich.align import AlignMethod
from rich.text import Text

from orchestrator.repl.render.code import Highlighter
from orchestrator.repl.render.inline import find_last_safe_break, render_inline
from orchestrator.repl.render.styled_text import ACCENT, BOLD, DIM, Painter, build_text
from orchestrator.repl.render.table import Row, render_table

SOFT_MAX_PARAGRAPH_CHARS, MAX_PARAGRAPH_CHARS = 300, 2000
"""Above the soft limit, a paragraph's full rows are flushed at a safe break; above the hard limit, at any offset."""
MAX_TABLE_ROWS = 40
MAX_NESTING_DEPTH = 8

_QUOTE = re.compile(r" {0,3}> ?")
_ITEM = re.compile(r" {0,3}([-*+]|\d{1,9}[.)])(?: {1,4}(?! )| |\t|$)")
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#.-]*)")
_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s+|$)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *$")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,}) *$")
_ALIGNMENT = re.compile(r":?-+:?")
_CELL_BORDER = re.compile(r"(?<!\\)\|")


class _Container(NamedTuple):
    """A block quote, or a list item whose content is indented by `indent` columns."""

    marker: str
    indent: int = 0
    is_marker_printed: bool = False


class _Fence(NamedTuple):
    marker: str
    indent: int
    highlighter: Highlighter


class _Table(NamedTuple):
    header: Row
    alignments: list[AlignMethod]
    rows: tuple[Row, ...] = ()


class BlockParser:
    """All state except `finished` holds immutable values, so a shallow copy can preview an incomplete line."""

    def __init__(self, painter: Painter) -> None:
        self.finished: list[Text] = []
        self._painter = painter
        self._containers: tuple[_Container, ...] = ()
        self._fence: _Fence | None = None
        self._table: _Table | None = None
        self._paragraph = ""
        self._last_row: Text | None = None
        """The partial last row of a paragraph whose earlier rows have been flushed."""
        self._has_output = self._needs_gap = False

    def is_unsplittable(self, prefix: str) -> bool:
        """Return whether a line starting with `prefix` is code or a table row, which cannot be parsed in chunks."""
        return bool(self._fence or self._table or prefix.startswith(("    ", "\t", "|", "```", "~~~")))

    def add_line(self, line: str) -> None:
        depth, rest = self._match_containers(line)
        if self._fence and all(container.indent for container in self._containers[depth:]):
            self._add_code(self._fence, rest)
            return
        if self._fence or depth < len(self._containers):
            self.close()
            self._containers = self._containers[:depth]
        self._add_leaf(self._open_containers(rest))

    def extend_line(self, text: str) -> None:
        self._paragraph += text
        if len(self._paragraph) > SOFT_MAX_PARAGRAPH_CHARS:
            self._flush_full_rows()

    def close(self) -> None:
        """End the open paragraph, table or code block."""
        if self._paragraph or self._last_row:
            self._emit_rows(self._render_paragraph(self._paragraph.rstrip()))
        elif self._table:
            self._emit_table(self._table)
        elif self._fence:
            self._needs_gap = True
        self._paragraph, self._last_row, self._table, self._fence = "", None, None, None

    def _match_containers(self, line: str) -> tuple[int, str]:
        for depth, container in enumerate(self._containers):
            if not container.indent:
                if not (quote := _QUOTE.match(line)):
                    return depth, line
                line = line[quote.end() :]
            elif line.startswith("\t"):
                line = line[1:]
            elif line.startswith("  ") or not line.strip():  # Models often indent less than the marker is wide.
                line = _dedent_line(line, container.indent)
            else:
                return depth, line
        return len(self._containers), line

    def _open_containers(self, line: str) -> str:
        while len(self._containers) < MAX_NESTING_DEPTH and not _RULE.match(line):
            if match := _QUOTE.match(line):
                container = _Container("│ ")
            elif match := _ITEM.match(line):
                bullet = "•◦"[sum(bool(each.indent) for each in self._containers) % 2]
                container = _Container(f"{match[1] if match[1][0].isdigit() else bullet} ", match.end())
            else:
                break
            self.close()
            self._containers += (container,)
            line = line[match.end() :]
        return line

    def _add_leaf(self, line: str) -> None:
        if not line.strip():
            self.close()
            if self._containers and self._containers[-1].indent and not self._containers[-1].is_marker_printed:
                self._emit_rows([Text()])
            else:
                self._needs_gap = True
        elif not self._paragraph and line.startswith(("    ", "\t")):
            self.close()
            self._emit_rows([build_text(line[1:] if line[0] == "\t" else line[4:])], margins=False)
        elif fence := _FENCE.match(line):
            self._emit_block([build_text((f"─── {fence[3]}".rstrip(), DIM))], margins=False)
            self._fence, self._needs_gap = _Fence(fence[2], len(fence[1]), Highlighter(fence[3].lower())), False
        elif heading := _HEADING.match(line):
            self._add_heading(re.sub(r"\s#+$", "", line[heading.end() :].rstrip()), len(heading[1]))
        elif _UNDERLINE.match(line) and self._paragraph and self._last_row is None:
            title, self._paragraph = self._paragraph, ""
            self._add_heading(title, 1 if "=" in line else 2)
        elif _RULE.match(line):
            self._emit_block([build_text(("─" * min(self._content_width, 40), DIM))])
        elif self._table and "|" in line:
            self._add_row(self._table, line)
        elif not self._start_table(line):
            if self._table:
                self.close()
            self.extend_line(("\n" if self._paragraph else "") + line.lstrip())

    def _add_heading(self, title: str, level: int) -> None:
        text = render_inline(title, f"{BOLD} {ACCENT}" if level <= 2 else BOLD)
        self._emit_block(self._painter.wrap_text(text, self._content_width))

    def _add_code(self, fence: _Fence, line: str) -> None:
        stripped = line.strip()
        if (
            stripped.startswith(fence.marker)
            and not stripped.strip(fence.marker[0])
            and line.find(stripped) < fence.indent + 4
        ):
            self.finished.append(build_text(("───", DIM)))
            self.close()
        else:
            text, highlighter = fence.highlighter.highlight_line(_dedent_line(line, fence.indent))
            self.finished.append(text)
            self._fence = fence._replace(highlighter=highlighter)

    def _start_table(self, line: str) -> bool:
        """Start a table if `line` is a delimiter row, using the paragraph's last line as the header."""
        if "|" not in line or not all(map(_ALIGNMENT.fullmatch, rules := _split_cells(line))):
            return False
        before, _, header = self._paragraph.rpartition("\n")
        if "|" not in header:
            return False
        self._paragraph = before
        self.close()
        alignments: list[AlignMethod] = [
            "left" if rule[-1] != ":" else "center" if rule[0] == ":" else "right" for rule in rules
        ]
        self._table = _Table([_render_cell(cell, BOLD) for cell in _split_cells(header)], alignments)
        return True

    def _add_row(self, table: _Table, line: str) -> None:
        if len(table.rows) == MAX_TABLE_ROWS:
            self._emit_table(table)
            table = table._replace(rows=())
        self._table = table._replace(rows=(*table.rows, [_render_cell(cell) for cell in _split_cells(line)]))

    def _emit_table(self, table: _Table) -> None:
        self._needs_gap = True
        self._emit_rows(
            render_table(
                self._painter, table.header, table.rows, table.alignments, self._painter.width - self._content_width
            )
        )
        self._needs_gap = True

    def _flush_full_rows(self) -> None:
        source = self._paragraph
        line_start = source.rfind("\n") + 1
        # A line that contains "|" may be a table header, depending on the next line.
        split_index = find_last_safe_break(source[:line_start] if "|" in source[line_start:] else source)
        if not split_index and len(source) > MAX_PARAGRAPH_CHARS:
            split_index = source.rfind(" ") if " " in source[-SOFT_MAX_PARAGRAPH_CHARS:] else len(source) - 1
        if split_index:
            *full_rows, self._last_row = self._render_paragraph(source[:split_index])
            self._paragraph = source[split_index:]
            self._emit_rows(full_rows)

    def _render_paragraph(self, source: str) -> list[Text]:
        return self._painter.wrap_text(build_text(self._last_row or "", render_inline(source)), self._content_width)

    @property
    def _content_width(self) -> int:
        return self._painter.width - sum(len(container.marker) for container in self._containers)

    def _emit_block(self, rows: list[Text], *, margins: bool = True) -> None:
        self.close()
        self._needs_gap = True
        self._emit_rows(rows, margins=margins)
        self._needs_gap = True

    def _emit_rows(self, rows: list[Text], *, margins: bool = True) -> None:
        for row in rows:
            if self._needs_gap and self._has_output:
                bars = "".join(
                    " " * len(c.marker) if c.indent else c.marker for c in self._containers if c.is_marker_printed
                )
                self.finished.append(build_text((bars.rstrip(), DIM)))
            self._has_output, self._needs_gap = True, False
            self.finished.append(self._take_margin() + row if margins and self._containers else row)

    def _take_margin(self) -> Text:
        markers = "".join(
            " " * len(c.marker) if c.indent and c.is_marker_printed else c.marker for c in self._containers
        )
        self._containers = tuple(container._replace(is_marker_printed=True) for container in self._containers)
        return build_text((markers, DIM))


def _dedent_line(line: str, columns: int) -> str:
    return line[:columns].lstrip(" ") + line[columns:]


def _split_cells(line: str) -> list[str]:
    return [cell.strip() for cell in _CELL_BORDER.split(line.strip().removeprefix("|").removesuffix("|"))]


def _render_cell(source: str, style: str = "") -> Text:
    return render_inline(re.sub(r"<br ?/?>", "\n", source.replace("\\|", "|")), style)
