"""Extract definitions from a syntax tree, with one set of rules for all grammars."""

from typing import TYPE_CHECKING

from msgspec import Struct

from orchestrator.workspace.grammars import parse_source

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = frozenset(
    """
    function_definition function_declaration generator_function_declaration function_item function_signature_item
    method_definition method_declaration constructor_declaration method singleton_method property_declaration
    macro_definition preproc_function_def type_alias_declaration type_definition type_spec type_item
""".split()
)
_CONTAINERS = frozenset(
    """
    class_definition class_declaration abstract_class_declaration interface_declaration enum_declaration
    record_declaration struct_declaration trait_declaration internal_module struct_item enum_item union_item
    trait_item impl_item mod_item class_specifier struct_specifier enum_specifier union_specifier class module
""".split()
)
_BINDINGS = frozenset(
    """
    variable_declarator assignment assignment_expression pair public_field_definition field_definition const_item
    static_item const_spec var_spec preproc_def
""".split()
)
_FUNCTION_VALUES = ("arrow_function", "function_expression", "generator_function", "class")
_WRAPPERS = ("decorated_definition", "export_statement", "template_declaration", "lexical_declaration")
_DATA = ("array", "list", "dictionary", "string", "template_string", "initializer_list", "comment")
_MAX_DEPTH = 14


class Symbol(Struct, frozen=True, array_like=True, gc=False):
    name: str
    start: int
    """The first line, 1-based, including decorators."""
    end: int
    line: int
    """The line containing the name."""
    depth: int
    """The number of enclosing definitions."""


def extract_symbols(name: str, text: str) -> list[Symbol]:
    """Return the symbols in file order, outer before inner, excluding those local to a function."""
    symbols: list[Symbol] = []
    if root := parse_source(name, text.encode(errors="replace")):
        _collect_symbols(root, symbols, depth=0, level=0)
    return symbols


def format_outline(name: str, source: str, max_chars: int) -> str:
    """Return each definition's header line, omitting nested definitions first to fit `max_chars`."""
    symbols, lines = extract_symbols(name, source), source.split("\n")
    for max_depth in range(max((symbol.depth for symbol in symbols), default=0), -1, -1):
        rows = [
            f"{symbol.start}-{symbol.end}\t{'  ' * symbol.depth}{lines[symbol.line - 1].strip()[:100]}"
            for symbol in symbols
            if symbol.depth <= max_depth
        ]
        if len(text := "\n".join(rows)) <= max_chars:
            return text
    truncated = text[: max(max_chars - 30, 0)].rpartition("\n")[0]
    return f"{truncated}\n... and {len(rows) - truncated.count(chr(10)) - bool(truncated)} more".lstrip()


def _collect_symbols(parent: "Node", symbols: list[Symbol], depth: int, level: int) -> None:
    for node in parent.named_children:
        kind = node.type
        is_definition = kind in _FUNCTIONS or (kind in _CONTAINERS and _has_body(node))
        if kind in _BINDINGS:
            value = node.child_by_field_name("value") or node.child_by_field_name("right")
            is_constant = depth == 0 and level <= 3 and kind not in ("pair", "assignment_expression")
            is_definition = (value is not None and value.type in _FUNCTION_VALUES) or (
                is_constant and not _is_require_call(value)
            )
        if is_definition and (name := _find_name_node(node)) and name.text:
            outer = parent if parent.type in _WRAPPERS else node
            end = outer.end_point.row + (outer.end_point.column > 0)
            text = name.text.decode(errors="replace")
            symbols.append(Symbol(text, outer.start_point.row + 1, end, name.start_point.row + 1, depth))
            has_members = kind in _CONTAINERS or (kind in _BINDINGS and value and value.type in ("object", "class"))
            if has_members and depth < _MAX_DEPTH:
                _collect_symbols(node, symbols, depth + 1, 0)
        elif level < _MAX_DEPTH and kind not in _DATA and node.named_child_count:
            _collect_symbols(node, symbols, depth, level + 1)


def _has_body(node: "Node") -> bool:
    """Distinguish a definition from a reference: in C, `struct point` also appears at each use."""
    return not node.type.endswith("_specifier") or node.child_by_field_name("body") is not None


def _is_require_call(value: "Node | None") -> bool:
    return value is not None and value.type == "call_expression" and (value.text or b"").startswith(b"require(")


def _find_name_node(node: "Node") -> "Node | None":
    """Follow child fields from the definition `node` to its identifier."""
    current: Node | None = node
    while current and (current is node or current.named_child_count):
        fields = ("name", "declarator", "left", "key", "property", "type")
        inner = next(filter(None, map(current.child_by_field_name, fields)), None)
        current = inner or (current.named_children[0] if current.type.endswith("_declarator") else None)
    return current
