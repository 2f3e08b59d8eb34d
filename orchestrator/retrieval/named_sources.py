"""Collect the files and definitions that a request names, and format them within a size limit."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct

from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.text import format_code_block
from orchestrator.retrieval.definitions import (
    MAX_SCANNED_FILES,
    Definition,
    find_named_definitions,
    iterate_source_paths,
)
from orchestrator.retrieval.names import extract_paths
from orchestrator.workspace.grammars import MAX_PARSED_BYTES, has_grammar
from orchestrator.workspace.ignore import IgnoreRules
from orchestrator.workspace.paths import compute_digest
from orchestrator.workspace.sensitive import is_restricted
from orchestrator.workspace.text import TextFile, escape_filename, read_limited_bytes, to_display_text


class Excerpt(Struct, frozen=True):
    heading: str
    source: str
    seen: dict[str, str] = {}
    """For a whole file, maps its absolute path to its digest."""


def find_excerpts(root: Path, request: str, is_hidden: Callable[[Path], bool]) -> list[Excerpt]:
    """Return the files that `request` names, then the definitions. A named method is sent without its class."""
    excerpts = []
    for path in dict.fromkeys(find_named_files(root, request)):
        if not is_restricted(root / path, is_hidden):
            try:
                file = TextFile(read_limited_bytes(root / path, path, MAX_PARSED_BYTES), path)
            except (OSError, ToolError):
                continue
            excerpts.append(
                Excerpt(f"{path}, the whole file", file.text, {str(root / path): compute_digest(file.data)})
            )
    definitions = find_named_definitions(root, request, is_hidden)
    return excerpts + [
        Excerpt(f"{each.name} in {each.path}:{each.start_line}", each.source)
        for each in definitions
        if not any(_encloses_definition(each, other) for other in definitions)
    ]


def format_excerpts(excerpts: Iterable[Excerpt], history: str, max_chars: int) -> tuple[str, dict[str, str]]:
    """Return the text of the `excerpts` that are not in `history`, and the digests of the files that it has whole.

    An excerpt that does not fit in `max_chars` is reduced to its heading.
    """
    history = re.sub(r"(?m)^\d+\t", "", history)  # The line numbers of read_file.
    text = ""
    seen: dict[str, str] = {}
    for excerpt in excerpts:
        source = to_display_text(excerpt.source).replace("\r\n", "\n").rstrip("\n")
        if _contains_lines(history, source) or _contains_lines(text, source):
            continue
        heading = escape_filename(excerpt.heading)
        if len(text) + len(block := f"\n\n{heading}:\n{format_code_block(source)}") <= max_chars:
            text += block
            seen |= excerpt.seen
        elif len(text) + len(block := f"\n\n{heading}: too long to show here.") <= max_chars:
            text += block
    return text.lstrip(), seen


def _encloses_definition(outer: Definition, inner: Definition) -> bool:
    return outer.path == inner.path and outer.start_line < inner.start_line <= outer.end_line


def _contains_lines(text: str, lines: str) -> bool:
    return f"\n{lines}\n" in f"\n{text}\n"


def find_named_files(root: Path, request: str) -> Iterator[str]:
    """Yield relative paths that involve no symlink. A source file may be named by a unique suffix of its path."""
    suffixes = []
    for name in extract_paths(request):
        file = Path(os.path.normpath(root / name))
        if not file.is_relative_to(root):
            continue
        path = file.relative_to(root).as_posix()
        if os.path.isfile(file):
            if file.resolve() == file and not IgnoreRules(root).is_ignored(path):
                yield path
        elif has_grammar(path):
            suffixes.append(f"/{path}")
    paths = list(islice(iterate_source_paths(root), MAX_SCANNED_FILES)) if suffixes else []
    for suffix in suffixes:
        if len(matches := [path for path in paths if path.endswith(suffix)]) == 1:
            yield matches[0]
