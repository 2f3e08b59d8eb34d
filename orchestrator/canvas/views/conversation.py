"""Render the chat pane for the designer or a sub-agent."""

import json
from typing import get_args

from htpy import Element, Node, a, button, code, div, input, label, option, p, pre, select, span, textarea

from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.view_state import View
from orchestrator.canvas.views.components import format_cost, render_empty_state, render_form
from orchestrator.canvas.views.messages import is_displayed, render_message, render_reply
from orchestrator.canvas.views.values import render_diff
from orchestrator.config.settings import Effort
from orchestrator.protocol.approval import ApprovalRequest
from orchestrator.protocol.messages import AssistantMessage, Usage
from orchestrator.protocol.prompts import Attachment
from orchestrator.protocol.text import escape_control_characters
from orchestrator.teams.run_log import AgentCalled

PAGE_SIZE = 30
EXAMPLE_PROMPTS = (
    "Review my uncommitted changes for bugs, security and missing tests, in parallel.",
    "Take a question, research it on the web from three angles, and write a brief.",
    "Run the tests, and if any fail, explain each failure.",
)


def _find_agent_call(state: CanvasState, view: View) -> AgentCalled | None:
    record = state.cache.get_run(view.run).nodes.get(view.node) if view.call else None
    return next((each for each in record.agents if each.call == view.call), None) if record else None


def render_heading(state: CanvasState, view: View) -> Node:
    record, agent = state.get_chat(view.chat_id).record, _find_agent_call(state, view)
    model = record.model or (agent.model if agent else _get_designer_model(state))
    models = {each: each or "Choose a model" for each in (model, *state.models)}
    efforts = {each: f"{each or 'default'} effort" for each in ("", *get_args(Effort))}
    selects = (
        _render_select("model", "Model", models, model),
        _render_select("effort", "Reasoning effort", efforts, record.effort or ""),
    )
    usages = (
        each.usage for each in state.get_messages(view.chat_id) if isinstance(each, AssistantMessage) and each.usage
    )
    back_link = (
        agent and a(".back", href=view.build_url(pane="work", call=0))["← ", agent.label or f"Sub-agent {agent.call}"]
    )
    return [
        back_link or span(".who")["Designer"],
        span(".dim")[format_cost(sum(usages, Usage()).cost)],
        render_form("choose_model", selects, class_="inline", data_on_change=True),
    ]


def _get_designer_model(state: CanvasState) -> str:
    if state.designer:
        return state.designer.runner.client.model
    return state.configured_model or ""


def _render_select(name: str, title: str, choices: dict[str, str], selected: str) -> Element:
    options = (option(value=value, selected=value == selected)[text] for value, text in choices.items())
    return select(name=name, aria_label=title)[options]


def render_history(state: CanvasState, view: View) -> Node:
    chat, messages = state.get_chat(view.chat_id), state.get_messages(view.chat_id)
    if not (messages or view.call or chat.is_busy):
        return _render_welcome(state, view)
    indexes = [index for index, message in enumerate(messages) if is_displayed(message)]
    page_indexes = indexes[-PAGE_SIZE * max(view.pages, 1) :]
    has_more = len(page_indexes) < len(indexes)
    more_link = has_more and a(".more", href=view.build_url(pages=view.pages + 1))["Show earlier messages"]
    start_index = page_indexes[0] if has_more else 0
    rows = [(count, _render_error(text)) for count, text in chat.record.errors if start_index <= count < len(messages)]
    rows += [(index, render_message(state, view, messages, index)) for index in page_indexes]
    return div(".messages")[more_link, (row for _, row in sorted(rows, key=lambda row: row[0]))]


def _render_error(text: str, role: str | None = None) -> Node:
    return p(".problem", role=role)[escape_control_characters(text)]


def _render_welcome(state: CanvasState, view: View) -> Node:
    if not state.controller.models.has_endpoint:
        settings = a(".button.primary", href=view.build_url(dialog="settings"))["Open settings"]
        return render_empty_state("Add a model", "The designer needs a model server.", settings)
    is_new = not (state.team and state.team.nodes)
    return render_empty_state(
        "What should the team do?" if is_new else "What should change?",
        "The designer writes the team's nodes, wires them up and tries them. You can edit every part.",
        is_new and div(".ideas")[(button(data_say=prompt)[prompt] for prompt in EXAMPLE_PROMPTS)],
    )


def render_live_turn(state: CanvasState, view: View) -> Node:
    chat = state.get_chat(view.chat_id)
    message_count = len(state.get_messages(view.chat_id)) if chat.record.errors else 0
    latest_errors = [text for count, text in chat.record.errors if count >= message_count]
    error = chat.record.start_error or (latest_errors[-1] if latest_errors else chat.warning)
    is_working = chat.is_busy and not state.pending_approvals
    return div(".messages")[
        (chat.text or chat.reasoning) and div(".reply")[render_reply(state, view, chat.reasoning, chat.text)],
        (
            div(".said.waiting")[escape_control_characters(each.text)]
            for each in (chat.conversation.steering if chat.conversation else ())
        ),
        is_working and p(".doing", role="status")[span(".dot.running"), chat.activity or "Starting"],
        error and _render_error(error, "alert"),
    ]


def render_composer(state: CanvasState, view: View) -> Node:
    chat, key = state.get_chat(view.chat_id), state.get_chat_key(view.chat_id)
    if view.call and chat.is_busy and not chat.conversation:
        return p(".dim.watching")["This sub-agent is working. You can talk to it once it ends."]
    hint = "Continue with this sub-agent" if view.call else "Describe a job, or a change to the team"
    text = textarea(
        id=f"message-{key}", name="text", rows=1, placeholder=hint, aria_label="Message", data_enter_sends=True
    )
    files = input(type="file", name="files", multiple=True)
    toolbar = div(".row")[
        label(".button.quiet", title="Attach images, PDFs or text")["Attach", files],
        span(".dim.chosen")[map(_render_attachment, chat.record.attachments)],
        chat.is_busy and button(id="stop", data_do="stop")["Stop"],
        button(".primary", id="send")["Send"],
    ]
    returned = json.dumps(chat.record.returned_texts) if chat.record.returned_texts else None
    return render_form(
        "send", text, toolbar, class_="composer", id=f"composer-{key}", data_resets=True, data_returned=returned
    )


def _render_attachment(attachment: Attachment) -> Element:
    name = escape_control_characters(attachment.name)
    remove = button(data_do="detach", name="attachment", value=str(hash(attachment)), aria_label=f"Remove {name}")
    return remove[f"{name} ✕"]


def render_approvals(state: CanvasState) -> Node:
    return [_render_approval(key, request) for key, (request, _) in state.pending_approvals.items()]


def _render_approval(key: str, request: ApprovalRequest) -> Element:
    rules = escape_control_characters(", ".join(request.rules))
    scope_buttons = [
        button(name="choice", value=scope, title=rules)[f"Allow in this {scope}"]
        for scope in ("session", "workspace")
        if rules
    ]
    return render_form(
        "answer",
        p[code[request.tool], " ", escape_control_characters(request.reason), "."],
        pre[escape_control_characters(request.subject)],
        render_diff(request.diff) if request.diff else None,
        # Enter in the text field activates the first button.
        div(".row")[
            input(name="feedback", placeholder="If not, what instead?", aria_label="Feedback"),
            button(name="choice", value="no")["Refuse"],
        ],
        div(".row")[button(".primary", name="choice", value="once")["Allow once"], scope_buttons],
        values={"question": key},
        class_="approval",
        id=f"question-{key}",
        role="alertdialog",
        aria_label="Approval",
    )
