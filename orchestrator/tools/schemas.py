"""Build compact JSON schemas for tools, and parse model-supplied arguments leniently."""

import json
import re
import zlib
from contextlib import suppress
from typing import Any

import msgspec

from orchestrator.protocol.errors import ToolError, format_suggestion
from orchestrator.protocol.messages import Json

MAX_NAME_CHARS = 64
MAX_SCHEMA_DEPTH = 16
MAX_REFERENCE_COUNT = 100

_SUPPORTED_KEYWORDS = {"type": str, "description": str, "enum": list, "required": list}


def build_schema(struct_type: type[msgspec.Struct], descriptions: dict[str, str]) -> Json:
    (root,), definitions = msgspec.json.schema_components([struct_type], ref_template="{name}")
    schema = _compact_schema(root, definitions)
    for name, text in descriptions.items():
        if name in schema["properties"]:
            schema["properties"][name]["description"] = text
    return schema


def _compact_schema(schema: Json, definitions: dict[str, Json]) -> Json:
    """Inline references and drop null branches: both cost tokens, and break some servers' grammars."""
    schema = {key: value for key, value in schema.items() if key != "title" and value not in (None, [])}
    if reference := schema.pop("$ref", None):
        others = {name: each for name, each in definitions.items() if name != reference}
        return _compact_schema(definitions.get(reference, {"type": "object"}) | schema, others)
    if "anyOf" in schema:
        options = [_compact_schema(each, definitions) for each in schema.pop("anyOf") if each != {"type": "null"}]
        return (options[0] if len(options) == 1 else {"anyOf": options}) | schema
    if "properties" in schema:
        schema["properties"] = {name: _compact_schema(each, definitions) for name, each in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _compact_schema(schema[key], definitions)
    if "enum" in schema and all(isinstance(each, str) for each in schema["enum"]):
        schema["type"] = "string"
    return schema


def sanitize_name(name: str) -> str:
    """Return a name that every model server accepts. A checksum suffix keeps modified names unique."""
    sanitized = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    if sanitized == name and len(name) <= MAX_NAME_CHARS:
        return name
    return f"{sanitized[: MAX_NAME_CHARS - 9]}_{zlib.crc32(name.encode()):08x}"


def simplify_schema(root: Json) -> Json:
    """Reduce a third-party schema to the keywords that every model server accepts. The result may be less strict."""
    references = iter(range(MAX_REFERENCE_COUNT))

    def resolve_reference(reference: str) -> Any:
        node: Any = root
        for segment in reference.split("/")[1:]:
            node = node.get(segment.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node

    def simplify_node(schema: Any, path: tuple[str, ...]) -> Json:
        if not isinstance(schema, dict) or len(path) > MAX_SCHEMA_DEPTH:
            return {}

        def get_keyword(key: str, kind: type) -> Any:
            return schema[key] if isinstance(schema.get(key), kind) else kind()

        parts = [simplify_node(each, (*path, "")) for each in get_keyword("allOf", list)]
        if reference := get_keyword("$ref", str):
            can_follow = reference.startswith("#") and reference not in path and next(references, None) is not None
            parts.append(
                simplify_node(resolve_reference(reference), (*path, reference)) if can_follow else {"type": "object"}
            )
        options = [simplify_node(each, (*path, "")) for each in get_keyword("anyOf", list) + get_keyword("oneOf", list)]
        options += [
            simplify_node(schema | {"type": kind, "description": ""}, (*path, "")) for kind in get_keyword("type", list)
        ]
        if options := [each for each in options if each and each.get("type") != "null"]:
            parts.append(options[0] if len(options) == 1 else {"anyOf": options})
        keywords = {key: get_keyword(key, kind) for key, kind in _SUPPORTED_KEYWORDS.items() if get_keyword(key, kind)}
        keywords |= {"enum": [schema["const"]]} if "const" in schema else {}
        keywords |= {"default": schema["default"]} if schema.get("default") is not None else {}
        if properties := get_keyword("properties", dict):
            keywords["properties"] = {name: simplify_node(each, (*path, "")) for name, each in properties.items()}
        if keywords.get("type") == "array":
            keywords["items"] = simplify_node(schema.get("items"), (*path, ""))
        return _merge_schemas([*parts, keywords])

    return simplify_node(root, ())


def _merge_schemas(parts: list[Json]) -> Json:
    merged = {key: value for part in parts for key, value in part.items() if key != "required"}
    if properties := {name: each for part in parts for name, each in part.get("properties", {}).items()}:
        merged["properties"] = properties
    required = [name for name in properties if any(name in part.get("required", ()) for part in parts)]
    return merged | {"required": required} if required else merged


def format_signature(name: str, schema: Json) -> str:
    required = schema.get("required", ())
    return f"{name}({', '.join(key if key in required else key + '?' for key in schema.get('properties', {}))})"


def parse_arguments(name: str, arguments: Json, struct_type: type[msgspec.Struct], schema: Json) -> Json:
    properties = schema["properties"]
    usage = f"Usage: {format_signature(name, schema)}"
    if unknown := next((key for key in arguments if key not in properties), None):
        raise ToolError(f"{name} has no argument {unknown}.{format_suggestion(unknown, properties)} {usage}")
    values = {key: decode_json_string(value, properties[key]) for key, value in arguments.items() if value is not None}
    try:
        return msgspec.structs.asdict(msgspec.convert(values, struct_type, strict=False))
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        raise ToolError(f"Bad arguments for {name}: {problem}.{_format_valid_values(error, schema)} {usage}") from None


def _format_valid_values(error: msgspec.ValidationError, schema: Json) -> str:
    """List the values or fields that `schema` allows at the location of `error`."""
    location = str(error).partition(" - at `$")[2]
    for key in re.findall(r"\.\w+|\[", location):
        schema = schema.get("items", {}) if key == "[" else schema.get("properties", {}).get(key[1:], {})
    if "enum" in schema:
        return f" Valid values: {', '.join(map(str, schema['enum']))}."
    fields = schema.get("items", schema).get("properties")
    return f" Valid fields: {', '.join(fields)}." if location and fields else ""


def decode_json_string(value: Any, schema: Json) -> Any:
    """Decode `value` as JSON if it is a string and `schema` expects another type. Models often send such values."""
    if isinstance(value, str) and schema.get("type") in ("array", "object", "integer", "number", "boolean"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
