"""Compute the file texts that result from renaming a symbol."""

import keyword
import re
from itertools import groupby
from typing import NamedTuple

from tree_sitter import Node

from orchestrator.navigation.imports import get_module_system, get_text
from orchestrator.navigation.occurrences import iterate_matches, list_occurrences
from orchestrator.navigation.qualifiers import QualifierCheck
from orchestrator.navigation.references import Reference, SymbolSearch, Usage, format_symbols
from orchestrator.navigation.source_files import SourceFile, Symbol
from orchestrator.protocol.errors import ToolError

_JAVASCRIPT_KEYWORDS = """await break case catch class const continue default delete do else enum export extends false
finally for function if import in instanceof let new null return super switch this throw true try typeof var void while
with yield""".split()
_ADVICE = "so its references cannot be told apart. Use find_references, and edit each one."


class FileRename(NamedTuple):
    old_text: str
    new_text: str
    occurrence_count: int


class Rename(NamedTuple):
    files: dict[str, FileRename]
    mentions: list[str]
    """The locations that still have the old name, those in code first."""


def plan_rename(search: SymbolSearch, symbol: Symbol, usage: Usage, new_name: str) -> Rename:
    """Raises ToolError unless `usage` shows that the rename keeps the program's meaning."""
    system = get_module_system(symbol.definition.path)
    is_reserved = new_name in (keyword.kwlist if system == "python" else _JAVASCRIPT_KEYWORDS)
    is_valid = (new_name.replace("$", "_") if system == "javascript" else new_name).isidentifier()
    if is_reserved or not is_valid or new_name == search.name:
        raise ToolError(f"new_name must be an identifier other than {search.name}, got {new_name[:80]!r}.")
    if system == "python" and re.fullmatch(r"__\w+__", search.name):
        raise ToolError(f"{search.name} is a special name that Python uses implicitly, so it cannot be renamed.")
    if search.hidden_count:
        raise ToolError(f"{search.name} also occurs in a secret or denied file, which a rename cannot change.")
    # A server also lists the uses of an alias, and of a variable that is destructured from a member.
    references = [each for each in (*usage.certain, *usage.uncertain) if get_text(each.node) == search.name]
    definition = search.find_name_node(symbol)
    if symbol.owner and system == "javascript":
        # Inside its namespace, a member is used as a plain identifier.
        namespace_file = definition.file if definition and "property" not in definition.node.type else None
        references = [each for each in references if each.node.type != "identifier" or each.file is namespace_file]
    if definition and definition not in references:
        raise ToolError(f"{search.name} is defined in a nested scope at {symbol.location}, {_ADVICE}")
    references.sort(key=lambda each: (each.file.path, each.node.start_byte))
    if usage.uncertain:
        _require_unique_name(search, symbol, usage)
    if (symbol.owner or not system) and (taken := search.search_again(new_name).symbols):
        raise ToolError(f"{new_name} is already used. Choose another name.\n{format_symbols(taken)}")
    for file in search.list_exporting_files(symbol):
        _require_unused_name(file, symbol, new_name)
    files = {}
    _require_traceable_uses(search, symbol, usage, references)
    for file, group in groupby(references, lambda each: each.file):
        nodes = [each.node for each in group]
        _require_unused_name(file, symbol, new_name)
        if system == "python" and not symbol.owner:
            _require_single_binding(file, search.name, nodes)
        data, offset = bytearray(), 0
        for node in nodes:
            data += file.data[offset : node.start_byte] + _get_replacement(file, node, symbol, new_name).encode()
            offset = node.end_byte
        files[file.path] = FileRename(
            file.text, (data + file.data[offset:]).decode(errors="surrogateescape"), len(nodes)
        )
    return Rename(files, _list_mentions(search, references))


