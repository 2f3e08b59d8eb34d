"""Examples of a function's expected behaviour, from a request or from its documentation.

Python's parser reads them, and also accepts JavaScript's literals.
"""

import ast
import re
from contextlib import suppress
from typing import NamedTuple

from orchestrator.verification.intent import EXPECTATION_PATTERN

MAX_EXPRESSION_CHARS = 400
_SEPARATOR = re.compile(r"[`\s]*(?:#|//)?\s*(?:[=-]+>|={1,3}|[→➞]|is\b|(?:should )?(?:return|give)s?\b)[`\s]*")
_DOCTEST = re.compile(r"(?m)^[ \t*/]*>>> (.+)\n[ \t*/]*(\S.*)")
_JAVASCRIPT_CONSTANTS = ("true", "false", "null", "undefined", "NaN", "Infinity")


class Example(NamedTuple):
    expression: str
    expected: str

    def __str__(self) -> str:
        return f"{self.expression} == {self.expected}"


def parse_reported_example(text: str, name: str) -> Example | None:
    """Read a call of `name` and the literal that it should return, if `text` states both."""
    start, expectation = re.search(rf"\b{re.escape(name)}\(", text), re.search(EXPECTATION_PATTERN, text)
    if not (start and expectation and (call := _find_expression(text[start.start() :], is_call=True))):
        return None
    expected = _find_expression(text[expectation.end() :].lstrip(" :`"), is_call=False)
    return Example(call, expected) if expected else None


def parse_assertion(line: str, name: str) -> Example | None:
    """Read a call of `name` followed by its value, as in `name(1) == 2`, `name(1) -> 2` or `name(1)  # returns 2`."""
    match = re.search(rf"\b{re.escape(name)}\(.*", line)
    if not (match and (call := _find_expression(match[0], is_call=True))):
        return None
    separator = _SEPARATOR.match(rest := match[0].removeprefix(call))
    expected = separator and _find_expression(rest[separator.end() :], is_call=False)
    return Example(call, expected) if expected else None


def list_examples(text: str, name: str) -> list[Example]:
    """Return the doctest and inline examples in `text` that call `name` and show a value."""
    pairs = [(source.strip(), value.strip()) for source, value in _DOCTEST.findall(text)]
    doctests = [Example(*pair) for pair in pairs if f"{name}(" in pair[0] and _is_literal(pair[1])]
    starts = (match.start() for match in re.finditer(rf"\b{re.escape(name)}\(", text))
    inline = (parse_assertion(text[start : start + 2 * MAX_EXPRESSION_CHARS], name) for start in starts)
    return list(dict.fromkeys([*doctests, *filter(None, inline)]))


def _find_expression(text: str, *, is_call: bool) -> str | None:
    """Return the longest prefix of `text` that is a literal, or a call with literal arguments."""
    line = text.partition("\n")[0][:MAX_EXPRESSION_CHARS]
    prefixes = (
        line[:end] for end in range(len(line), 0, -1) if line[end - 1] not in " .," and not line[end:][:1].isalnum()
    )
    return next(filter(_is_literal_call if is_call else _is_literal, prefixes), None)


def _is_literal(source: str | ast.expr) -> bool:
    with suppress(SyntaxError, ValueError, TypeError, RecursionError):
        match node := ast.parse(source, mode="eval").body if isinstance(source, str) else source:
            case ast.Name(name):
                return name in _JAVASCRIPT_CONSTANTS
            case ast.List(items) | ast.Tuple(items):
                return all(map(_is_literal, items))
            case ast.Dict(keys, values):
                has_keys = all(key and (isinstance(key, ast.Name) or _is_literal(key)) for key in keys)
                return has_keys and all(map(_is_literal, values))
        ast.literal_eval(node)
        return True
    return False


def _is_literal_call(source: str) -> bool:
    with suppress(SyntaxError, ValueError, RecursionError):
        if isinstance(call := ast.parse(source, mode="eval").body, ast.Call) and isinstance(call.func, ast.Name):
            return all(map(_is_literal, [*call.args, *(keyword.value for keyword in call.keywords)]))
    return False
