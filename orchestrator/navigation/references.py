"""Find a symbol's definition and references in a workspace, by syntax alone."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from orchestrator.navigation.imports import (
    Import,
    get_module_system,
    get_required_module,
    get_text,
    refers_to_file,
)
from orchestrator.navigation.occurrences import Occurrence, iterate_ancestors, iterate_matches, list_occurrences
from orchestrator.navigation.source_files import SourceFile, Symbol, get_language, has_word, iterate_mentioning_texts
from orchestrator.protocol.errors import ToolError
from orchestrator.workspace.file_stamps import list_files
from orchestrator.workspace.grammars import has_grammar
from orchestrator.workspace.sensitive import is_restricted

MAX_LISTED_CANDIDATES = 20
_get_source_file = lru_cache(maxsize=200)(SourceFile)
"""Successive calls mostly concern the same files, and parsing dominates their time."""
_NAME_FIELDS = ("name", "declarator", "left", "key", "property", "attribute")
_STATEMENT_LIST = re.compile(r"^(?:module|program|source_file|object)$|(?:block|body|declaration_list|_unit)$")
_WILDCARDS = (" import *", "export *")
_WILDCARD_SUFFIX = "port *"
"""One scan for it is faster than one for each of _WILDCARDS."""
_PACKAGE_FILE = re.compile(r"(?:^|/)(?:__init__\.pyi?|index\.\w+)$")


class Reference(NamedTuple):
    file: SourceFile
    node: Node


class Usage(NamedTuple):
    certain: list[Reference]
    uncertain: list[Reference]
    """Matched by name only."""
    family: Sequence[Symbol] = ()
    """The symbol and its overrides, if a language server has resolved the references."""


class SymbolSearch:
    """Reads every source file that contains one name. `name` may be qualified, as in `Cart.total`."""

    def __init__(self, root: Path, name: str, is_hidden: Callable[[Path], bool], within: str = "") -> None:
        """`within` limits the search to a file or directory, which suffices to find a definition but not its uses."""
        qualifier, _, self.name = name.strip("` ").removesuffix("()").replace("::", ".").rpartition(".")
        if not re.fullmatch(r"[\w$]+", self.name):
            raise ToolError(f"name must be an identifier, like total or Cart.total, got {name[:80]!r}.")
        self.root, self._qualifier = root, qualifier.rpartition(".")[2]
        self._is_hidden = is_hidden
        self.files: list[SourceFile] = []
        self.hidden_count = 0
        """The number of secret or denied files that contain the name."""
        self.oversized_paths: list[str] = []
        """The files that may contain the name, but are too large to parse."""
        self._packages: list[SourceFile] = []
        paths = [path for path in list_files(root) if _is_within(path, within) and has_grammar(path)]
        # A file can re-export the name without containing it.
        texts = dict(iterate_mentioning_texts(root, paths, [self.name, _WILDCARD_SUFFIX]))
        package_paths = [
            path for path in paths if "index." in path and path not in texts and _PACKAGE_FILE.search(path)
        ]
        packages = dict(iterate_mentioning_texts(root, package_paths, ["require("]))
        for path, text in (texts | packages).items():
            has_name = has_word(text, self.name)
            if text and not (has_name or _PACKAGE_FILE.search(path) or any(each in text for each in _WILDCARDS)):
                continue
            if is_restricted(root / path, is_hidden):
                self.hidden_count += has_name
            elif text:
                (self.files if has_name else self._packages).append(_get_source_file(path, text))
            elif any(iterate_mentioning_texts(root, [path], [self.name])):
                self.oversized_paths.append(path)

    def search_again(self, name: str) -> "SymbolSearch":
        return SymbolSearch(self.root, name, self._is_hidden)

    def is_current(self) -> bool:
        """Return whether the files that contain the name are still as they were read."""
        now = self.search_again(self.name)
        return [(each.path, each.data) for each in now.files] == [(each.path, each.data) for each in self.files]

    def find_name_node(self, symbol: Symbol) -> Reference | None:
        """Return the identifier that names `symbol` in its definition."""
        file = next(each for each in self.files if each.path == symbol.definition.path)
        for node in iterate_matches(file.data, file.tree, self.name):
            is_inside = symbol.definition.start_line <= node.start_point.row + 1 <= symbol.definition.end_line
            fields = map((node.parent or node).child_by_field_name, _NAME_FIELDS)
            if is_inside and node in fields and not any("decorator" in each.type for each in iterate_ancestors(node)):
                return Reference(file, node)
        return None

    def shares_line(self, symbol: Symbol) -> bool:
        """Return whether the lines of `symbol` also hold code that is no part of its definition."""
        if not (reference := self.find_name_node(symbol)):
            return False
        ancestors = list(iterate_ancestors(reference.node))
        statement = next((node for node, parent in pairwise(ancestors) if _STATEMENT_LIST.search(parent.type)), None)
        if ancestors[0].type == "variable_declarator" and ancestors[1].named_child_count > 1:
            return True
        if not statement:
            return False
        data, (start, end) = reference.file.data, statement.byte_range
        before, after = data[start - statement.start_point.column : start], data[end:].partition(b"\n")[0]
        ends_line = not statement.end_point.column or re.fullmatch(rb"[\s;,]*(?:(?:#|//|/\*).*)?", after)
        return bool(before.strip()) or not ends_line

    @cached_property
    def symbols(self) -> list[Symbol]:
        return [symbol for file in self.files for symbol in file.list_symbols(self.name)]

    def find_symbols(self, path: str = "") -> list[Symbol]:
        """Return the definitions under `path`. There are several only for overloads and conditional definitions.

        Raises ToolError if there is none, or if the name is ambiguous.
        """
        symbols = [each for each in self.symbols if _is_within(each.definition.path, path)]
        if self._qualifier:
            symbols = [each for each in symbols if self._qualifier in (each.owner, *_list_path_parts(each))]
        if len({each.definition.path for each in symbols}) == 1:
            symbols = [each for each in symbols if not each.owner] or symbols
        if not symbols:
            raise ToolError(f"No definition of {self.name} was found{path and f' in {path}'}. Try search_files.")
        if len({(each.definition.path, each.owner) for each in symbols}) > 1:
            raise ToolError(f"{self.name} is ambiguous. Give its path or class:\n{format_symbols(symbols)}")
        return symbols

    def find_usage(self, symbol: Symbol) -> Usage:
        """Include the definition. A member, or a name in another language, is matched by its name alone."""
        system = get_module_system(symbol.definition.path)
        files = [each for each in self.files if get_language(each.path) == get_language(symbol.definition.path)]
        if system and not symbol.owner:
            exporters = self._find_exporters(symbol.definition.path)
            uses = [Reference(file, node) for file in files for node in self._iterate_global_uses(file, exporters)]
            return Usage(uses, [])
        return Usage([], [Reference(file, node) for file in files for node in self._iterate_uses_by_name(file, symbol)])

    def list_exporting_files(self, symbol: Symbol) -> list[SourceFile]:
        """Include the files that get a module-level `symbol` by a wildcard import, and never spell its name."""
        exporters = set() if symbol.owner else self._find_exporters(symbol.definition.path)
        return [each for each in (*self.files, *self._packages) if each.path in exporters]

    def _find_exporters(self, path: str) -> set[str]:
        """Return the files from which the name can be imported: `path`, and those that import it from there."""
        exporters, count = {path}, 0
        while count < len(exporters):
            count = len(exporters)
            exporters |= {
                file.path
                for file in (*self.files, *self._packages)
                if file.path not in exporters
                and any(each.local_name in (self.name, "*") for each in self._list_imports(file, exporters))
            }
        return exporters

    def _list_imports(self, file: SourceFile, exporters: set[str]) -> list[Import]:
        imports = (each for each in file.imports if each.name in (self.name, "*"))
        return [each for each in imports if self._is_exporter(file, each.module, exporters)]

    def _is_exporter(self, file: SourceFile, module: str, exporters: set[str]) -> bool:
        return any(refers_to_file(self.root, file.path, module, path) for path in exporters)

    def _iterate_global_uses(self, file: SourceFile, exporters: set[str]) -> Iterator[Node]:
        imports = self._list_imports(file, exporters)
        # In Python, the identifier is the only child of a dotted name.
        imported = {(each.node.children or [each.node])[0] for each in imports if each.name == self.name}
        is_visible = file.path in exporters and not self._is_redefined(file, imports)
        for node, role, receiver in list_occurrences(file.data, file.tree, self.name, imported):
            match role:
                case "member":
                    is_use = self._is_exporting_module(file, receiver, exporters)
                case "label":
                    is_use = is_visible and _is_exported_key(node)
                case _:
                    is_use = role in ("variable", "ambiguous") and is_visible and not _is_module_name(node)
            if is_use or node in imported:
                yield node
        if is_visible:
            yield from filter(_is_listed_in_all, iterate_matches(file.data, file.tree, self.name))

    def _is_redefined(self, file: SourceFile, imports: list[Import]) -> bool:
        """Return whether `file` gets the name only by a wildcard, and has its own."""
        has_own = any(each.name == self.name for each in file.imports) or any(
            each.definition.path == file.path and not each.owner for each in self.symbols
        )
        return has_own and bool(imports) and all(each.name == "*" for each in imports)

    def _is_exporting_module(self, file: SourceFile, receiver: Node | None, exporters: set[str]) -> bool:
        text = get_text(receiver)
        if text in ("exports", "module.exports"):
            return file.path in exporters
        modules = [module] if (module := get_required_module(receiver)) else []
        for each in file.imports:
            local_name = each.local_name if each.local_name != each.module else each.module.partition(".")[0]
            if text != local_name and not text.startswith(f"{local_name}."):
                continue
            if get_module_system(file.path) != "python":
                if text == local_name and each.name and self._imports_namespace(file, each, exporters):
                    return True
                modules += [each.module] if text == local_name and each.name is None else []
            elif each.local_name == each.module and each.name is None:
                modules.append(text)
            else:
                separator = "." if each.name and not each.module.endswith(".") else ""
                modules.append(f"{each.module}{separator}{each.name or ''}{text.removeprefix(local_name)}")
        return any(self._is_exporter(file, module, exporters) for module in modules)

    def _imports_namespace(self, file: SourceFile, item: Import, exporters: set[str]) -> bool:
        """Return whether `item` is an exporter under another file's name for it, as in `export * as name`."""
        return any(
            each.name is None and each.local_name == item.name and self._is_exporter(source, each.module, exporters)
            for source in (*self.files, *self._packages)
            if refers_to_file(self.root, file.path, item.module, source.path)
            for each in source.imports
        )

    def _iterate_uses_by_name(self, file: SourceFile, symbol: Symbol) -> Iterator[Node]:
        modules = {each.local_name for each in file.imports if each.name is None}
        for occurrence in list_occurrences(file.data, file.tree, self.name, set()):
            if not get_module_system(file.path) or self._is_member_use(occurrence, symbol, modules):
                yield occurrence.node

    def _is_member_use(self, occurrence: Occurrence, symbol: Symbol, modules: set[str]) -> bool:
        if occurrence.role == "member":
            return re.split(r"\W", get_text(occurrence.receiver))[0] not in modules or symbol.owner in get_text(
                occurrence.receiver
            )
        node: Node | None = occurrence.node
        while node and node.type not in ("block", "class_body", "interface_body", "statement_block", "parameters"):
            node = node.parent
        is_in_class = node and (node.type.endswith("_body") or (node.parent and node.parent.type == "class_definition"))
        return bool(is_in_class) and occurrence.role != "variable"


