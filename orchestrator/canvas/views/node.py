"""Render a node's source and its trace in a run."""

import json
import re

from htpy import Element, Node, a, button, code, details, div, h2, h3, li, p, pre, section, span, summary, textarea, ul
from markupsafe import Markup

from orchestrator.canvas.markdown import highlight_code
from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.view_state import View
from orchestrator.canvas.views.components import render_badge, render_form
from orchestrator.canvas.views.values import render_error, render_full_value_link, render_output, render_values
from orchestrator.protocol.text import escape_control_characters
from orchestrator.teams import graph
from orchestrator.teams.run_log import AgentCalled, NodeRecord, Run
from orchestrator.teams.text_format import format_signature

MAX_LOG_LINES, MAX_LISTED_CALLS = 200, 50


def render_node_details(state: CanvasState, view: View, team: graph.Team, node: graph.Node, run: Run | None) -> Node:
    record = run.nodes.get(node.id) if run else None
    overview = section[
        h2[node.name, " ", render_badge(record.status) if record else None],
        node.description and p[node.description],
        p(".dim")[code[format_signature(node)]],
    ]
    error_line = _find_error_line(run, node) if run else None
    source = section[
        h3["Source"], _render_source(node, error_line) if view.run else _render_editor(team, node, error_line)
    ]
    trace = (
        _render_trace(state, view, run, node, record)
        if run and record
        else p(".dim")["Run the team to see what this node does."]
    )
    return [overview, trace, source] if view.run else [overview, source, trace]


def _find_error_line(run: Run, node: graph.Node) -> int | None:
    """Return the line of `node` that raised in `run`, unless the code has changed since."""
    record = run.nodes.get(node.id)
    if not (record and record.error) or run.team.get_node(node.id).code != node.code:
        return None
    lines = re.findall(r"^  line (\d+): ", record.error, re.MULTILINE)
    return int(lines[-1]) if lines else None


def _render_source(node: graph.Node, error_line: int | None) -> Element:
    lines = highlight_code(node.code, "python").removesuffix("\n").split("\n")
    rows = (div(class_={"error-line": number == error_line})[Markup(line)] for number, line in enumerate(lines, 1))
    return div(".editor")[pre[rows]]


def _render_editor(team: graph.Team, node: graph.Node, error_line: int | None) -> Element:
    # A browser drops the first newline in a textarea.
    area = textarea(
        id=f"code-{node.id}", name="code", spellcheck="false", wrap="off", autocapitalize="off", aria_label="Source"
    )["\n" + node.code]
    return render_form(
        "save_code",
        div(".editor", data_error_line=error_line)[pre(aria_hidden="true", data_keep=True), area],
        div(".row")[
            button(".primary")["Save"],
            button(type="button", data_discard=True)["Discard"],
            button(".danger", name="overwrite", value="yes", data_on_conflict=True)["Overwrite their change"],
            span(".dim.last")["Ctrl+S saves · Esc then Tab leaves"],
        ],
        values={"team": team.name, "node": node.id, "expected": json.dumps(node.code)},
        id=f"editor-{node.id}",
        data_holds=True,
    )


def _render_trace(state: CanvasState, view: View, run: Run, node: graph.Node, record: NodeRecord) -> Node:
    agents = [_render_agent_row(run, node, record, each) for each in record.agents[-MAX_LISTED_CALLS:]]
    calls = [
        details(".card")[
            summary[code[each.name], span(".dim")[escape_control_characters(str(each.arguments)[:120])]],
            render_output(state, view, run.id, each.result),
        ]
        for each in record.tool_calls[-MAX_LISTED_CALLS:]
    ]
    logs = "\n".join(line[:500] for line in record.logs[-MAX_LOG_LINES:])
    is_truncated = len(record.logs) > MAX_LOG_LINES or any(len(line) > 500 for line in record.logs)
    full_log_link = is_truncated and render_full_value_link(state, run, node.id, "logs")["Open the whole log"]
    return [
        render_error(record.error),
        render_values(state, view, run, node.id, "inputs", record.inputs),
        render_values(state, view, run, node.id, "outputs", record.outputs),
        agents and section[h3["Sub-agents"], ul(".list")[agents]],
        calls and section[h3["Tool calls"], div(".cards")[calls]],
        logs and section[h3["Log"], render_output(state, view, run.id, logs), full_log_link],
    ]


def _render_agent_row(run: Run, node: graph.Node, record: NodeRecord, agent: AgentCalled) -> Element:
    is_running = record.status == "running" and agent.call not in record.answers
    link = a(href=View(run=run.id, node=node.id, call=agent.call).build_url())[
        render_badge("running" if is_running else "ended"),
        span[agent.label or f"Sub-agent {agent.call}"],
        span(".dim")[agent.model],
        span(".dim.last")["Watch →" if is_running else "Continue →"],
    ]
    return li[link]
