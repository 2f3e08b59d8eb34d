"""Parse source files with tree-sitter. Each grammar is loaded on first use."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_PARSED_BYTES = 2**20

_SUFFIXES = {
    "python": ".py .pyi",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript:language_typescript": ".ts .mts .cts",
    "typescript:language_tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "java": ".java",
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp .hxx",
    "c_sharp": ".cs",
    "ruby": ".rb .rake",
    "php:language_php": ".php",
    "bash": ".sh .bash",
}
_GRAMMARS = {suffix: grammar for grammar, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def has_grammar(name: str) -> bool:
    return get_grammar(name) is not None


def parse_source(name: str, source: bytes) -> "Node | None":
    """Return the syntax tree's root, or None if `name` has no grammar or `source` exceeds MAX_PARSED_BYTES."""
    if not (grammar := get_grammar(name)) or len(source) > MAX_PARSED_BYTES:
        return None
    from tree_sitter import Parser

    return Parser(_load_language(grammar)).parse(source).root_node


def get_grammar(name: str) -> str | None:
    return _GRAMMARS.get(name[name.rfind(".") :].lower())  # A search calls it for every file, and `splitext` is slow.


@cache
def _load_language(grammar: str) -> "Language":
    from tree_sitter import Language

    module, _, function = grammar.partition(":")
    return Language(getattr(import_module(f"tree_sitter_{module}"), function or "language")())
