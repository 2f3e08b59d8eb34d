"""Read and parse the source files that mention a name."""

import codecs
import os
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from orchestrator.navigation.annotations import unquote_annotations
from orchestrator.navigation.imports import Import, get_module_system, list_imports
from orchestrator.protocol.errors import ToolError
from orchestrator.retrieval.definitions import Definition, list_definitions, may_define, read_source
from orchestrator.workspace.grammars import MAX_PARSED_BYTES, get_grammar, parse_source
from orchestrator.workspace.text import escape_filename


class Symbol(NamedTuple):
    definition: Definition
    owner: str
    """The name of the enclosing class, or "" at module level."""

    @property
    def qualified_name(self) -> str:
        return f"{self.owner}.{self.definition.name}" if self.owner else self.definition.name

    @property
    def location(self) -> str:
        return f"{escape_filename(self.definition.path)}:{self.definition.start_line}"


class SourceFile:
    """Parsed on first use. Byte offsets are those of `data`."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text, self.data = path, text, text.encode(errors="surrogateescape")

    @cached_property
    def tree(self) -> Node:
        if not (tree := parse_source(self.path, self.data)):
            raise ToolError(f"{self.path} is too large to parse.")
        data = unquote_annotations(self.data, tree) if get_module_system(self.path) == "python" else self.data
        return (data != self.data and parse_source(self.path, data)) or tree

    @cached_property
    def imports(self) -> list[Import]:
        return list_imports(self.path, self.data, self.tree) if get_module_system(self.path) else []

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _definitions(self) -> list[Definition]:
        return list_definitions(self.path, self.text)

    @cached_property
    def _line_offsets(self) -> list[int]:
        """As in the language-server protocol, a carriage return also ends a line."""
        return list(accumulate(map(len, self.data.splitlines(keepends=True)), initial=0))

    def get_position(self, offset: int) -> tuple[int, int]:
        """Return the line index of the byte `offset`, and its column in UTF-16 code units."""
        line = bisect_right(self._line_offsets, offset) - 1
        prefix = self.data[self._line_offsets[line] : offset].decode(errors="surrogateescape")
        return line, len(prefix.encode("utf-16-le", "surrogatepass")) // 2

    def get_offset(self, line: int, column: int) -> int:
        """The inverse of `get_position`. A position past the end gives the length of `data`."""
        if not 0 <= line < len(self._line_offsets) - 1:
            return len(self.data)
        start, end = self._line_offsets[line : line + 2]
        units = self.data[start:end].decode(errors="surrogateescape").encode("utf-16-le", "surrogatepass")
        return start + len(units[: 2 * column].decode("utf-16-le", "surrogatepass").encode(errors="replace"))

    def list_symbols(self, name: str) -> list[Symbol]:
        # Without a keyword, as for a method or a C function, a definition looks like a call.
        is_call_like = get_module_system(self.path) != "python" and re.search(
            rf"(?<!\.){re.escape(name)}\s*[(<=]", self.text
        )
        definitions = self._definitions if is_call_like or may_define(self.text, name) else []
        return [Symbol(each, _find_owner(each, definitions)) for each in definitions if each.name == name]


def iterate_mentioning_texts(root: Path, paths: Iterable[str], names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each file that may contain one of `names`. The others are never decoded."""
    needles = [name.encode(errors="surrogateescape") for name in names]
    for path in paths:
        try:
            descriptor = os.open(f"{root}/{path}", os.O_RDONLY | getattr(os, "O_BINARY", 0))  # Twice as fast as `open`.
            try:
                data = os.read(descriptor, min(os.fstat(descriptor).st_size, MAX_PARSED_BYTES))
            finally:
                os.close(descriptor)
        except OSError:
            continue
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or any(each in data for each in needles):
            yield path, read_source(root, path)


def get_language(path: str) -> str:
    """Files of one language can use each other's names. C counts as C++, and TypeScript as JavaScript."""
    grammar = (get_grammar(path) or "").partition(":")[0]
    return get_module_system(path) or ("cpp" if grammar == "c" else grammar)


def has_word(text: str, word: str) -> bool:
    # The look-behind follows the literal, so that the search can skip ahead to it.
    return bool(re.search(rf"{re.escape(word)}(?<![\w$].{{{len(word)}}})(?![\w$])", text))


def _find_owner(member: Definition, definitions: list[Definition]) -> str:
    owners = [each for each in definitions[: definitions.index(member)] if each.end_line >= member.end_line]
    return next((each.name for each in reversed(owners) if each.start_line < member.start_line), "")
