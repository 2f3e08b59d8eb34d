"""Check Python source, which may target a newer version than the running interpreter."""

import ast
import re
import warnings

from orchestrator.workspace import grammars

_GENERIC_HEADER = re.compile(rb"\b(?:def|class|type)[ \t]+[\w\x80-\xff]+[ \t]*(?=\[)")
_BRACKET = re.compile(rb"[\[\]]")
_STATEMENT_REWRITES = {
    rb"(?m)((?:^|[:;])[ \t]*)type[ \t]+(?=[\w\x80-\xff]+[\s\\]*=)": rb"\1",  # 3.12: type aliases
    rb"(?m)^([ \t]*except\b\*?)((?:[ \t]*[\w.]+[ \t]*,)+[ \t]*[\w.]*[ \t]*):": rb"\1(\2):",  # 3.14: no parentheses
    rb"(?m)^([ \t]*)lazy[ \t]+(?=(?:import|from)\b)": rb"\1",  # 3.15: lazy imports
}
_UNPACKING_IN_COMPREHENSION = re.compile("unpacking cannot be used in (dict )?comprehension")  # Valid in 3.15.


def check_python(source: bytes) -> None:
    """Raise SyntaxError, unless `source` fails to parse only because it uses newer syntax."""
    with warnings.catch_warnings(action="ignore"):
        try:
            ast.parse(source)
        except SyntaxError:
            _check_downgraded(source)


def _check_downgraded(source: bytes) -> None:
    """Parse `source` with newer constructs rewritten in place, so that errors keep their line numbers."""
    source = _remove_type_parameters(_replace_interpolated_strings(source))
    for pattern, replacement in _STATEMENT_REWRITES.items():
        source = re.sub(pattern, replacement, source)
    try:
        ast.parse(source)
    except SyntaxError as error:
        if not _UNPACKING_IN_COMPREHENSION.search(error.msg):
            raise


def _replace_interpolated_strings(source: bytes) -> bytes:
    """Replace each well-formed f-string (any nesting, since 3.12) and t-string (3.14) with a plain string."""
    root = grammars.parse_source("source.py", source)
    result, pending = bytearray(source), [root] if root else []
    while pending:  # Last node first, so that the offsets of the others stay valid.
        node = pending.pop()
        if node.type != "string":
            pending += node.children
        elif not node.has_error and re.match(rb"(?i)r?[ft]", source[node.start_byte : node.start_byte + 2]):
            newlines = b"\n" * source.count(b"\n", node.start_byte, node.end_byte)
            result[node.start_byte : node.end_byte] = b'r"""' + newlines + b'"""'
    return bytes(result)


def _remove_type_parameters(source: bytes) -> bytes:
    """Remove the bracketed list (3.12) after the name of each function, class and type alias."""
    result, end = bytearray(source), len(source)
    for header in reversed(list(_GENERIC_HEADER.finditer(source))):
        depth = 0
        for bracket in _BRACKET.finditer(source, header.end(), end):
            depth += 1 if bracket[0] == b"[" else -1
            if not depth:
                result[header.end() : bracket.end()] = b"\\\n" * source.count(b"\n", header.end(), bracket.end())
                break
        end = header.start()
    return bytes(result)
