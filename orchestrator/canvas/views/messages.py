"""Render chat messages, with a card for each tool call."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from htpy import Element, Node, a, code, details, div, img, p, pre, span, summary

from orchestrator.canvas.markdown import render_markdown
from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.view_state import View
from orchestrator.canvas.views.components import render_badge
from orchestrator.canvas.views.links import link_file_paths
from orchestrator.canvas.views.values import render_diff, render_output
from orchestrator.llm.message_transforms import parse_arguments
from orchestrator.protocol.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from orchestrator.protocol.text import escape_control_characters, truncate_middle
from orchestrator.teams.run_service import RUN_TOOL

MAX_TEXT_CHARS, MAX_REASONING_CHARS, MAX_DIFF_CHARS = 4000, 20_000, 20_000
MAX_EXPANDED_CARDS = 3


def is_displayed(message: Message) -> bool:
    """Return whether `message` has a row of its own, unlike a tool result or a note."""
    if isinstance(message, UserMessage):
        return not message.note or message.kind == "attachment"
    return isinstance(message, AssistantMessage)


def render_message(state: CanvasState, view: View, messages: Sequence[Message], index: int) -> Node:
    match message := messages[index]:
        case UserMessage(note=False):
            return div(".said", id=f"m{index}")[escape_control_characters(message.text)]
        case UserMessage(kind="attachment", label=name):
            return div(".attached", id=f"m{index}")[(img(src=image.url, alt="") for image in message.images), name]
        case AssistantMessage():
            following = messages[index + 1 : index + 1 + len(message.calls)]
            results = {each.call_id: each for each in following if isinstance(each, ToolMessage)}
            content = render_reply(state, view, message.reasoning, message.text)
            return div(".reply", id=f"m{index}")[content, _render_cards(state, view, message.calls, results)]
    return None


def render_reply(state: CanvasState, view: View, reasoning: str, text: str) -> Node:
    return (
        details(".reasoning")[summary["Reasoning"], p[reasoning[-MAX_REASONING_CHARS:]]] if reasoning.strip() else None,
        div(".prose")[link_file_paths(state, view, render_markdown(text), view.run)] if text.strip() else None,
    )


def _render_cards(state: CanvasState, view: View, calls: Sequence[ToolCall], results: dict[str, ToolMessage]) -> Node:
    """Render a card per call. Collapse more than `MAX_EXPANDED_CARDS` into one line if all succeeded."""
    cards = [_render_card(state, view, call, results.get(call.id)) for call in calls]
    counts = Counter(call.name for call in calls)
    all_succeeded = len(results) == len(calls) and not any(each.is_error for each in results.values())
    if len(cards) > MAX_EXPANDED_CARDS and all_succeeded and RUN_TOOL not in counts:
        caption = ", ".join(f"{name} \N{MULTIPLICATION SIGN} {n}" if n > 1 else name for name, n in counts.items())
        return details(".cards.folded")[summary[caption], cards]
    return div(".cards")[cards] if cards else None


def _render_card(state: CanvasState, view: View, call: ToolCall, result: ToolMessage | None) -> Element:
    if call.name == RUN_TOOL and (card := _render_run_card(state, call, result)):
        return card
    status = "running" if not result else "error" if result.is_error else "success"
    if not result and any(request.tool == call.name for request, _ in state.pending_approvals.values()):
        status = "pending"
    argument_text = " ".join(
        value for value in parse_arguments(call).values() if isinstance(value, str) and "\n" not in value
    )
    dot = span(class_=["dot", status], role="img", aria_label=status)
    diff = result and result.diff and render_diff(result.diff[:MAX_DIFF_CHARS])
    return details(".card")[
        summary[dot, code[call.name], span(".dim")[escape_control_characters(argument_text[:120])]],
        diff or pre[escape_control_characters(truncate_middle(call.arguments, MAX_TEXT_CHARS))],
        render_output(state, view, view.run, truncate_middle(result.text, MAX_TEXT_CHARS)) if result else None,
    ]


def _render_run_card(state: CanvasState, call: ToolCall, result: ToolMessage | None) -> Element | None:
    """Render a link to the run that `call` started, or return None if it has not started or was refused."""
    run_id = state.get_chat().record.run_ids.get(call.id)
    if result and not run_id:  # A call that was made in the terminal.
        with suppress(ValueError, KeyError, TypeError):
            run_id = json.JSONDecoder().raw_decode(result.text)[0]["run"]
    if not (run_id and (status := state.cache.get_run_status(run_id))):
        return None
    link = a(".card.run", href=View(pane="work", run=run_id).build_url())
    return link[render_badge(status), span["Run ", run_id[-8:]], span(".dim")["Open →"]]
