"""Server-side state, which all tabs share and which survives a page reload and a restart."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from orchestrator.canvas.cache import FileCache
from orchestrator.canvas.chat import ChatState
from orchestrator.canvas.notices import NoticeList
from orchestrator.canvas.selection import TeamSelector
from orchestrator.canvas.state_files import DIRECTORY, ChatRecord, Drafts, Selection, StateFile, T
from orchestrator.canvas.view_state import View
from orchestrator.config.settings import Effort
from orchestrator.protocol.approval import Answer, ApprovalRequest
from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.protocol.events import Event, Notice, TurnEnded
from orchestrator.protocol.messages import Json, Message
from orchestrator.protocol.prompts import Prompt
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.options import LaunchOptions
from orchestrator.runtime.teams import TeamChat
from orchestrator.teams.designer import Designer
from orchestrator.teams.draft import get_designer_log_path
from orchestrator.teams.graph import Team, generate_id
from orchestrator.teams.identity import to_slug
from orchestrator.teams.run_log import Entry, Run, RunStarted


class SignIn(NamedTuple):
    name: str
    url: str
    kind: Literal["server", "provider"] = "server"


class CanvasState:
    controller: SessionController
    cache: FileCache
    _selector: TeamSelector

    def __init__(self, launch: LaunchOptions, origin: str, sign_url: Callable[..., str]) -> None:
        self.sign_url = sign_url
        self.origin = origin
        """The origin of OAuth redirect URIs. Never derived from a request."""
        self.sign_in: SignIn | None = None
        self.signed_in_providers: set[str] = set()
        self.pending_approvals: dict[str, tuple[ApprovalRequest, asyncio.Future[Answer]]] = {}
        self.notices = NoticeList()
        self.models: list[str] = []
        self.is_closing = False
        self._launch = launch
        self._selection_file = self._open_file("selection", Selection)
        self.selection = self._selection_file.value
        self.drafts = self._open_file("drafts", Drafts)
        self._chats: dict[str, ChatState] = {}
        """The designers' chats by team id, and the sub-agents' by `View.chat_id`."""
        self._changed = asyncio.Event()
        self._designer_lock = asyncio.Lock()
        self._background_tasks: set[asyncio.Task[None]] = set()

    @property
    def designer(self) -> Designer | None:
        designer = self.controller.teams.designer
        return designer if designer and designer.team_id == self.selection.team_id else None

    @property
    def team_name(self) -> str | None:
        return self._selector.get_name()

    @property
    def team(self) -> Team | None:
        return self._selector.get_team()

    @property
    def configured_model(self) -> str | None:
        return self.controller.settings.designer_model or self.controller.settings.model

    def get_chat_key(self, chat_id: str = "") -> str:
        """Return `chat_id`, or for the designer's chat the id of its team."""
        return chat_id or self.selection.team_id

    def get_chat(self, chat_id: str = "") -> ChatState:
        if (key := self.get_chat_key(chat_id)) not in self._chats:
            file = self._open_file(f"chats/{to_slug(key)}", ChatRecord)
            if file.value.configured_model != self.configured_model:
                file.value.model = None
            self._chats[key] = ChatState(file, lambda: self._count_messages(chat_id))
        return self._chats[key]

    def get_messages(self, chat_id: str) -> Sequence[Message]:
        if chat_id:
            run_id, _, call = chat_id.rpartition("/")
            path = self.cache.get_run(run_id).get_agent_log_path(int(call))
            return self.cache.get_transcript(path, is_live=bool(self.get_chat(chat_id).activity))
        if self.designer:
            return self.designer.session.messages
        return self.cache.get_transcript(get_designer_log_path(self.controller.workspace, self.selection.team_id))

    def select_model(self, chat_id: str, model: str | None, effort: Effort | None) -> None:
        record = self.get_chat(chat_id).record
        record.model, record.effort, record.configured_model = model, effort, self.configured_model
        prefix = (model or "").partition(":")[0]
        record.provider = prefix if prefix == record.provider or prefix in self.controller.settings.providers else ""

    def save_state(self) -> None:
        self._selection_file.save_changes()
        for chat in self._chats.values():
            chat.save_record()

    def get_change_event(self) -> asyncio.Event:
        return self._changed

    def notify_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def start(self, flags: Json | None = None) -> None:
        """Load or reload the settings. `flags` are additional settings that are not persisted."""
        launch = replace(self._launch, flags=self._launch.flags | (flags or {}))
        if hasattr(self, "controller"):
            await self._cancel_tasks()
            await self.controller.reload_configuration(launch, keeps_rules=True)
        else:
            self.controller = SessionController(launch, self._on_event, self._request_approval)
            self.controller.start()
        controller = self.controller
        self._launch, self.cache = launch, FileCache(controller)
        controller.teams.entry_listeners.append(self._on_entry)
        controller.teams.edit_listeners.append(self._on_edit)
        controller.teams.get_fallback_model = lambda: self.get_chat().record.model or self.configured_model
        self.notices.servers = controller.mcp
        self.notices.remove_resolved()
        if controller.mcp:
            controller.mcp.listeners += [self.notices.remove_resolved, self.notify_change]
        self.sign_in = None
        self._chats.clear()
        self._selector = TeamSelector(self.selection, controller.teams, self.cache)
        self._selector.restore_selection(has_pending_input=self._has_pending_input())
        self.save_state()
        self.start_task(self._preload_designer_and_models())
        self.start_task(self.refresh_login_status())

    async def refresh_login_status(self) -> None:
        signed_in = set()
        for name in [name for name, provider in self.controller.settings.providers.items() if provider.oauth]:
            with suppress(OrchestratorError):  # Signing in reports invalid settings.
                async with self.controller.models.use_account(name) as account:
                    signed_in |= {name} if await account.has_tokens() else set()
        if signed_in != self.signed_in_providers:
            self.signed_in_providers = signed_in
            self.notify_change()

    async def close(self) -> None:
        await self._cancel_tasks()
        await self.controller.close()

    async def _cancel_tasks(self) -> None:
        for task in self._background_tasks:
            task.cancel()
        closings = [chat.conversation.inputs.close() for chat in self._chats.values() if chat.conversation]
        await asyncio.gather(*self._background_tasks, *closings, return_exceptions=True)

    def require_idle(self, *, include_runs: bool = False) -> None:
        chats = self._chats.values() if include_runs else [self.get_chat()]
        if any(chat.is_busy for chat in chats) or (include_runs and self.controller.teams.active_runs):
            raise UsageError("A turn or run is still in progress. Wait for it, or stop it.")

    async def open_team(self, name: str | None) -> None:
        self.require_idle()
        previous = self.get_chat().record
        if self._has_draft() or previous.attachments:
            self._selector.store_new_team()  # Its composer could not be reopened otherwise.
        self.controller.teams.close_designer()
        self._selector.select_team(name)
        if not ((record := self.get_chat().record).model or record.effort):
            record.provider = previous.provider
            self.select_model("", previous.model, previous.effort)
        if name:
            with suppress(OrchestratorError):  # With no model, a team can still be read and run.
                await self._open_designer()

    def send_message(self, view: View, text: str) -> None:
        """Start a turn with `text` and the chat's attachments, or steer the running turn."""
        chat = self.get_chat(view.chat_id)
        # Without its provider, `mine:7b` would be read as a model of the default server.
        if chat.record.model and (name := chat.record.provider) and name not in self.controller.settings.providers:
            raise UsageError(f"There is no provider {name} for the model {chat.record.model}. Choose another model.")
        if not view.call:
            self._selector.store_new_team()  # Its conversation could not be reopened otherwise.
        chat.conversation = conversation = chat.conversation or self._create_conversation(view, chat)
        prompt, chat.record.attachments = Prompt(text, attachments=tuple(chat.record.attachments)), []
        if conversation.inputs.is_busy:
            conversation.steer_turn(prompt)
        else:
            chat.warning, chat.record.start_error, chat.submitted_prompt = "", "", prompt
            conversation.model, conversation.effort = chat.record.model, chat.record.effort
            conversation.inputs.submit_work(lambda: self._run_turn(chat, conversation, prompt))

    def answer_approval(self, request_id: str, answer: Answer) -> None:
        if request_id not in self.pending_approvals or self.pending_approvals[request_id][1].done():
            raise UsageError("That approval request has already been answered.")
        self.pending_approvals[request_id][1].set_result(answer)

    def start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._background_tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._background_tasks.discard)
        task.add_done_callback(lambda _: self.notify_change())

    def _open_file(self, name: str, value_type: type[T]) -> StateFile[T]:
        path = self._launch.workspace.state_directory / DIRECTORY / f"{name}.json"
        return StateFile(path, value_type, self.notices.add_notice, lambda: self.controller.settings.secrets)

    def _has_draft(self) -> bool:
        return any(self.selection.team_id in key for key in self.drafts.value.fields)

    def _has_pending_input(self) -> bool:
        return self._has_draft() or self.get_chat().record != ChatRecord()

    def _count_messages(self, chat_id: str) -> int:
        with suppress(OrchestratorError, OSError):
            return len(self.get_messages(chat_id))
        return 0

    def _create_conversation(self, view: View, chat: ChatState) -> TeamChat:
        if view.call:
            listener = self._create_listener(chat)
            conversation = self.controller.create_node_chat(
                lambda: self.cache.get_run(view.run), view.node, view.call, listener
            )
        else:
            conversation = self.controller.create_designer_chat(self._open_designer)

        def on_finish(is_cancelled: bool) -> None:
            chat.return_undelivered()
            self.notify_change()

        conversation.inputs.on_finish = on_finish
        return conversation

    async def _run_turn(self, chat: ChatState, conversation: TeamChat, prompt: Prompt) -> None:
        try:
            await conversation.submit_prompt(prompt)
        except (OrchestratorError, OSError) as error:
            chat.record.start_error = describe_error(error)

    async def _open_designer(self) -> Designer:
        async with self._designer_lock:
            if self.designer:
                return self.designer
            chat, team = self.get_chat(), self.team
            return await self.controller.teams.open_designer(
                team.name if team else None, self._create_listener(chat), chat.record.model
            )

    async def _preload_designer_and_models(self) -> None:
        with suppress(OrchestratorError):
            if self.team_name and not self.controller.models.local:
                await self._open_designer()
                self.notify_change()
        with suppress(OrchestratorError):
            self.models = await self.controller.models.list_models() if not self.controller.models.local else []

    def _create_listener(self, chat: ChatState) -> Callable[[Event], None]:
        def on_event(event: Event) -> None:
            chat(event)
            self.notify_change()

        return on_event

    def _on_event(self, event: Event) -> None:
        if event.parent:
            (chat := self.get_chat(event.parent))(event)
            if isinstance(event, TurnEnded) and not chat.conversation:
                del self._chats[event.parent]
        elif isinstance(event, Notice):
            self.notices.add_notice(event.text)
        self.notify_change()

    async def _request_approval(self, request: ApprovalRequest) -> Answer:
        request_id, future = generate_id(), asyncio.get_running_loop().create_future()
        self.pending_approvals[request_id] = request, future
        self.notify_change()
        try:
            return await self.pending_approvals[request_id][1]
        finally:
            del self.pending_approvals[request_id]
            self.notify_change()

    def _on_entry(self, run: Run, entry: Entry) -> None:
        if isinstance(entry, RunStarted) and run.team.id in self._selector.get_history_ids():
            self.selection.latest_run_id = run.id
            if run.call_id:
                self.get_chat().record.run_ids[run.call_id] = run.id
            self.save_state()
        self.notify_change()

    def _on_edit(self, name: str) -> None:
        if self.selection.latest_run_id not in self.controller.teams.active_runs:
            self.selection.latest_run_id = ""
            self.save_state()
        self.notify_change()
