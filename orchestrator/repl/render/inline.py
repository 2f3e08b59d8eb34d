"""Render inline Markdown: emphasis, code spans and links."""

import re

from markdown_it import MarkdownIt
from rich.text import Text

from orchestrator.repl.render.styled_text import ACCENT, DIM, build_text

_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
_MARKUP = re.compile(r"[`*_~\[<&\\]")
_MARKER = re.compile(r"\s\*+(?=\s)|\s|`+|\*+|~~|[\[\]]")


def render_inline(source: str, style: str = "") -> Text:
    if not _MARKUP.search(source):
        return build_text((source, style))
    parts: list[tuple[str, str]] = []
    styles, url, label_start = [style], "", 0
    for token in _PARSER.parseInline(source)[0].children or ():
        current = " ".join(styles).strip()
        if token.type == "link_open":
            url, label_start = _PARSER.normalizeLinkText(str(token.attrs["href"])), len(parts)
        elif token.type == "link_close" and "".join(text for text, _ in parts[label_start:]) != url:
            parts.append((f" ({url})", DIM))  # A label must not hide the link's URL.

        if token.nesting > 0:
            styles.append(_STYLES[token.tag])
        elif token.nesting < 0:
            styles.pop()
        elif token.tag == "br":
            parts.append(("\n", ""))
        elif token.type == "image":
            parts += [(token.content, current), (f" ({token.attrs['src']})", DIM)]
        else:
            parts.append((token.content, f"{current} {ACCENT}".strip() if token.type == "code_inline" else current))
    return build_text(*parts)


def find_last_safe_break(source: str) -> int:
    """Return the index of the last whitespace outside any code span, emphasis or link, or 0."""
    position, code_marker, open_markers = 0, "", set[str]()
    for match in _MARKER.finditer(source):
        marker = match[0]
        if marker[0] == "`":
            code_marker = "" if marker == code_marker else code_marker or marker
        elif code_marker:
            continue
        elif marker[0].isspace():
            position = position if open_markers else match.start()
        else:
            open_markers ^= {marker.replace("]", "[")}
    return position