def format_symbols(symbols: list[Symbol]) -> str:
    rows = [f"{each.location} {each.qualified_name}" for each in symbols[:MAX_LISTED_CANDIDATES]]
    return "\n".join(rows + ([f"and {len(symbols) - len(rows):,} more"] if len(symbols) > len(rows) else []))


def _is_within(path: str, ancestor: str) -> bool:
    return not ancestor or f"{path}/".startswith(f"{ancestor}/")


def _list_path_parts(symbol: Symbol) -> list[str]:
    return [] if symbol.owner else re.split(r"[/.]", symbol.definition.path)[:-1]


def _is_module_name(node: Node) -> bool:
    """Return whether `node` is part of an import that does not import the symbol."""
    parent = node.parent or node
    is_aliased = parent.type == "import_specifier" and parent.child_by_field_name("alias")
    is_imported = parent.type == "dotted_name" and parent.parent and "import" in parent.parent.type
    return bool(is_imported or is_aliased)


def _is_exported_key(node: Node) -> bool:
    """Return whether `node` is the key in `module.exports = { name: ... }`."""
    assignment = node.parent and node.parent.parent and node.parent.parent.parent
    return bool(assignment) and get_text(assignment and assignment.child_by_field_name("left")) == "module.exports"


def _is_listed_in_all(node: Node) -> bool:
    """An entry of `__all__` is a string, but `import *` fails without its definition."""
    statements = (each for each in iterate_ancestors(node) if each.type in ("assignment", "expression_statement"))
    is_whole_string = node.type == "string_content" and re.fullmatch(r"\w+", get_text(node))
    return bool(is_whole_string) and get_text(next(statements, None)).startswith("__all__")
