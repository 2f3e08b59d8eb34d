"""Convert a form field's text to its port's `type_hint`, and check an output against it."""

import ast
import operator
from contextlib import suppress
from functools import lru_cache, reduce
from types import GenericAlias
from typing import Any, get_args, get_origin

import msgspec

from orchestrator.config.json_files import decode_json
from orchestrator.protocol.errors import UsageError
from orchestrator.teams.graph import Port

_NAMES_BY_TYPE: dict[Any, str] = {
    str: "str string text path filepath url markdown",
    int: "int integer",
    float: "float number",
    bool: "bool boolean",
    list: "list array tuple set sequence",
    dict: "dict object mapping",
    type(None): "none null",
}
_TYPES_BY_NAME = {name: each for each, names in _NAMES_BY_TYPE.items() for name in names.split()}
_EXAMPLES: dict[Any, str] = {
    int: "a whole number, such as 21",
    float: "a number, such as 21.5",
    bool: "true or false",
    list: "a JSON list",
    dict: "a JSON object",
}


def parse_input(port: Port, text: str) -> Any:
    """Return `text` itself for a text port, else its JSON value. If the type allows text, that is the fallback.

    An untyped port parses only a list or an object, since `1984` or `1.10` may well be a title or a version.
    """
    expected = parse_type_hint(port.type_hint)
    if expected in (str, str | None) or (expected is Any and not text.lstrip().startswith(("[", "{"))):
        return text
    with suppress(msgspec.DecodeError):
        value = decode_json(text, f"The input {port.name}", msgspec.json.decode)
        with suppress(TypeError):  # msgspec cannot validate some unions, such as one of two list types.
            return msgspec.convert(value, expected)
        return value
    if expected is Any or (get_origin(expected) not in (list, dict) and str in get_args(expected)):
        return text
    example = _EXAMPLES.get(get_origin(expected) or expected, "written as JSON")
    raise UsageError(f"The input {port.name} must be {port.type_hint}: {example}.")


def find_type_mismatch(port: Port, value: Any) -> str | None:
    """Describe how the JSON `value` violates the port's type, or return None. Every type allows `None`."""
    try:
        with suppress(TypeError):  # As in `parse_input`.
            msgspec.convert(value, parse_type_hint(port.type_hint))
    except msgspec.ValidationError as error:
        return None if value is None else str(error)
    return None


@lru_cache(maxsize=256)
def parse_type_hint(type_hint: str | None) -> Any:
    """Return the type that `type_hint` names, without evaluating it. An unknown name is `Any`."""
    try:
        return _convert_expression(ast.parse((type_hint or "any").strip().lower(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError):
        return Any


def _convert_expression(expression: ast.expr) -> Any:
    match expression:
        case ast.Name(name) | ast.Attribute(attr=name):
            return _TYPES_BY_NAME.get(name, Any)
        case ast.BinOp(left, ast.BitOr(), right):
            return _create_union([_convert_expression(left), _convert_expression(right)])
        case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), index):
            arguments = [*map(_convert_expression, index.elts if isinstance(index, ast.Tuple) else [index])]
            if name in ("optional", "union"):
                return _create_union([*arguments, type(None)] if name == "optional" else arguments)
            container = _TYPES_BY_NAME.get(name, Any)
            if container is dict and arguments:
                return GenericAlias(dict, (str, arguments[-1]))
            return GenericAlias(list, arguments[0]) if container is list and len(arguments) == 1 else container
    return Any


def _create_union(members: list[Any]) -> Any:
    return Any if Any in members or not members else reduce(operator.or_, members)
