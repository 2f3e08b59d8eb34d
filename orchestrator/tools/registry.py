"""The registry of an agent's tools, which are imported lazily."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, Protocol

from orchestrator.protocol.errors import ToolError, format_suggestion
from orchestrator.protocol.messages import Json
from orchestrator.tools.aliases import is_tool_alias, translate_arguments, translate_call
from orchestrator.tools.definition import Tool, UntypedTool
from orchestrator.tools.schemas import decode_json_string

CALL_TOOL_NAME = "call_tool"
TOOL_ALIASES = {"shell": "run_command", "edit_file": "replace_in_file", "web_fetch": "read_url"}


class ToolSource(Protocol):
    """Provides tools that are added and removed at run time. They never shadow a registered tool."""

    def list_tools(self) -> Sequence[Tool]: ...

    async def find_tool(self, name: str) -> Tool | None:
        """Wait for the provider of `name`. Raises ToolError if it is unavailable, or `name` is ambiguous."""

    async def wait_until_ready(self) -> list[str]:
        """Wait for pending providers, and return a message for each that is unavailable."""


class Registry:
    source: ToolSource | None = None

    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._loaders: dict[str, Callable[[], Tool]] = {}
        self._unlisted_loaders: dict[str, Callable[[], Tool]] = {}
        for each in tools:
            self.add_tool(each)

    def add_tool(self, tool: Tool) -> None:
        self._loaders[tool.name] = lambda: tool

    def add_toolkits(self, package: str, manifest: Mapping[str, Sequence[str]]) -> None:
        """Register tools by module and name, without importing them yet."""
        for module, names in manifest.items():
            self._loaders |= {name: partial(_import_tool, f"{package}.{module}", name) for name in names}

    def add_unlisted_tool(self, module: str, name: str) -> None:
        """Register a tool that only an alias resolves to, so that it adds nothing to the prompt."""
        self._unlisted_loaders[name] = partial(_import_tool, module, name)

    def __contains__(self, name: str) -> bool:
        return name in self._loaders

    @property
    def names(self) -> list[str]:
        return list(self._loaders)

    async def resolve_call(self, name: str, arguments: Json) -> tuple[Tool, Json]:
        """Return the canonical tool and arguments, after unwrapping `call_tool` and resolving aliases."""
        name, arguments = unwrap_call(name, arguments)
        if name not in self and is_tool_alias(name):
            if dynamic_tool := await self._find_dynamic_tool(name):
                return dynamic_tool, arguments
            target, arguments = translate_call(name, arguments)
            load = self._loaders.get(target) or self._unlisted_loaders.get(target)
            tool = load() if load else self.get_tool(name)
        else:
            tool = await self.resolve_tool(name)
        if isinstance(tool, UntypedTool):
            return tool, arguments
        return tool, translate_arguments(tool.name, tool.parameters, arguments)

    async def _find_dynamic_tool(self, name: str) -> Tool | None:
        try:
            return await self.source.find_tool(name) if self.source else None
        except ToolError:
            return None

    async def resolve_tool(self, name: str) -> Tool:
        if name not in self and TOOL_ALIASES.get(name, "") in self:
            name = TOOL_ALIASES[name]
        try:
            if name not in self and self.source and (tool := await self.source.find_tool(name)):
                return tool
        except ToolError:
            if "__" in name or not format_suggestion(name, self._loaders):  # Otherwise it is a misspelt built-in tool.
                raise
        return self.get_tool(name)

    def get_tool(self, name: str) -> Tool:
        if name not in self._loaders:
            suggestion = (
                format_suggestion(name, [*self._loaders, *(each.name for each in self._list_dynamic_tools())])
                or f" The tools are: {', '.join(self._loaders)}."
            )
            raise ToolError(f"There is no tool {name}.{suggestion}")
        return self._loaders[name]()

    def list_tools(self) -> list[Tool]:
        return [load() for load in self._loaders.values()] + self._list_dynamic_tools()

    def _list_dynamic_tools(self) -> list[Tool]:
        return [each for each in self.source.list_tools() if each.name not in self] if self.source else []


class CallableNames:
    """The names that identify a call in a reply's text: those of `registry`, and their aliases."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        return name in self._registry or name == CALL_TOOL_NAME or (bool(self._registry.names) and is_tool_alias(name))


def unwrap_call(name: str, arguments: Json) -> tuple[str, Json]:
    """Return the inner call of a `call_tool` call, so that it is validated and authorized under its own name."""
    if name != CALL_TOOL_NAME:
        return name, arguments
    top_level_arguments = {key: value for key, value in arguments.items() if key not in ("name", "arguments")}
    inner: Any = decode_json_string(arguments.get("arguments") or {}, {"type": "object"})
    if not isinstance(arguments.get("name"), str) or not isinstance(inner, dict):
        raise ToolError(f'Usage: {CALL_TOOL_NAME}(name="the_tool", arguments={{...}})')
    return arguments["name"], top_level_arguments | inner


def _import_tool(module: str, name: str) -> Tool:
    loaded: Tool = getattr(import_module(module), name)
    return loaded
