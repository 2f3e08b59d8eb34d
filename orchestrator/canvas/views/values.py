"""Render port values, tool output and diffs. Large values are truncated, with a link to the full value."""

from typing import Any

from htpy import Element, Node, a, code, div, h3, pre, section
from markupsafe import escape

from orchestrator.canvas.markdown import highlight_code
from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.view_state import View
from orchestrator.canvas.views.links import link_file_paths
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import escape_control_characters
from orchestrator.teams.run_log import Run
from orchestrator.workspace.text import format_size

MAX_PREVIEW_CHARS = 3000


def render_values(state: CanvasState, view: View, run: Run, node: str, side: str, ports: Json, title: str = "") -> Node:
    def render_row(port: str, value: Any) -> Element:
        text = state.cache.format_value(value)
        more_link = (
            len(text) > MAX_PREVIEW_CHARS
            and render_full_value_link(state, run, node, side, port)[f"Open all {format_size(len(text))}"]
        )
        return div(".value")[code[port], render_output(state, view, run.id, text[:MAX_PREVIEW_CHARS]), more_link]

    return section[h3[title or side.title()], [render_row(*each) for each in ports.items()]] if ports else None


def render_output(state: CanvasState, view: View, run_id: str, text: str) -> Element:
    return pre[link_file_paths(state, view, escape(escape_control_characters(text)), run_id)]


def render_diff(diff: str) -> Element:
    return pre[highlight_code(escape_control_characters(diff), "diff")]


def render_full_value_link(state: CanvasState, run: Run, node: str, side: str, port: str = "") -> Element:
    return a(".more", href=state.sign_url("/value", run=run.id, node=node, side=side, port=port), target="_blank")


def render_error(error: str | None) -> Node:
    return error and section[h3["Error"], pre(".failure")[escape_control_characters(error)]]
