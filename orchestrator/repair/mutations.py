"""List the smallest changes to a Python function. One that makes its tests pass shows where the fault may be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.retrieval.definitions import Definition
from orchestrator.workspace.grammars import parse_source

if TYPE_CHECKING:
    from tree_sitter import Node

_CONFUSABLE_GROUPS = (
    "== != < > <= >=",
    "and or",
    "+ - * // / %",
    "+= -= *=",
    "& | ^",
    "<< >>",
    "True False",
    "break continue",
    "min max",
    "any all",
    "lower upper",
    "floor ceil",
    "startswith endswith",
    "strip lstrip rstrip",
    "keys values items",
    "append extend",
)
_ALTERNATIVES = {token: group.split() for group in _CONFUSABLE_GROUPS for token in group.split()}
_ALTERNATIVES |= {"is": ["is not"], "is not": ["is"], "in": ["not in"], "not in": ["in"]}
_ALTERNATIVES |= {"<": ["<=", ">", ">="], ">": [">=", "<", "<="], "<=": ["<", ">=", ">"], ">=": [">", "<=", "<"]}


class Mutant(NamedTuple):
    path: str
    line_number: int
    line: str
    """The whole changed line."""
    tier: int
    """0 changes a token, 1 an expression's structure and 2 a variable. A higher tier passes by accident more often."""

    def is_in(self, definition: Definition) -> bool:
        return self.path == definition.path and definition.start_line <= self.line_number <= definition.end_line


def list_mutants(definition: Definition, file_text: str) -> list[Mutant]:
    """Each mutant changes one line of `definition`."""
    source = file_text.encode(errors="replace")
    root, lines = parse_source(definition.path, source), source.split(b"\n")
    nodes = list(_iterate_nodes(root, definition.start_line - 1, definition.end_line - 1)) if root else []
    variable_swaps, mutants = _find_variable_swaps(nodes), []
    for node in nodes:
        (row, start), (end_row, end) = node.start_point, node.end_point
        if row == end_row:
            before, after = lines[row][:start].decode(), lines[row][end:].decode()
            for tier, texts in enumerate(
                [_list_tokens(node), _iterate_expressions(node), variable_swaps.get(node, ())]
            ):
                changed = (before + text + after for text in texts if text != _get_text(node))
                mutants += [Mutant(definition.path, row + 1, line, tier) for line in changed]
    return list(dict.fromkeys(mutants))


def _iterate_nodes(root: "Node", first_row: int, last_row: int) -> Iterator["Node"]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.start_point.row <= last_row and node.end_point.row >= first_row and node.type not in ("string", "type"):
            yield node
            pending += reversed(node.children) if node.type not in ("is not", "not in") else ()


def _list_tokens(node: "Node") -> list[str]:
    """Return the tokens that `node` may have been meant to be."""
    text = _get_text(node)
    if node.type == "integer" and text.isdecimal():
        return [str(int(text) + step) for step in (-1, 1)]
    if node.type in ("not_operator", "unary_operator"):
        return [_get_text(node.children[-1])]
    is_operator = node.parent and node.parent.type.endswith(("_operator", "augmented_assignment"))
    return _ALTERNATIVES.get(text, []) if is_operator or (node.is_named and node.child_count < 2) else []


def _iterate_expressions(node: "Node") -> Iterator[str]:
    """Yield the expressions that `node` may have been meant to be."""
    text, parent = _get_text(node), node.parent
    operands = [_get_text(each) for each in node.named_children]
    if node.type in ("binary_operator", "boolean_operator"):
        yield from operands
    if node.type in ("binary_operator", "argument_list") and len(operands) == 2:
        before, _, rest = text.partition(operands[0])
        between, _, after = rest.rpartition(operands[1])
        yield before + operands[1] + between + operands[0] + after
    if parent and node.type in ("identifier", "attribute", "call", "subscript"):
        if _has_field(node, "condition") or parent.type == "boolean_operator":
            yield f"not {text}"
        if parent.type == "slice" or _is_range_argument(node):
            yield from (f"{text} - 1", f"{text} + 1")


def _find_variable_swaps(nodes: Sequence["Node"]) -> dict["Node", list[str]]:
    """Map each read of a local variable to the others. A sole read is kept, since its variable has a purpose."""
    identifiers = [each for each in nodes if each.type == "identifier" and not _is_member_name(each)]
    bindings = {each: _get_text(each) for each in identifiers if _is_binding(each)}
    names = list(dict.fromkeys(bindings.values()))
    reads = {each: _get_text(each) for each in identifiers if each not in bindings}
    counts = Counter(reads.values())
    return {node: names for node, name in reads.items() if name in names and counts[name] > 1}


def _is_binding(node: "Node") -> bool:
    """Return whether `node` is a parameter, or the target of an assignment or a loop."""
    parent_type = node.parent.type if node.parent else ""
    is_target = parent_type in ("assignment", "for_statement", "for_in_clause") and _has_field(node, "left")
    return is_target or "pattern" in parent_type or ("parameter" in parent_type and not _has_field(node, "value"))


def _is_member_name(node: "Node") -> bool:
    return _has_field(node, "attribute", "name") and not _is_binding(node)


def _has_field(node: "Node", *fields: str) -> bool:
    """Return whether `node` is one of these `fields` of its parent."""
    return any(node.parent and node == node.parent.child_by_field_name(field) for field in fields)


def _is_range_argument(node: "Node") -> bool:
    call = node.parent and node.parent.type == "argument_list" and node.parent.parent
    return bool(call and _get_text(call).startswith("range("))


def _get_text(node: "Node") -> str:
    return (node.text or b"").decode()