def _require_unique_name(search: SymbolSearch, symbol: Symbol, usage: Usage) -> None:
    """Some references are found by name only, so nothing else may have that name."""
    family = {(each.definition.path, each.owner) for each in (symbol, *usage.family)}
    resolved = set(usage.certain)
    others = [
        each
        for each in search.symbols
        if (each.definition.path, each.owner) not in family and search.find_name_node(each) not in resolved
    ]
    if get_module_system(symbol.definition.path):
        others = [each for each in others if each.owner]
    if others:
        detail = f" The type at {_locate_node(*usage.uncertain[0])} is unknown." if usage.family else ""
        raise ToolError(f"{search.name} is also defined elsewhere, {_ADVICE}{detail}\n{format_symbols(others)}")
    check = QualifierCheck(search.root, symbol, search.find_name_node(symbol))
    for reference in usage.uncertain:
        if access := check.find_unknown_access(reference):
            raise ToolError(f"The type of {access[-60:]} at {_locate_node(*reference)} is unknown, {_ADVICE}")


def _require_single_binding(file: SourceFile, name: str, renamed: list[Node]) -> None:
    """Refuse where one Python variable holds either the symbol or another value, and only part of it is renamed."""
    imports = {
        each.node.children[0]
        for each in file.imports
        if each.node.children and get_text(each.node.children[0]) == name == each.local_name.partition(".")[0]
    }
    occurrences = list_occurrences(file.data, file.tree, name, imports.intersection(renamed))
    renames_variable = any(role == "variable" and node in renamed for node, role, _ in occurrences)
    for node, role, _ in occurrences:
        if node in renamed:
            is_mixed = role == "ambiguous" or (role == "local" and node in imports)
        else:
            is_mixed = renames_variable and role == "variable" and node in imports
        if is_mixed:
            raise ToolError(f"{name} at {_locate_node(file, node)} has more than one binding, {_ADVICE}")


def _require_traceable_uses(search: SymbolSearch, symbol: Symbol, usage: Usage, references: list[Reference]) -> None:
    """Refuse where the name also travels as a property or a parameter, which imports do not show."""
    if re.search(r"(?m)^\s*@.*\bfixture\b", symbol.definition.source):
        raise ToolError(f"{search.name} is a fixture, {_ADVICE}")
    renamed = {each.node for each in references}
    for file in search.files:
        has_default_export = re.search(r"export default (?:\{|\w+;?$)|module\.exports = \w", file.text, re.MULTILINE)
        for node in iterate_matches(file.data, file.tree, search.name):
            is_destructured = node.type == "shorthand_property_identifier_pattern" and node not in renamed
            is_destructured &= all(each.node != node for each in file.imports)
            is_exported = node.type == "shorthand_property_identifier" and node in renamed and has_default_export
            if (is_destructured and not (symbol.owner and usage.family)) or is_exported:
                raise ToolError(f"{search.name} is an object's property at {_locate_node(file, node)}, {_ADVICE}")


def _require_unused_name(file: SourceFile, symbol: Symbol, new_name: str) -> None:
    roles = ("member", "local", "label") if symbol.owner else ("variable", "local")
    for node, role, _ in list_occurrences(file.data, file.tree, new_name, set()):
        if role in (*roles, "ambiguous"):
            raise ToolError(f"{new_name} is already used at {_locate_node(file, node)}. Choose another name.")


def _get_replacement(file: SourceFile, node: Node, symbol: Symbol, new_name: str) -> str:
    """`{ name }` is both a key and a variable. Only one is renamed, unless the object is the module's exports."""
    if symbol.owner and node.type.startswith("shorthand_property"):
        return f"{new_name}: {get_text(node)}"
    assignment = node.parent and node.parent.parent
    is_exported = get_text(assignment and assignment.child_by_field_name("left")) == "module.exports"
    is_shorthand = node.type == "shorthand_property_identifier" and not is_exported
    if node.type == "shorthand_property_identifier_pattern":
        is_shorthand = all(each.node != node for each in file.imports)
    return f"{get_text(node)}: {new_name}" if is_shorthand else new_name


def _list_mentions(search: SymbolSearch, references: list[Reference]) -> list[str]:
    renamed = {each.node for each in references}
    remaining = [
        (file, node)
        for file in search.files
        for node in iterate_matches(file.data, file.tree, search.name)
        if node not in renamed
    ]
    remaining.sort(key=lambda each: "identifier" not in each[1].type)
    return [*search.oversized_paths, *dict.fromkeys(_locate_node(*each) for each in remaining)]


def _locate_node(file: SourceFile, node: Node) -> str:
    return f"{file.path}:{node.start_point.row + 1}"
