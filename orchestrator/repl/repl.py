"""The REPL's main loop: dispatch each entry as a turn, a steering message or a command."""

import asyncio
import os
from contextlib import suppress
from functools import partial

from orchestrator.protocol import events
from orchestrator.protocol.approval import Answer, ApprovalRequest
from orchestrator.protocol.errors import UsageError
from orchestrator.protocol.prompts import Prompt
from orchestrator.protocol.text import format_count
from orchestrator.repl.approvals import apply_preferences, ask_approval, ask_trust
from orchestrator.repl.commands import COMMANDS
from orchestrator.repl.commands.command import Command, CommandTable
from orchestrator.repl.commands.jobs import warn_of_running_jobs
from orchestrator.repl.commands.markdown import create_markdown_commands
from orchestrator.repl.commands.mcp import fill_form
from orchestrator.repl.commands.output import page_output
from orchestrator.repl.commands.prompts import create_plugin_command
from orchestrator.repl.commands.settings import ensure_model
from orchestrator.repl.completion import create_completer
from orchestrator.repl.editor import EditorAction
from orchestrator.repl.embedding_download import EmbeddingDownload
from orchestrator.repl.entries import escape_message, unescape_message
from orchestrator.repl.error_reporter import ErrorReporter
from orchestrator.repl.external_programs import edit_text
from orchestrator.repl.first_run import confirm_and_download
from orchestrator.repl.interface import Interface
from orchestrator.repl.plan_approval import IMPLEMENT_HINT, ask_plan_approval, is_plan
from orchestrator.repl.screen import Screen
from orchestrator.repl.status import Status, StatusTracker
from orchestrator.repl.watch_control import WatchControl
from orchestrator.repl.window_lookup import WindowLookup
from orchestrator.repl.work_queue import WorkQueue
from orchestrator.runtime.controller import Mode, SessionController
from orchestrator.runtime.event_replay import convert_to_events, get_last_exchanges
from orchestrator.runtime.options import LaunchOptions

RECENT_EXCHANGES, RECENT_MESSAGES = 3, 40
NEXT_MODE: dict[Mode, Mode] = {"default": "accept_edits", "accept_edits": "plan", "plan": "default"}


