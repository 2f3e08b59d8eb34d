"""Detect syntax errors introduced by an edit."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

from orchestrator.editing.python_syntax import check_python
from orchestrator.workspace import grammars

MAX_CHECKED_BYTES = 2**20


def find_new_syntax_error(path: PurePath, before: bytes | None, after: bytes) -> str:
    """Return the syntax error in `after`, or "" if there is none or `before` did not parse either."""
    parse = PARSERS.get(path.suffix.lower(), partial(_parse_by_grammar, path.name))
    if not 0 < len(after) <= MAX_CHECKED_BYTES:
        return ""
    error = _get_parse_error(parse, after)
    return "" if error and before and _get_parse_error(parse, before) else error


def _get_parse_error(parse: Callable[[bytes], object], data: bytes) -> str:
    try:
        parse(data)
    except SyntaxError as error:
        return f"{error.msg} at line {error.lineno}"
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):
        return ""  # Too deeply nested to check.
    return ""


def _parse_notebook(data: bytes) -> None:
    notebook = json.loads(data)
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise ValueError('the notebook has no "cells" list')
    for number, cell in enumerate(notebook["cells"], 1):
        if not isinstance(cell, dict) or "cell_type" not in cell:
            raise ValueError(f'cell {number} has no "cell_type"')
        source = cell.get("source")
        if not isinstance(source, str | list) or not all(isinstance(line, str) for line in source):
            raise ValueError(f'"source" in cell {number} is not a string or a list of strings')


def _parse_by_grammar(name: str, data: bytes) -> None:
    node = grammars.parse_source(name, data)
    if node and node.has_error:
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        problem = f"missing {node.type}" if node.is_missing else "unexpected text"
        raise ValueError(f"{problem} at line {node.start_point.row + 1}")


def _parse_toml(data: bytes) -> None:
    import tomllib  # Its regexes take longer to compile than most edits take.

    tomllib.loads(data.decode("utf-8-sig"))


PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": check_python,
    ".pyi": check_python,
    ".ipynb": _parse_notebook,
    ".json": json.loads,
    ".toml": _parse_toml,
}
"""Parsers by file suffix. Each raises ValueError or SyntaxError, with the error location, on invalid input."""
