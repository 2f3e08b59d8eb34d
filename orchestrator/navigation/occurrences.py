"""Find where one name occurs as an identifier in a syntax tree, and what role it has there."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tree_sitter import Node

from orchestrator.navigation.imports import get_text

Role = Literal["variable", "local", "member", "label", "ambiguous"]
"""`variable` resolves at module level, and `local` does not. A `label` is a keyword argument or an object's key.

An `ambiguous` name in a Python class body is a `variable` or a `local`, depending on control flow.
"""

_MEMBER_FIELDS = {
    "attribute": ("attribute", "object"),
    "member_expression": ("property", "object"),
    "nested_type_identifier": ("name", "module"),
    "selector_expression": ("field", "operand"),
    "field_expression": ("field", "value"),
}
"""The fields of the member's name and of its receiver, by the type of their parent."""
_FUNCTIONS = frozenset(
    """function_definition lambda function_declaration function_expression arrow_function method_definition
    generator_function generator_function_declaration""".split()
)
_COMPREHENSIONS = ("list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression")
_SCOPES = _FUNCTIONS.union(
    _COMPREHENSIONS,
    """class_definition statement_block catch_clause switch_body function_type constructor_type function_signature
    method_signature abstract_method_signature call_signature construct_signature""".split(),
)
_VAR_SCOPE_PARENTS = _FUNCTIONS | {"class_static_block", "internal_module"}
_JAVASCRIPT_LOOPS = ("for_statement", "for_in_statement")
_PATTERNS = frozenset(
    """pattern_list tuple_pattern list_pattern list_splat_pattern dictionary_splat_pattern object_pattern array_pattern
    rest_pattern typed_parameter""".split()
)
_PATTERN_FIELDS = {"pair_pattern": "value", "assignment_pattern": "left", "object_assignment_pattern": "left"}
_BINDING_PARENTS = ("parameters", "lambda_parameters", "formal_parameters", "as_pattern_target", "aliased_import")
_BINDING_FIELDS = {
    "left": "assignment augmented_assignment for_statement for_in_clause for_in_statement",
    "name": "default_parameter typed_default_parameter named_expression variable_declarator function_definition "
    "class_definition function_declaration generator_function_declaration class_declaration",
    "parameter": "arrow_function catch_clause",
    "pattern": "required_parameter optional_parameter",
}


class Occurrence(NamedTuple):
    node: Node
    role: Role
    receiver: Node | None = None


def list_occurrences(source: bytes, tree: Node, name: str, imported_nodes: set[Node]) -> list[Occurrence]:
    """`imported_nodes` import the definition itself, so they do not shadow it."""
    nodes = [node for node in iterate_matches(source, tree, name) if _is_identifier(node, name)]
    bindings: dict[Node | None, list[Node]] = {}
    for node in nodes:
        if _is_binding(node) and node not in imported_nodes:
            bindings.setdefault(_find_binding_scope(node), []).append(node)
    global_scopes = set()
    for node in nodes:
        if node.parent and node.parent.type in ("global_statement", "nonlocal_statement"):
            bindings.pop(scope := _find_binding_scope(node), None)
            if node.parent.type == "global_statement":
                global_scopes.add(scope)
    return [_classify_node(node, bindings, global_scopes) for node in nodes]


def iterate_ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def iterate_matches(source: bytes, tree: Node, name: str) -> Iterator[Node]:
    """Yield the innermost node around each whole-word match of `name`."""
    word = name.encode()
    # The look-behind follows the literal, so that the search can skip ahead to it.
    for match in re.finditer(rb"%s(?<![\w$].{%d})(?![\w$])" % (re.escape(word), len(word)), source):
        if node := tree.descendant_for_byte_range(*match.span()):
            yield node


def _is_identifier(node: Node, name: str) -> bool:
    is_name = "identifier" in node.type or node.type in ("constant", "name", "word")
    return is_name and node.text == name.encode()


