"""The Settings dialog."""

from typing import get_args

from htpy import Node, button, code, datalist, div, h3, input, label, li, option, p, section, select, span, textarea, ul

from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.view_state import View
from orchestrator.canvas.views.components import (
    render_action_button,
    render_collapsible_form,
    render_field,
    render_form,
    render_modal,
    render_validated_field,
)
from orchestrator.canvas.views.servers import render_mcp_servers, render_sign_in
from orchestrator.config.providers import Protocol, Provider

_STORAGE_NOTE = (
    "The terminal shares these, in ~/.minillm/config.json. The environment and a workspace's own come first."
)


def render_settings(state: CanvasState, view: View) -> Node:
    parts = {
        "Providers": _render_providers(state),
        "Models": _render_roles(state),
        "MCP servers": render_mcp_servers(state),
    }
    return render_modal(
        view, "Settings", [section[h3[title], part] for title, part in parts.items()], p(".dim")[_STORAGE_NOTE]
    )


def _render_roles(state: CanvasState) -> Node:
    current = state.controller.settings

    def render_model_field(name: str, text: str) -> Node:
        control = input(name=name, value=getattr(current, name), list="models", placeholder=current.model)
        return render_validated_field(name, text, control)

    instructions = textarea(name="designer_instructions", rows=2)[current.designer_instructions]
    return render_form(
        "save_roles",
        render_model_field("designer_model", "Designer's model"),
        render_model_field("node_model", "Nodes' model"),
        render_field("Instructions for the designer", instructions),
        datalist(id="models")[(option(value=each) for each in state.models)],
        div(".row")[button["Save"]],
        id="roles",
        data_says="Saved.",
    )


def _render_providers(state: CanvasState) -> Node:
    pool = state.controller.models.pool
    rows = [
        li(id=f"provider-{name}")[
            span[name or "default"],
            code(".dim")[pool.get_endpoint(name).address],
            _render_credential(state, name, each),
            _render_remove_button(state, name) if name else None,
        ]
        for name, each in pool.providers.items()
    ]
    protocols = option(value="")["as saved, or chat"], [option[each] for each in get_args(Protocol)]
    fields = [
        render_validated_field("name", "Name", input(name="name", required=True, placeholder="local")),
        render_validated_field(
            "url", "Address", input(name="url", required=True, placeholder="http://localhost:8080/v1")
        ),
        render_field("Protocol", select(name="protocol")[protocols]),
        render_validated_field(
            "key", "Key", input(name="key", type="password", autocomplete="off"), "blank keeps the saved key"
        ),
        label(".check")[input(type="checkbox", name="store"), "Store the key on this machine"],
        label(".check")[input(type="checkbox", name="skip_test"), "Save without testing the connection"],
    ]
    form = render_collapsible_form(
        "Add or change a provider", "save_provider", fields, "Save provider", is_open=not rows
    )
    return (
        ul(".list.providers")[rows] if rows else None,
        [render_sign_in(state, "provider", name) for name in pool.providers],
        form,
    )


def _render_remove_button(state: CanvasState, name: str) -> Node:
    settings = state.controller.settings
    specs = settings.model, settings.designer_model, settings.node_model
    models = ", ".join(dict.fromkeys(spec for spec in specs if spec and spec.startswith(f"{name}:")))
    question = f"Remove the provider {name}, with any saved key?" + (f" {models} will stop working." if models else "")
    return render_action_button("remove_provider", "Remove", "quiet", confirm=question, name=name)


def _render_credential(state: CanvasState, name: str, provider: Provider) -> Node:
    if not provider.oauth:
        status = "key from a command" if provider.api_key_command else "key set" if provider.api_key else "no key"
        return span(".dim.last")[status]
    if name in state.signed_in_providers:
        return span(".dim.last")["signed in"], render_action_button("sign_out_provider", "Sign out", "quiet", name=name)
    return span(".dim.last")["signed out"], render_action_button("sign_in_provider", "Sign in", name=name)
