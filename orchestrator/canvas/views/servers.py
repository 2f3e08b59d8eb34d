"""Render the MCP servers section of the Settings dialog."""

import json
from typing import TYPE_CHECKING

from htpy import Node, a, button, code, details, div, input, p, pre, span, summary, textarea

from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.views.components import (
    render_action_button,
    render_badge,
    render_collapsible_form,
    render_form,
    render_validated_field,
)
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import escape_control_characters, mask_secrets, truncate_middle

if TYPE_CHECKING:
    from orchestrator.mcp.servers import ServerStatus

MAX_TEXT_CHARS = 4000
_ACTIONS_BY_STATE = {
    "needs sign-in": ("sign_in", "Sign in"),
    "failed": ("connect", "Try again"),
    "off": ("connect", "Connect"),
}
_EXAMPLE = '{"command": "...", "args": []} or {"url": "..."}'


def render_mcp_servers(state: CanvasState) -> Node:
    servers = state.controller.mcp
    rows = (
        [_render_server(state, each, servers.get_tool_schemas(each.name)) for each in servers.get_statuses()]
        if servers
        else None
    )
    fields = [
        render_validated_field("name", "Name", input(name="name", required=True)),
        render_validated_field(
            "config", "Settings", textarea(name="config", rows=3, required=True, placeholder=_EXAMPLE), "JSON"
        ),
    ]
    return rows, render_collapsible_form("Add a server", "save_server", fields, "Add")


def _render_server(state: CanvasState, status: "ServerStatus", tools: list[Json]) -> Node:
    name, recovery_action = status.name, _ACTIONS_BY_STATE.get(status.state)
    reason = (
        escape_control_characters(mask_secrets(status.reason, state.controller.settings.secrets))
        if status.state == "failed"
        else ""
    )
    count = f"{status.tool_count} of {len(tools)} tools on"
    return div(".server", id=f"server-{name}")[
        div(".row")[
            render_badge(status.state),
            span(".name")[name],
            recovery_action and render_action_button(*recovery_action, server=name),
            render_action_button(
                "remove_server", "Remove", "quiet", confirm=f"Remove the MCP server {name}?", server=name
            ),
        ],
        reason and p(".dim")[reason],
        render_sign_in(state, "server", name),
        details[summary(".dim")[count], (_render_tool(name, each) for each in tools)] if tools else None,
    ]


def render_sign_in(state: CanvasState, kind: str, name: str) -> Node:
    """Render the callback URL form, with a sign-in link in case the browser blocked the pop-up."""
    if not state.sign_in or (state.sign_in.kind, state.sign_in.name) != (kind, name):
        return None
    page = a(href=state.sign_in.url, target="_blank", rel="noreferrer")["its own page"]
    url_input = input(name="url", required=True, placeholder="https://…", aria_label="Callback address")
    return render_form(
        "paste_callback",
        p(".dim")["Sign in on ", page, ". If that does not lead back here, paste the address that it ends at."],
        div(".row")[url_input, button["Finish"]],
    )


def _render_tool(server: str, tool: Json) -> Node:
    name, description = tool["name"], escape_control_characters(tool.get("description") or "")[:MAX_TEXT_CHARS]
    switch = input(type="checkbox", role="switch", name="enabled", checked=tool["enabled"], aria_label=name)
    schema = json.dumps(tool.get("inputSchema"), indent=2, ensure_ascii=False)
    return div(".tool", id=f"tool-{server}/{name}")[
        render_form(
            "switch_tool", switch, values={"server": server, "tool": name}, class_="inline", data_on_change=True
        ),
        details[
            summary[code[name], span(".dim")[description[:100]]],
            description and p[description],
            pre[truncate_middle(schema, MAX_TEXT_CHARS)],
        ],
    ]
