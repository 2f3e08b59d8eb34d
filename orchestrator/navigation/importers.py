"""Find the files that import a module."""

import re
from collections.abc import Callable
from pathlib import Path

from orchestrator.navigation.imports import Import, get_module_name, get_module_system, list_imports, refers_to_file
from orchestrator.navigation.source_files import has_word, iterate_mentioning_texts
from orchestrator.workspace.file_stamps import list_files
from orchestrator.workspace.grammars import parse_source
from orchestrator.workspace.sensitive import is_restricted

_PYTHON_IMPORT = re.compile(r"(?:from|import)\b(?:\((?:#[^\n]*+|[^)])*+\)?|\\\r?\n|[^\n])*+")
"""Covers every import statement to the end of its last line, and some text in strings and comments."""


def list_importers(root: Path, path: str, is_hidden: Callable[[Path], bool]) -> list[str]:
    """Return the location of each import of the Python, JavaScript or TypeScript file at `path`. It need not exist."""
    if not (system := get_module_system(path)):
        return []
    name, locations = get_module_name(path), []
    candidates = (each for each in list_files(root) if get_module_system(each) == system)
    for importer, text in iterate_mentioning_texts(root, candidates, [name]):
        imports = (each for each in _list_imports(importer, text, name) if _imports_file(root, importer, each, path))
        if (first := next(imports, None)) and not is_restricted(root / importer, is_hidden):
            locations.append(f"{importer}:{first.node.start_point.row + 1}")
    return locations


def _list_imports(path: str, text: str, name: str) -> list[Import]:
    """Parsing dominates the time, so a Python file is parsed only up to the last import that may spell `name`."""
    end = len(text)
    if get_module_system(path) == "python":
        end = max((each.end() for each in _PYTHON_IMPORT.finditer(text) if has_word(each[0], name)), default=0)
    tree = parse_source(path, data := text[:end].encode(errors="surrogateescape"))
    if tree and tree.has_error and end < len(text):  # The cut may be inside a string.
        tree = parse_source(path, data := text.encode(errors="surrogateescape"))
    return list_imports(path, data, tree) if tree else []


def _imports_file(root: Path, importer: str, item: Import, path: str) -> bool:
    modules = [item.module]
    if get_module_system(path) == "python" and item.name:  # The name may be a submodule.
        modules.append(f"{item.module}{'' if item.module.endswith('.') else '.'}{item.name}")
    return any(refers_to_file(root, importer, module, path) for module in modules)