def _classify_node(node: Node, bindings: dict[Node | None, list[Node]], global_scopes: set[Node | None]) -> Occurrence:
    parent = node.parent or node
    if (fields := _MEMBER_FIELDS.get(parent.type)) and parent.child_by_field_name(fields[0]) == node:
        return Occurrence(node, "member", parent.child_by_field_name(fields[1]))
    if parent.type == "dotted_name" and node.prev_sibling and parent.parent and "pattern" in parent.parent.type:
        return Occurrence(node, "member", node.prev_named_sibling)
    is_keyword = parent.type in ("keyword_argument", "keyword_pattern") and not node.prev_sibling
    if is_keyword or node.type == "property_identifier":
        return Occurrence(node, "label")
    for scope in _iterate_scopes(node, is_binding=_is_binding(node)):
        if scope in global_scopes:
            break
        if scope in bindings:
            is_class = scope.type == "class_definition"
            return Occurrence(node, _get_role_in_class(node, scope, bindings[scope]) if is_class else "local")
    return Occurrence(node, "variable")


def _get_role_in_class(node: Node, scope: Node, bindings: list[Node]) -> Role:
    """A Python class body reads the module's variable until it has assigned its own."""
    role: Role = "variable"
    for binding in bindings:
        if not (statement := _find_binding_target(binding).parent):
            continue
        if binding == node and statement.type != "augmented_assignment":
            return "local"
        value = statement.child_by_field_name("right")
        is_annotation_only = statement.type == "assignment" and not value
        if binding != node and (is_annotation_only or node.start_byte < (value or statement).end_byte):
            continue
        block = next((each for each in iterate_ancestors(binding) if each.type == "block"), scope)
        if binding != node and block.start_byte <= node.start_byte < block.end_byte:
            return "local"
        role = "ambiguous"
    return role


def _find_binding_target(node: Node) -> Node:
    """Return the outermost destructuring pattern that binds `node`, or `node` itself."""
    while parent := node.parent:
        field = _PATTERN_FIELDS.get(parent.type)
        is_pattern = parent.type in _PATTERNS and parent.child_by_field_name("type") != node
        if not (is_pattern or (field and parent.child_by_field_name(field) == node)):
            break
        node = parent
    return node


def _find_binding_scope(node: Node) -> Node | None:
    """Return None for the module's scope."""
    scopes = _iterate_scopes(node, is_binding=True)
    parent = _find_binding_target(node).parent or node
    is_var = parent.type == "variable_declarator" and parent.parent and parent.parent.type == "variable_declaration"
    if is_var or get_text(parent.child_by_field_name("kind")) == "var":
        return next((each for each in scopes if each.parent and each.parent.type in _VAR_SCOPE_PARENTS), None)
    if parent.type == "named_expression":
        return next((each for each in scopes if each.type not in _COMPREHENSIONS), None)
    return next(scopes, None)


def _is_binding(node: Node) -> bool:
    node = _find_binding_target(node)
    if not (parent := node.parent):
        return False
    if parent.type == "dotted_name":  # It is also the type of a class in a `case` pattern.
        statement = parent.parent or parent
        is_import = statement.type in ("import_statement", "import_from_statement")
        return is_import and not node.prev_sibling and statement.child_by_field_name("module_name") != parent
    if parent.type == "for_in_statement" and not parent.child_by_field_name("kind"):  # It assigns an outer variable.
        return False
    if parent.type in _BINDING_PARENTS:
        return True
    return any(
        parent.type in types.split() and parent.child_by_field_name(field) == node
        for field, types in _BINDING_FIELDS.items()
    )


def _iterate_scopes(node: Node, *, is_binding: bool) -> Iterator[Node]:
    """Yield the scopes in which `node` is looked up, the innermost first, without the module's."""
    is_first, offset = True, node.start_byte
    while parent := node.parent:
        is_loop = (
            parent.type in _JAVASCRIPT_LOOPS and parent.child_by_field_name("body") and not _is_python_loop(parent)
        )
        # A definition's name, and Python's defaults, annotations and bases, belong to the enclosing scope.
        is_outside = parent.child_by_field_name("name") == node or (
            parent.type in ("function_definition", "class_definition", "lambda")
            and parent.child_by_field_name("body") != node
            and not is_binding
        )
        if parent.type in _COMPREHENSIONS and node.type == "for_in_clause":  # So does the first iterable.
            first_clause = next(each for each in parent.children if each.type == "for_in_clause")
            is_outside = node == first_clause and offset >= (node.child_by_field_name("right") or node).start_byte
        if (parent.type in _SCOPES or is_loop) and not is_outside:
            if is_first or parent.type != "class_definition":  # A method does not see its class's names.
                yield parent
            is_first = False
        node = parent


def _is_python_loop(loop: Node) -> bool:
    return any(child.type == "block" for child in loop.children)
