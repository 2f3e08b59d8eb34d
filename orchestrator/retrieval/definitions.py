"""Find the definitions that a piece of text names, without an index."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from msgspec import Struct

from orchestrator.protocol.errors import ToolError
from orchestrator.retrieval.file_categories import is_test_path
from orchestrator.retrieval.names import extract_code_names, extract_plain_words
from orchestrator.retrieval.symbols import extract_symbols
from orchestrator.workspace.grammars import MAX_PARSED_BYTES, has_grammar
from orchestrator.workspace.ignore import TOOL_DIRECTORIES, IgnoreRules
from orchestrator.workspace.sensitive import is_restricted
from orchestrator.workspace.text import TextFile, split_lines

MAX_SCANNED_FILES = 5000
MAX_FILES_FOR_PLAIN_WORDS = 300
MAX_DEFINITIONS_PER_NAME = 3
MAX_PLAIN_WORD_COUNT = 2

_BULK_DIRECTORIES = ("/test/", "tests/", "__tests__/", "locale/", "locales/")
"""They hold most of the files of a large project, and few of the definitions that a request names."""


class Definition(Struct, frozen=True):
    path: str
    """Relative to the workspace."""
    name: str
    kind: Literal["function", "class", "constant"]
    start_line: int
    end_line: int
    source: str


def list_definitions(path: str, text: str) -> list[Definition]:
    """Return the definitions in a file's `text`, outer before inner."""
    lines, definitions = split_lines(text), []
    for symbol in extract_symbols(path, text):
        header = lines[symbol.line - 1]
        before_name, _, after_name = header.partition(symbol.name) if symbol.name in header else (header, "", "")
        is_class = re.search(r"\b(?:class|struct|interface|enum|trait|impl|module|mod)\s+$", before_name)
        is_constant = re.match(r"\s*(?::[^=(]*)?=(?!.*(?:=>|\bfunction\b))", after_name)
        source = "".join(lines[symbol.start - 1 : symbol.end])
        kind: Literal["function", "class", "constant"] = (
            "class" if is_class else "constant" if is_constant else "function"
        )
        definitions.append(Definition(path, symbol.name, kind, symbol.start, symbol.end, source))
    return definitions


def find_named_definitions(root: Path, text: str, is_hidden: Callable[[Path], bool]) -> list[Definition]:
    """Return the definitions of the names in `text`, those written like code first.

    A plain word counts only in a small project, and only the longest few do. A name with many definitions is too
    ambiguous to count.
    """
    code_names, words = extract_code_names(text), extract_plain_words(text)
    if not (code_names or words):
        return []
    paths = list(islice(iterate_source_paths(root, _BULK_DIRECTORIES), MAX_FILES_FOR_PLAIN_WORDS + 1))
    is_small = len(paths) <= MAX_FILES_FOR_PLAIN_WORDS
    words = words if is_small else []
    if code_names:
        includes_tests = is_small or any("test" in name.lower() for name in code_names)
        paths = list(islice(iterate_source_paths(root, () if includes_tests else _BULK_DIRECTORIES), MAX_SCANNED_FILES))
    found: dict[str, list[Definition]] = {name: [] for name in (*code_names, *words)}
    for path in paths if found else ():
        source = read_source(root, path)
        names = [name for name, each in found.items() if len(each) <= MAX_DEFINITIONS_PER_NAME and name in source]
        if any(may_define(source, name) for name in names) and not is_restricted(root / path, is_hidden):
            for definition in list_definitions(path, source):
                if definition.name in names and (definition.name in code_names or not is_test_path(path)):
                    found[definition.name].append(definition)
    defined = [name for name, group in found.items() if 0 < len(group) <= MAX_DEFINITIONS_PER_NAME]
    ranked_words = sorted((name for name in defined if name not in code_names), key=len, reverse=True)
    return [each for name in defined if name not in ranked_words[MAX_PLAIN_WORD_COUNT:] for each in found[name]]


def iterate_source_paths(root: Path, excluded_patterns: Iterable[str] = ()) -> Iterator[str]:
    rules = IgnoreRules(root, (*TOOL_DIRECTORIES, *excluded_patterns))
    return filter(has_grammar, islice(rules.walk_files(), 10 * MAX_SCANNED_FILES))


def read_source(root: Path, path: str) -> str:
    """Return "" for a file that is unreadable or too large to parse."""
    try:
        with open(os.path.join(root, path), "rb") as file:
            data = file.read(MAX_PARSED_BYTES + 1)
        return TextFile(data, path).text if len(data) <= MAX_PARSED_BYTES else ""
    except (OSError, ToolError):
        return ""


def may_define(source: str, name: str) -> bool:
    """Rule out most files that only use `name`, since parsing is far slower than this search."""
    for match in re.finditer(rf"{re.escape(name)}\b(?=(.*))", source):
        prefix = source[source.rfind("\n", 0, match.start()) + 1 : match.start()]
        has_keyword = re.search(
            r"\b(?:def|class|function|fn|func|const|let|var|type|struct|enum|interface)\b.*\W$", prefix
        )
        if has_keyword or (not prefix and re.match(r"\s*[:=]", match[1])) or re.match(r"\s*\(.*\{\s*$", match[1]):
            return True
    return False