class Repl:
    """Runs one turn, slash command or shell command at a time. Implements the commands' `Context`."""

    controller: SessionController
    background: WatchControl
    embedding_download: EmbeddingDownload

    def __init__(self, screen: Screen) -> None:
        self.ui = Interface(screen, self._get_status, self._list_pending_entries)
        self._status_tracker = StatusTracker()
        self._window_lookup = WindowLookup(self._status_tracker, self.ui.schedule_repaint)
        self._errors = ErrorReporter(self.ui)
        self._has_searched = False
        self._is_prompt_echoed = False
        """Whether the turn's first message was already echoed, so that its event must not print it again."""
        self._work_count_at_exit: int | None = None
        """The queue's `started_count` at the last attempt to exit."""

    async def run(self, launch: LaunchOptions) -> int:
        asyncio.get_running_loop().set_exception_handler(self._errors.on_loop_exception)
        launch = await apply_preferences(self.ui, launch)
        await ask_trust(self.ui, launch)
        self.controller = SessionController(launch, self.show_event, self._request_approval)
        self._queue = WorkQueue(self.controller, self.ui, self._errors)
        try:
            self.controller.start()
            self._attach_controller()
            self.ui.editor.completer = create_completer(self)
            self._queue.add_work("", self._initialize_model, keep_queue_on_failure=True)
            if launch.resume == "":
                self._queue.add_work("", partial(self._run_command, COMMANDS.by_name["/load"], ""))
            if launch.initial_input:
                self.ui.editor.submissions.put_nowait(launch.initial_input)
            while (entry := await self.ui.editor.submissions.get()) is not EditorAction.EXIT or self._warn_of_jobs():
                with self._errors.catch_errors():
                    await self._dispatch_entry(entry)
                self.ui.repaint_now()
        finally:
            close_task = asyncio.create_task(self._close())
            while not close_task.done():  # A closed terminal cancels twice, by signal and by end of input.
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(close_task)
        if origin := launch.workspace.worktree_origin:
            from orchestrator.repl.worktree_exit import close_worktree

            await close_worktree(self.ui, launch, origin, is_yolo=self.controller.is_yolo)
        return 0

    async def reload_configuration(self, launch: LaunchOptions, *, keeps_rules: bool = False) -> None:
        await ask_trust(self.ui, launch)
        await self.controller.reload_configuration(launch, keeps_rules=keeps_rules)
        self._attach_controller()

    def _attach_controller(self) -> None:
        controller = self.controller
        controller.register_session()
        self.ui.editor.input_history.set_persistence(not controller.settings.ephemeral)
        # The variables that commands get, with their original values: an editor needs the real TERM.
        self.ui.editor.external_environment = {
            name: value for name, value in os.environ.items() if name in controller.child_environment
        }
        self.ui.editor.is_command_running = lambda: controller.foreground.is_waiting
        if controller.mcp:
            controller.mcp.set_elicitation_handler(partial(fill_form, self.ui))
        if controller.models.local:
            controller.models.local.download_model = partial(confirm_and_download, self.ui)
        self.background = WatchControl(controller, self.ui, self.run_turn, partial(self._queue.add_work, ""))
        self.embedding_download = EmbeddingDownload(controller, self.ui, self.background.tasks.request_reindex)
        self.show_recent_messages()

    @property
    def commands(self) -> CommandTable:
        """Built on use, so that start-up reads no command file and an edited one applies at once."""
        builtins = CommandTable(*COMMANDS, *map(create_plugin_command, self.controller.plugin_commands))
        return CommandTable(*builtins, *create_markdown_commands(self.controller, builtins))

    def get_command_table(self, line: str) -> CommandTable:
        return COMMANDS if COMMANDS.is_reserved(line) else self.commands

    def show_recent_messages(self) -> None:
        if messages := self.controller.session.messages:
            self.ui.show_note(
                f"Resumed session {self.controller.session.id}, with {format_count(len(messages), 'message')}."
            )
            for event in convert_to_events(get_last_exchanges(messages, RECENT_EXCHANGES, RECENT_MESSAGES)):
                self.ui.show_event(event)
            self.ui.transcript.end_activity()
        self.ui.schedule_repaint()

    def request_exit(self) -> None:
        self.ui.editor.submissions.put_nowait(EditorAction.EXIT)

    def _warn_of_jobs(self) -> bool:
        """Warn that exiting stops the running jobs, and return True, unless that was done since the last work began."""
        previous_count, self._work_count_at_exit = self._work_count_at_exit, self._queue.started_count
        return previous_count != self._work_count_at_exit and warn_of_running_jobs(self, "Exiting", "Repeat to exit.")

    async def run_turn(self, prompt: Prompt) -> events.TurnEnded:
        await ensure_model(self)
        self._is_prompt_echoed = not prompt.is_note
        try:
            ended = await self.controller.submit_prompt(prompt)
        finally:
            self.background.on_turn_ended()
            self._is_prompt_echoed = False
            self.ui.transcript.end_activity()
            self._withdraw_steering()
        if ended.status != "done":
            self._queue.restore_entries()
        elif self.controller.mode == "plan" and not prompt.is_note:
            if self._queue.has_unsent_input or not is_plan(prompt.text, ended.text):
                self.ui.show_note(IMPLEMENT_HINT)
            elif approval := await ask_plan_approval(self.ui, self.controller, ended.text):
                return await self.run_turn(approval)
        elif self._has_searched and not self._queue.has_unsent_input:
            await self.embedding_download.offer_model()
        return ended

    async def _run_action(self, action: EditorAction) -> None:
        match action:
            case EditorAction.CYCLE_MODE:
                self.controller.set_mode(NEXT_MODE[self.controller.mode])
            case EditorAction.BACKGROUND_COMMAND:
                self.controller.foreground.release_all()
            case EditorAction.EDIT_DRAFT:
                editor = self.ui.editor
                if (text := await edit_text(editor.buffer.text, editor.external_environment)) is not None:
                    editor.set_draft(text)
            case EditorAction.PAGE_OUTPUT:
                await page_output(self, "")

    async def _dispatch_entry(self, entry: str | EditorAction) -> None:
        if isinstance(entry, EditorAction):
            await self._run_action(entry)
        elif entry.startswith("/") and (parsed := self.get_command_table(entry).parse_entry(entry)):
            command, argument = parsed
            can_run_now = command.is_immediate and not self.controller.inputs.queued_labels
            if can_run_now or command.skips_queue or command.repeats_in_order:
                self.ui.transcript.add_user_message(entry)
                await command.handler(self, argument)
            if not (can_run_now or command.skips_queue):
                self._queue.add_work(entry, partial(self._run_command, command, argument))
        elif entry.startswith("!"):
            self._queue.add_work(entry, partial(self._run_shell_command, entry[1:].strip()))
        elif self._queue.can_steer:
            await self._steer_turn(unescape_message(entry))
        else:
            self._queue.add_work(entry, partial(self._send_message, unescape_message(entry)))

    async def _initialize_model(self) -> None:
        await ensure_model(self)
        # A hosted model's window comes from the catalogue, which is never fetched at start-up.
        if self.controller.models.is_local or self.controller.settings.context_window:
            self._window_lookup.start(self.controller)

    async def _run_command(self, command: Command, argument: str) -> None:
        """Run `command`, then look up the context window again: the model, server or session may have changed."""
        await self._window_lookup.cancel()
        await command.handler(self, argument)
        self._window_lookup.start(self.controller)

    async def _send_message(self, text: str) -> None:
        await ensure_model(self)
        await self.run_turn(await self.controller.create_prompt(text))

    async def _steer_turn(self, text: str) -> None:
        prompt = await self.controller.create_prompt(text)
        if self.controller.is_in_turn:
            self.controller.steer_turn(prompt)
        else:
            self.ui.editor.restore_messages([text])  # The turn ended while its files were read.

    async def _run_shell_command(self, command: str) -> None:
        if not command:
            raise UsageError("Type a command after the !, such as !git status.")
        transcript = self.ui.transcript
        verbose, transcript.verbose = transcript.verbose, True
        try:
            await self.controller.run_user_command(command)
        finally:
            transcript.verbose = verbose

    def _withdraw_steering(self) -> None:
        """Requeue undelivered steering messages at the front, since they were submitted before the queued entries."""
        for prompt in reversed(self.controller.withdraw_steering()):
            self._queue.add_work(escape_message(prompt.text), partial(self._send_message, prompt.text), is_first=True)

    def _list_pending_entries(self) -> list[str]:
        return self._queue.list_pending_entries() if hasattr(self, "_queue") else []

    def show_event(self, event: events.Event) -> None:
        self._status_tracker(event)
        if isinstance(event, events.ReplyFinished):
            self.background.on_reply_finished()
        self._has_searched |= isinstance(event, events.ToolStarted) and event.name == "smart_context_search"
        if isinstance(event, events.UserSaid) and event.parent is None:
            if self._is_prompt_echoed and not event.message.note:
                self._is_prompt_echoed = False
                return
        elif isinstance(event, events.ReplyFinished):
            self._window_lookup.start(self.controller)
        self.ui.show_event(event)

    async def _request_approval(self, request: ApprovalRequest) -> Answer:
        if answer := await ask_approval(self.ui, request):
            return answer
        self.controller.interrupt_turn()
        await asyncio.sleep(0)  # The cancellation is raised here, before another call can start.
        return Answer(False)

    def _get_status(self) -> Status | None:
        return self._status_tracker.get_status(self.controller) if hasattr(self, "controller") else None

    async def _close(self) -> None:
        await self._window_lookup.cancel()
        await self.controller.close()
        is_resumable = not (self.controller.settings.ephemeral or self.controller.workspace.worktree_origin)
        if self.controller.session.messages and is_resumable:
            self.ui.show_note(f"Resume with: orchestrator --resume {self.controller.session.id}")
