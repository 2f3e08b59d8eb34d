"""Convert the HTML on stdin to JSON `{title, full_content}`. The arguments are the URL and the charset.

This runs as a subprocess because a thread cannot be killed, and a native parser's crash must not end the session.
"""

import json
import sys
from contextlib import suppress
from urllib.parse import urljoin

from turbohtml import Document, Element, Markdown, parse

IGNORED_TAGS = "script, style, template, svg, title"
MAX_COLUMN_SPAN, MAX_ROW_SPAN = 19, 65534
MAX_PADDED_COLUMNS = 100
MARKDOWN_OPTIONS = Markdown(
    tables=Markdown.Tables(cell_blocks="text"),
    escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),
    converters={
        "video": lambda video, text: f"[{text}]({source})" if (source := video.attr("src")) else text,
        # Without the caret, 2 to the power of 31 would read as 231. A footnote's link needs none.
        "sup": lambda _, text: text if not text or "](" in text else f"^{text}" if text.isalnum() else f"^({text})",
    },
)


def convert_html(html: bytes, url: str, charset: str) -> dict[str, str]:
    document = _parse_document(html, charset)
    title = " ".join(element.text.split()) if (element := document.select_one("title")) is not None else ""
    document.remove(IGNORED_TAGS)
    _resolve_links(document, document.base_url(url))
    for table in document.select("table"):
        if table.select_one("table") is not None or any("\n" in pre.text.strip() for pre in table.select("pre")):
            _convert_to_blocks(table)
        else:
            _flatten_spans(table)
    return {"title": title, "full_content": document.to_markdown(MARKDOWN_OPTIONS)}


def _parse_document(html: bytes, charset: str) -> Document:
    with suppress(LookupError):  # An unknown charset.
        return parse(html, encoding=charset or None, detect_encoding=True)
    return parse(html, detect_encoding=True)


def _resolve_links(document: Document, base_url: str) -> None:
    """Unlike `Document.resolve_links`, this continues after an invalid URL."""
    for name in ("href", "src"):
        for element in document.select(f"[{name}]"):
            if (link := element.attr(name) or "").startswith(("data:", "javascript:")):
                del element.attrs[name]
            else:
                with suppress(ValueError):
                    element.attrs[name] = urljoin(base_url, link)


def _convert_to_blocks(table: Element) -> None:
    """Keep the lines of a table that lays out code or other tables, since a Markdown cell has only one."""
    for element in (*table.select(":scope > *, :scope > * > tr, :scope > * > tr > *"), table):
        element.wrap(Element("div"))
        element.unwrap()


def _flatten_spans(table: Element) -> None:
    """Replace spans with empty cells and pad short rows, because such a table would be output as HTML."""
    rows = table.select(":scope > * > tr")
    end_rows: dict[int, int] = {}  # By column, the index of the first row that no earlier cell covers.
    widths = []
    for index, row in enumerate(rows):
        column = 0
        for cell in row.select(":scope > td, :scope > th"):
            while end_rows.get(column, 0) > index:
                cell.insert_before(Element("td"))
                column += 1
            end_column = min(column + _pop_span(cell, "colspan", MAX_COLUMN_SPAN), MAX_PADDED_COLUMNS)
            end_row = index + _pop_span(cell, "rowspan", MAX_ROW_SPAN)
            end_rows |= dict.fromkeys(range(column, end_column), end_row)
            column += 1
        widths.append(column)
    if (table_width := max(widths, default=0)) <= MAX_PADDED_COLUMNS:
        for row, width in zip(rows, widths, strict=True):
            row.extend(Element("td") for _ in range(table_width - width))


def _pop_span(cell: Element, name: str, max_span: int) -> int:
    """Remove the attribute `name` and return its value, or 1 if it is invalid or too large."""
    with suppress(ValueError):
        if 1 <= (span := int(str(cell.attrs.pop(name, 1)))) <= max_span:
            return span
    return 1


if __name__ == "__main__":
    json.dump(convert_html(sys.stdin.buffer.read(), *sys.argv[1:]), sys.stdout)
