"""Wrap an MCP server's tools as Tool objects, and add four tools for its resources and prompts."""

import json
import re
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Literal, NamedTuple

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from orchestrator.mcp.names import qualify_tool_name
from orchestrator.mcp.results import to_tool_result
from orchestrator.mcp.session import Session
from orchestrator.protocol.effects import McpCall
from orchestrator.protocol.errors import ToolError
from orchestrator.protocol.messages import Json
from orchestrator.tools.context import ToolContext
from orchestrator.tools.definition import ToolResult, UntypedTool
from orchestrator.tools.schemas import decode_json_string, format_signature, simplify_schema
from orchestrator.workspace.threads import run_in_thread

MAX_DESCRIPTION_CHARS = 2000
LISTED_FIELDS = ("uri", "uriTemplate", "name", "description", "arguments")

RequestSender = Callable[[Session, Json, Callable[[str], None]], Awaitable[Json]]


class ServerHandle(NamedTuple):
    name: str
    permission: Literal["allow", "destructive", "deny"]
    send_request: Callable[[Callable[[Session], Awaitable[Json]]], Awaitable[Json]]


class McpTool(UntypedTool):
    def __init__(self, server: ServerHandle, definition: Json, send: RequestSender) -> None:
        self.effect = McpCall(server.name, server.permission)
        super().__init__(self.run, [self.effect])
        self.name = qualify_tool_name(server.name, definition["name"])
        self.description = " ".join(definition.get("description", "").split())[:MAX_DESCRIPTION_CHARS]
        self.definition = definition
        """The server's unmodified definition, with `inputSchema` and an optional `outputSchema`."""
        self._server, self._send = server, send

    @cached_property
    def parameters(self) -> Json:
        return {"properties": {}} | simplify_schema(self.definition["inputSchema"]) | {"type": "object"}

    def validate_arguments(self, arguments: Json) -> Json:
        """Return `arguments` if they match the full schema. Otherwise coerce them as for built-in tools."""
        if not self._get_validation_error(arguments):
            return arguments
        properties = self.parameters["properties"]
        coerced = {
            key: decode_json_string(value, properties.get(key, {}))
            for key, value in arguments.items()
            if value is not None
        }
        if error := self._get_validation_error(coerced):
            raise ToolError(
                f"Bad arguments for {self.name}: {error}. Usage: {format_signature(self.name, self.parameters)}"
            )
        return coerced

    async def send_call(self, arguments: Json, report: Callable[[str], None]) -> Json:
        return await self._server.send_request(lambda session: self._send(session, arguments, report))

    async def run(self, ctx: ToolContext, arguments: Json) -> ToolResult:
        result = await self.send_call(arguments, ctx.report_output)
        return await run_in_thread(partial(to_tool_result, result, ctx.settings.max_image_mb))

    def _get_validation_error(self, arguments: Json) -> str:
        schema = self.definition["inputSchema"]
        try:  # An empty registry, so that no `$ref` is ever fetched.
            validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
            error = best_match(validator.iter_errors(arguments))
        except Exception:  # If the schema is unusable, leave validation to the server.
            return ""
        if error is None:
            return ""
        return re.sub(r"^\$(: |\.)", "", f"{error.json_path}: {error.message}")


async def load_tools(server: ServerHandle, session: Session) -> dict[str, McpTool]:
    definitions: list[tuple[Json, RequestSender]] = [
        (each, partial(_call_tool, each["name"])) for each in await session.list_entries("tools")
    ]
    if await session.list_entries("resources", first_page_only=True):
        definitions += [
            (
                _build_definition("list_resources", "List this server's resources and URI templates."),
                partial(_list_entries, "resources"),
            ),
            (
                _build_definition("read_resource", "Read a resource of this server by its URI.", uri="string"),
                _read_resource,
            ),
        ]
    if await session.list_entries("prompts", first_page_only=True):
        description = "Get one of this server's prompts, with its arguments filled in."
        definitions += [
            (_build_definition("list_prompts", "List this server's prompts."), partial(_list_entries, "prompts")),
            (_build_definition("get_prompt", description, name="string", arguments="object"), _get_prompt),
        ]
    tools: dict[str, McpTool] = {}
    for definition, send in definitions:
        tools.setdefault(definition["name"], McpTool(server, definition, send))
    return tools


def _build_definition(name: str, description: str, /, **types: str) -> Json:
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)[:1]}
    return {"name": name, "description": description, "inputSchema": schema}


async def _call_tool(name: str, session: Session, arguments: Json, report: Callable[[str], None]) -> Json:
    return await session.call_tool(name, arguments, report)


async def _list_entries(kind: str, session: Session, *_: object) -> Json:
    entries = await session.list_entries(kind)
    lines = [
        json.dumps({key: each[key] for key in LISTED_FIELDS if key in each}, ensure_ascii=False) for each in entries
    ]
    return {"content": [{"type": "text", "text": "\n".join(lines)}]}


async def _read_resource(session: Session, arguments: Json, _: object) -> Json:
    return await session.read_resource(arguments["uri"])


async def _get_prompt(session: Session, arguments: Json, _: object) -> Json:
    return await session.get_prompt(arguments["name"], arguments.get("arguments", {}))
