"""Shared UI components. htpy escapes every string that is not marked as safe."""

from typing import Any

from htpy import Element, Node, a, button, details, dialog, div, form, h2, header, input, label, p, span, summary

from orchestrator.canvas.view_state import View
from orchestrator.protocol.text import escape_control_characters, format_dollars


def render_form(name: str, *children: Node, values: dict[str, str] | None = None, **attributes: Any) -> Element:
    """Render a form that posts to the action `name`, with an element for its error message."""
    hidden = [input(type="hidden", name=key, value=value) for key, value in (values or {}).items()]
    return form(data_do=name, **attributes)[hidden, children, p(".problem", role="alert", data_keep=True)]


def render_action_button(name: str, text: str, style: str = "", /, *, confirm: str = "", **values: str) -> Element:
    """Render a form with one button. If `confirm` is set, the browser asks that question before it submits."""
    return render_form(name, button(class_=style)[text], values=values, class_="inline", data_confirm=confirm or None)


def render_collapsible_form(
    title: str, name: str, fields: Node, submit_label: str, *, is_open: bool = False
) -> Element:
    content = render_form(name, fields, div(".row")[button[submit_label]], data_resets=True)
    return details(".adder", id=f"adder-{name}", open=is_open)[summary[title], content]


def render_field(text: Node, control: Node, hint: str = "") -> Element:
    return label(".field")[span[text, hint and span(".hint")[hint]], control]


def render_validated_field(name: str, text: str, control: Node, hint: str = "") -> Element:
    """Render `control`, followed by the element that shows a FieldError for `name`."""
    return div[render_field(text, control, hint), p(".problem", role="alert", data_keep=True, data_field=name)]


def render_badge(status: str) -> Element:
    return span(class_=["badge", status.replace(" ", "-")])[status]


def render_empty_state(title: str, text: str, *children: Node) -> Element:
    return div(".empty")[h2[title], p[text], children]


def render_modal(view: View, title: str, *children: Node, wide: bool = False) -> Element:
    close = a(".button.quiet", href=view.build_url(), data_close=True, aria_label="Close")["✕"]
    return dialog(id=f"dialog-{view.dialog}", class_={"wide": wide}, aria_label=title)[
        header[h2[escape_control_characters(title)], close], div(".body")[children]
    ]


def format_duration(seconds: float) -> str:
    return (
        f"{seconds * 1000:.0f} ms"
        if seconds < 1
        else f"{seconds:.1f} s"
        if seconds < 100
        else f"{seconds / 60:.0f} min"
    )


def format_cost(cost: float | None) -> str:
    return format_dollars(cost) if cost else ""
