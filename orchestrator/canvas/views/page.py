"""Render the page layout and its updatable regions."""

from collections import defaultdict
from collections.abc import Callable

from htpy import (
    Node,
    a,
    body,
    button,
    div,
    fragment,
    head,
    header,
    html,
    link,
    main,
    meta,
    nav,
    noscript,
    p,
    script,
    section,
    span,
    title,
)
from markupsafe import Markup

from orchestrator.canvas.auth import MISSING_TOKEN
from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.view_state import View
from orchestrator.canvas.views import conversation, run_panel
from orchestrator.canvas.views.components import render_action_button, render_empty_state, render_modal
from orchestrator.canvas.views.graph import render_graph
from orchestrator.canvas.views.settings import render_settings
from orchestrator.canvas.views.teams import render_teams
from orchestrator.canvas.views.viewer import render_viewer
from orchestrator.protocol.errors import OrchestratorError, describe_error
from orchestrator.protocol.text import escape_control_characters, replace_surrogates
from orchestrator.teams.graph import Team
from orchestrator.teams.run_log import Run

_PANES = {"graph": "Graph", "chat": "Chat", "work": "Workspace"}
_DIALOGS = {"teams": render_teams, "settings": render_settings, "file": render_viewer}


def render_regions(state: CanvasState, view: View) -> dict[str, str]:
    """Return each region's HTML by element id. An error in one region does not affect the others."""

    def get_team_and_run() -> tuple[Team | None, Run | None]:
        run = state.cache.get_run(run_id) if (run_id := view.run or state.selection.latest_run_id) else None
        return run.team if run and view.run else state.team, run

    shows_chat = view.pane != "work"
    dialog = _DIALOGS.get(view.dialog)
    renderers: dict[str, Callable[[], Node]] = {
        "bar": lambda: _render_top_bar(state, view),
        "graph": lambda: render_graph(view, *get_team_and_run()),
        "heading": lambda: (
            conversation.render_heading(state, view)
            if shows_chat
            else run_panel.render_heading(view, get_team_and_run()[0])
        ),
        "content": lambda: (
            conversation.render_history(state, view)
            if shows_chat
            else run_panel.render_panel(state, view, *get_team_and_run())
        ),
        "live": lambda: conversation.render_live_turn(state, view) if shows_chat else None,
        "foot": lambda: [
            _render_notices(state),
            conversation.render_approvals(state),
            shows_chat and conversation.render_composer(state, view),
        ],
        "overlay": lambda: dialog and dialog(state, view),
    }
    return {
        name: replace_surrogates(str(fragment[_render_region(name, view, render)]))
        for name, render in renderers.items()
    }


def _render_region(name: str, view: View, render: Callable[[], Node]) -> Node:
    try:
        return Markup(fragment[render()])
    except (OrchestratorError, OSError) as error:
        teams_link = a(".button", href=View().build_url(dialog="teams"))["Browse teams"]
        error_view = render_empty_state(
            "This cannot be shown",
            escape_control_characters(describe_error(error)),
            None if name == "overlay" else teams_link,
        )
        if name == "overlay":
            return render_modal(view, view.dialog.title(), error_view)
        return error_view if name in ("graph", "content") else None


def _render_top_bar(state: CanvasState, view: View) -> Node:
    # The designer's chat is about the current team, so its tab closes a past run.
    urls = {pane: view.build_url(pane=pane, call=0, run="" if pane == "chat" else view.run) for pane in _PANES}
    tabs = [
        a(href=urls[pane], aria_current=pane == view.pane and "page", data_pane=pane)[name]
        for pane, name in _PANES.items()
    ]
    running_count = len(state.controller.teams.active_runs)
    return [
        span(".brand")["Orchestrator"],
        a(".team", href=view.build_url(dialog="teams"), aria_label=f"Teams: {state.team_name or 'new team'}")[
            span[state.team_name or "New team"]
        ],
        span(".dim.count")[span(".dot.running"), f"{running_count} running"] if running_count else None,
        nav(aria_label="Panes")[tabs],
        button(".quiet", data_theme=True, aria_label="Switch between light and dark")["◐"],
        a(".button.quiet", href=view.build_url(dialog="settings"))["Settings"],
    ]


def _render_notices(state: CanvasState) -> Node:
    lines = [p[escape_control_characters(text)] for text in state.notices]
    return (
        div(".notices", id="notices", role="status")[div[lines], render_action_button("dismiss", "Dismiss", "quiet")]
        if lines
        else None
    )


def render_document(rendered: dict[str, str]) -> str:
    """Render the HTML document. If `rendered` is empty, it contains no data and needs no credentials."""
    inner = defaultdict(Markup, {name: Markup(content) for name, content in rendered.items()})
    side = [
        div(id="heading")[inner["heading"]],
        div(id="scroller")[div(id="content")[inner["content"]], div(id="live")[inner["live"]]],
        div(id="foot")[inner["foot"]],
    ]
    return str(
        html(lang="en")[
            head[
                meta(charset="utf-8"),
                meta(
                    name="viewport", content="width=device-width, initial-scale=1, interactive-widget=resizes-content"
                ),
                title["Orchestrator"],
                link(rel="icon", href="/static/icon.svg"),
                link(rel="stylesheet", href="/static/canvas.css"),
                link(rel="stylesheet", href="/static/state.css"),
                script(type="module", src="/static/canvas.js"),
            ],
            body(data_authorized=bool(rendered))[
                None if rendered else noscript[MISSING_TOKEN],
                a(".skip.button", href="#side")["Skip the graph"],
                header(id="bar")[inner["bar"]],
                main[section(id="graph", aria_label="Graph")[inner["graph"]], section(id="side", tabindex=-1)[side]],
                div(id="overlay")[inner["overlay"]],
                p(id="offline", role="status"),
            ],
        ]
    )
