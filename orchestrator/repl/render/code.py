"""Highlight code line by line, without margins or wrapping, so that it can be copied."""

from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType, is_token_subtype
from pygments.util import ClassNotFound
from rich.text import Text

from orchestrator.repl.render.styled_text import ACCENT, DIM, ERROR, SUCCESS, build_text

MAX_HIGHLIGHT_CHARS = 500
_STYLES = (
    (Comment, DIM),
    (String, SUCCESS),
    (Number, ACCENT),
    (Keyword, "magenta"),
    (Operator.Word, "magenta"),
    (Name.Function, "bold"),
    (Name.Class, "bold"),
    (Name.Builtin, ACCENT),
    (Name.Decorator, ACCENT),
    (Name.Tag, ACCENT),
    (Generic.Inserted, SUCCESS),
    (Generic.Deleted, ERROR),
    (Generic.Subheading, DIM),
)


class Highlighter(NamedTuple):
    language: str
    opening_line: str = ""
    """The first line of an unterminated string or comment. Pygments cannot resume, so it is lexed again."""

    def highlight_line(self, line: str) -> tuple[Text, "Highlighter"]:
        """Return the highlighted `line` and the highlighter for the next line."""
        lexer = _get_lexer(self.language)
        if lexer is None or len(line) > MAX_HIGHLIGHT_CHARS:
            return build_text(line), self
        start, end = len(self.opening_line), len(self.opening_line) + len(line)
        parts, position, is_unterminated = [], 0, False
        # Many lexers recognise a block comment only if it is terminated.
        for _, token_type, text in lexer.get_tokens_unprocessed(f"{self.opening_line}{line}\n*/\n"):
            if position > end:
                break
            parts.append((text[max(start - position, 0) : end - position], _get_token_style(token_type)))
            position += len(text)
            is_unterminated = is_token_subtype(token_type, String) or is_token_subtype(token_type, Comment.Multiline)
        runs = groupby(parts, key=itemgetter(1))  # Most adjacent tokens have the same style.
        coloured = build_text(*(("".join(text for text, _ in run), style) for style, run in runs))
        next_highlighter = self._replace(opening_line=(self.opening_line or line + "\n") if is_unterminated else "")
        # A few lexers drop or add text, in which case the line is shown unstyled.
        return (coloured if "".join(text for text, _ in parts) == line else build_text(line)), next_highlighter


@lru_cache(maxsize=32)
def _get_lexer(language: str) -> Lexer | None:
    with suppress(ClassNotFound):
        return get_lexer_by_name(language)
    return None


@lru_cache(maxsize=256)
def _get_token_style(token_type: _TokenType) -> str:
    return next((style for parent_type, style in _STYLES if is_token_subtype(token_type, parent_type)), "")
