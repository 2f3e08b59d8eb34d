"""The `/mcp` command and MCP elicitation forms."""

import shlex
from functools import partial
from typing import TYPE_CHECKING

from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.messages import Json
from orchestrator.protocol.prompts import Prompt
from orchestrator.protocol.text import format_count
from orchestrator.repl.commands.command import Context
from orchestrator.repl.commands.login import run_browser_login
from orchestrator.repl.interface import Interface
from orchestrator.tools.schemas import decode_json_string
from orchestrator.workspace.platform import create_argument_lexer

if TYPE_CHECKING:
    from orchestrator.mcp.servers import McpServerManager

ACTIONS = ("connect", "disconnect", "login", "logout", "tools", "resources", "prompts", "prompt")
USAGE = f"Type /mcp, /mcp {'|'.join(ACTIONS[:-1])} SERVER, or /mcp prompt SERVER NAME [key=value ...]."


async def run_mcp_command(ctx: Context, argument: str) -> None:
    if not (servers := ctx.controller.mcp):
        ctx.ui.show_note("No MCP server is set up. Add one under mcp_servers in ~/.minillm/config.json.")
        return
    try:
        arguments = list(create_argument_lexer(argument))
    except ValueError:
        raise UsageError(f"A quote is not closed. {USAGE}") from None
    match arguments:
        case [] | ["status"] | ["status", _]:
            _show_status(ctx, servers)
        case ["connect" | "disconnect" | "logout" as action, server]:
            await getattr(servers, action)(server)
            _show_status(ctx, servers)
        case ["login", server]:
            await run_browser_login(ctx, partial(servers.login, server))
            _show_status(ctx, servers)
        case ["tools", server]:
            rows = [
                (
                    each["name"],
                    each.get("description", "").strip().partition("\n")[0] if each["enabled"] else "disabled",
                )
                for each in servers.get_tool_schemas(server)
            ]
            ctx.ui.show_table(rows or [("It has no tools now.", "")])
        case ["resources" | "prompts" as kind, server]:
            rows = [
                (each.get("uri") or each.get("uriTemplate") or _format_prompt_usage(each), each.get("description", ""))
                for each in await servers.list_entries(server, kind)
            ]
            ctx.ui.show_table(rows or [(f"It has no {kind}.", "")])
        case ["prompt", server, name, *pairs] if all("=" in pair for pair in pairs):
            values = dict(pair.split("=", 1) for pair in pairs)
            prompt = await servers.get_prompt(server, name, values, ctx.controller.settings.max_image_mb)
            ctx.ui.print_lines(*prompt.text.splitlines())
            await ctx.run_turn(Prompt(prompt.text or name, prompt.images))
        case _:
            raise UsageError(USAGE)


def list_mcp_arguments(ctx: Context, prefix: str) -> list[str]:
    action, space, _ = prefix.partition(" ")
    if not space:
        return ["status", *ACTIONS]
    return [f"{action} {shlex.quote(name)}" for name in ctx.controller.settings.mcp_servers if action in ACTIONS]


async def fill_form(ui: Interface, message: str, schema: Json) -> Json | None:
    """Ask for each field of an elicitation `schema`; return None if cancelled. Empty answers are omitted."""
    if not await ui.dialogs.ask_confirmation(f"{message} Answer it?"):
        return None
    answers = {}
    for key, field in schema.get("properties", {}).items():
        title = field.get("description") or field.get("title") or key
        choices = [True, False] if field.get("type") == "boolean" else field.get("enum")
        choices = choices or [each.get("const") for each in field.get("oneOf", ())]
        if choices:
            default = choices.index(field["default"]) if field.get("default") in choices else 0
            if (index := await ui.dialogs.ask_choice(title, [str(each) for each in choices], default=default)) is None:
                return None
            answers[key] = choices[index]
        elif (text := await ui.dialogs.ask_text(title)) is None:
            return None
        elif text:
            answers[key] = (
                [each.strip() for each in text.split(",")] if "items" in field else decode_json_string(text, field)
            )
    return answers


def _show_status(ctx: Context, servers: "McpServerManager") -> None:
    def format_detail(name: str, state: str, reason: str, tool_count: int) -> str:
        return {"connected": format_count(tool_count, "tool"), "needs sign-in": f"/mcp login {name}"}.get(state, reason)

    ctx.ui.show_table(
        [(each.name, each.state, format_detail(*each)) for each in servers.get_statuses()], ("server", "status", "")
    )


def _format_prompt_usage(prompt: Json) -> str:
    keys = (
        f"{each['name']}=" if each.get("required") else f"[{each['name']}=]" for each in prompt.get("arguments", ())
    )
    return " ".join([prompt["name"], *keys])
