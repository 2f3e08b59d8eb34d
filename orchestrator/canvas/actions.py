"""Form handlers. Each returns the URL to navigate to, or None, and raises on failure."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import PurePath
from typing import get_args

from starlette.datastructures import FormData, UploadFile

from orchestrator.canvas.files import resolve_viewable_file
from orchestrator.canvas.state import CanvasState
from orchestrator.canvas.uploads import read_attachment
from orchestrator.canvas.view_state import View
from orchestrator.config.settings import Effort
from orchestrator.protocol.approval import Answer
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.text import replace_surrogates
from orchestrator.teams.graph import Team
from orchestrator.teams.port_types import parse_input
from orchestrator.workspace.platform import show_in_file_manager
from orchestrator.workspace.threads import run_in_thread

MAX_ATTACHMENT_COUNT = 20

Action = Callable[[CanvasState, View, FormData], Awaitable[str | None]]


def get_field(form: FormData, name: str) -> str:
    value = form.get(name, "")
    return replace_surrogates(value).replace("\r\n", "\n") if isinstance(value, str) else ""


def get_uploads(form: FormData) -> list[UploadFile]:
    return [each for each in form.getlist("files") if isinstance(each, UploadFile) and each.filename]


def _require_team(state: CanvasState) -> Team:
    if team := state.team:
        return team
    raise UsageError("No team is open.")


async def attach_files(state: CanvasState, view: View, form: FormData) -> None:
    record, uploads = state.get_chat(view.chat_id).record, get_uploads(form)
    if uploads and len(record.attachments) + len(uploads) > MAX_ATTACHMENT_COUNT:
        raise UsageError(f"A message is limited to {MAX_ATTACHMENT_COUNT} attachments.")
    for upload in uploads:
        name = upload.filename or ""  # A browser does not reveal the directory of an upload.
        await state.controller.authorize_attachment(name, f"./{PurePath(name).name}", may_ask=False)
    settings = state.controller.settings
    attachments = [
        await run_in_thread(partial(read_attachment, each.filename or "", await each.read(), settings))
        for each in uploads
    ]
    record.attachments = list(dict.fromkeys([*record.attachments, *attachments]))


async def detach_file(state: CanvasState, view: View, form: FormData) -> None:
    record = state.get_chat(view.chat_id).record
    record.attachments = [each for each in record.attachments if str(hash(each)) != get_field(form, "attachment")]


async def accept_returned_texts(state: CanvasState, view: View, form: FormData) -> None:
    record = state.get_chat(view.chat_id).record
    record.returned_texts = {key: text for key, text in record.returned_texts.items() if key not in form.getlist("id")}


async def send_message(state: CanvasState, view: View, form: FormData) -> None:
    await attach_files(state, view, form)
    if not (text := get_field(form, "text").strip()) and not state.get_chat(view.chat_id).record.attachments:
        raise UsageError("Type a message first.")
    if not state.controller.models.has_endpoint:
        raise UsageError("No model is set up. Add a provider in Settings first.")
    state.send_message(view, text or "See what I attached.")


async def stop_turn(state: CanvasState, view: View, form: FormData) -> None:
    if conversation := state.get_chat(view.chat_id).conversation:
        conversation.interrupt_turn()


async def select_model(state: CanvasState, view: View, form: FormData) -> None:
    effort = next((each for each in get_args(Effort) if each == get_field(form, "effort")), None)
    state.select_model(view.chat_id, get_field(form, "model") or None, effort)


async def answer_approval(state: CanvasState, view: View, form: FormData) -> None:
    answers = {"once": Answer(True), "session": Answer(True, "session"), "workspace": Answer(True, "workspace")}
    state.answer_approval(
        get_field(form, "question"),
        answers.get(get_field(form, "choice"), Answer(False, feedback=get_field(form, "feedback"))),
    )


async def start_run(state: CanvasState, view: View, form: FormData) -> None:
    team = _require_team(state)
    inputs = {
        port.name: parse_input(port, text) for port in team.inputs if (text := get_field(form, f"input {port.name}"))
    }
    await state.controller.teams.start(team, inputs)


async def cancel_run(state: CanvasState, view: View, form: FormData) -> None:
    state.controller.teams.cancel(get_field(form, "run"))


async def repeat_run(state: CanvasState, view: View, form: FormData) -> str:
    return View(pane="work", run=(await state.controller.teams.repeat_run(get_field(form, "run"))).id).build_url()


async def resume_run(state: CanvasState, view: View, form: FormData) -> None:
    await state.controller.teams.resume_run(get_field(form, "run"))


async def save_code(state: CanvasState, view: View, form: FormData) -> None:
    expected = None if get_field(form, "overwrite") else json.loads(get_field(form, "expected"))
    state.controller.teams.save_code(
        get_field(form, "team"), get_field(form, "node"), get_field(form, "code"), expected=expected
    )


async def reveal_file(state: CanvasState, view: View, form: FormData) -> None:
    await run_in_thread(partial(show_in_file_manager, resolve_viewable_file(state.controller, view.file).parent))


async def dismiss_notices(state: CanvasState, view: View, form: FormData) -> None:
    state.notices.clear()


ACTIONS: dict[str, Action] = {
    "send": send_message,
    "attach": attach_files,
    "detach": detach_file,
    "accept_returned": accept_returned_texts,
    "stop": stop_turn,
    "choose_model": select_model,
    "answer": answer_approval,
    "run": start_run,
    "cancel": cancel_run,
    "rerun": repeat_run,
    "resume": resume_run,
    "save_code": save_code,
    "reveal": reveal_file,
    "dismiss": dismiss_notices,
}
