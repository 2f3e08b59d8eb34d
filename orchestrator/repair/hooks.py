"""Start guided repair when the model stalls on a request for a change, or when the user asks for it."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from orchestrator.llm.client import ModelClient
from orchestrator.protocol.errors import PermissionDeniedError, ToolError, describe_error
from orchestrator.protocol.events import Notice, Sink
from orchestrator.protocol.messages import ToolMessage, UserMessage
from orchestrator.repair.progress import (
    has_user_intervened,
    is_deliberate_answer,
    is_looping,
    is_stalled,
    list_drafts,
    list_sources,
)
from orchestrator.sessions.session import Session
from orchestrator.tools.executor import ToolExecutor
from orchestrator.tools.hooks import AbandonReply, Accept, AgentHooks, EarlyAnswer, Retry
from orchestrator.verification.commands import TestCommand
from orchestrator.verification.intent import (
    allows_change,
    asks_for_feature,
    asks_for_fix,
    asks_for_passing_tests,
    defines_success,
    has_further_task,
    parse_rename,
    reports_expected_value,
)

if TYPE_CHECKING:
    from orchestrator.permissions.gate import Gate
    from orchestrator.repair.hints import HintFinder
    from orchestrator.repair.repairer import Repairer

DEFAULT_REQUEST = "Make the failing tests pass."
MAX_PROSE_CHARS, MAX_CALL_CHARS, MAX_REPLY_SECONDS = 1000, 1500, 15
"""A reply about a fix is checked when it exceeds either length. On a slow server, a runaway reply takes minutes."""
REPAIR_NOTE = "The request was not met, so guided repair made the change above."


class RepairHooks(AgentHooks):
    """Repair runs at most once in a turn."""

    def __init__(
        self,
        session: Session,
        gate: "Gate",
        emit: Sink,
        get_agent_parts: Callable[[], tuple[ToolExecutor, ModelClient]],
        get_test_command: Callable[[], TestCommand | None],
        list_turn_changes: Callable[[], Awaitable[Sequence[object]]],
    ) -> None:
        self.forced_attempts: int | None = None
        """If set, the next turn is a repair with this many attempts, and the model gets no tools."""
        self.has_succeeded = False
        self._session, self._gate, self._emit = session, gate, emit
        self._get_agent_parts, self._get_test_command = get_agent_parts, get_test_command
        self._list_turn_changes = list_turn_changes
        self._turn_number, self._request, self._has_run = -1, "", False
        self._answer: str | None = None
        self._has_diagnosis = self._has_diagnosis_failed = False
        self._reply_start_time = 0.0
        self._hints: HintFinder | None = None
        self._has_checked_reply = self._has_abandoned_reply = False

    async def before_turn(self, message: UserMessage) -> Sequence[UserMessage]:
        self._turn_number, self._request = self._session.timeline.latest_number, "" if message.note else message.text
        self._answer, self._hints, self._has_run, self.has_succeeded = None, None, False, False
        self._has_checked_reply = self._has_abandoned_reply = False
        notes = [] if self.forced_attempts else await self._diagnose_failures()
        self._has_diagnosis = bool(notes)
        return notes

    async def before_request(self) -> Sequence[UserMessage]:
        if self._turn_number != self._session.timeline.latest_number:
            return ()
        self._reply_start_time, self._has_checked_reply = 0, self._has_abandoned_reply
        if attempts := self.forced_attempts:
            self.forced_attempts = None
            raise EarlyAnswer(await self._run_repair(attempts, allows_feature=True))
        messages = self._session.list_turn_messages()
        if (
            self._answer is None
            and (self._has_abandoned_reply or is_stalled(messages, has_diagnosis=self._has_diagnosis))
            and self._may_start()
        ):
            if not await self._has_changes():
                self._answer = await self._try_repair(allows_feature=True)
            elif is_looping(messages):
                self._answer = await self.repair_changes()
        answer, self._answer = self._answer, None
        if answer and has_further_task(self._request):
            return [UserMessage(f"{answer} Continue with the rest of the request.", note=True)]
        if answer:
            raise EarlyAnswer(answer)
        return ()

    def during_reply(self, prose_char_count: int, call_char_count: int) -> None:
        self._reply_start_time = self._reply_start_time or time.monotonic()
        is_prose_long = prose_char_count > MAX_PROSE_CHARS
        if self._has_checked_reply or not (is_prose_long or call_char_count > MAX_CALL_CHARS):
            return
        self._has_checked_reply = True
        results = self._list_results()
        if time.monotonic() - self._reply_start_time > MAX_REPLY_SECONDS:
            is_wasted = defines_success(self._request) and not any(each.diff or each.exit_code == 0 for each in results)
        else:
            is_wasted = is_prose_long and not results and asks_for_passing_tests(self._request)
        if is_wasted and self._may_start():
            self._has_abandoned_reply = True
            raise AbandonReply("The model wrote at length instead of changing the code.")

    async def before_finish(self, answer: str) -> Accept | Retry:
        if not self._may_start():
            return Accept()
        messages = self._session.list_turn_messages()
        if await self._has_changes():
            if reports_expected_value(self._request):
                self._answer = await self._repair_failing_example()
        elif not is_deliberate_answer(answer, messages, is_checkable=asks_for_fix(self._request)):
            allows_feature = not is_deliberate_answer(answer, messages, is_checkable=False)
            self._answer = await self._try_repair(allows_feature=allows_feature)
        return Retry(REPAIR_NOTE) if self._answer else Accept()

    async def repair_changes(self) -> str | None:
        """Repair after the model's own edits, and return a summary if that succeeds.

        The request must define success. Otherwise the simplest way to pass the tests is to revert what it asks for.
        """
        may_start = defines_success(self._request) and self._may_start()
        return await self._try_repair(allows_feature=False) if may_start else None

    async def _diagnose_failures(self) -> list[UserMessage]:
        """Show the model why the tests fail. A small one would otherwise read every file."""
        settings = self._get_agent_parts()[0].context.settings
        is_enabled = settings.auto_context and settings.verify and not self._has_diagnosis_failed
        if not (is_enabled and asks_for_passing_tests(self._request) and self._may_start()):
            return []
        try:
            async with aclosing(self._create_repairer()) as repairer:
                text = await repairer.diagnose_failures()
        except (PermissionDeniedError, ToolError, OSError):
            self._has_diagnosis_failed = True  # A timeout or too large a workspace would recur in every turn.
            return []
        return [UserMessage(text, note=True, kind="sources")] if text else []

    async def _try_repair(self, *, allows_feature: bool, repairer: "Repairer | None" = None) -> str | None:
        attempts = self._get_agent_parts()[0].context.settings.repair_attempts
        summary = await self._run_repair(attempts, allows_feature=allows_feature, repairer=repairer)
        if not self.has_succeeded:
            self._emit(Notice(summary, "info"))
        return summary if self.has_succeeded else None

    def _may_start(self) -> bool:
        """Return whether the request asks for a change that the user has neither refused nor amended."""
        if self._has_run or self._gate.plan_mode or not self._request or not allows_change(self._request):
            return False
        if has_user_intervened(self._session):
            return False
        results = self._list_results()
        has_tried_edit = any(each.name == "replace_in_file" and each.is_error for each in results)  # In any language.
        is_change_request = (
            asks_for_fix(self._request) or asks_for_feature(self._request) or parse_rename(self._request)
        )
        if not (has_tried_edit or is_change_request):
            return False
        has_sources = bool(list_sources(self._session.list_turn_messages()))
        return bool(self._get_agent_parts()[0].context.settings.repair_attempts) and (
            has_sources or bool(self._get_test_command())
        )

    def _list_results(self) -> list[ToolMessage]:
        return [each for each in self._session.list_turn_messages() if isinstance(each, ToolMessage)]

    async def _has_changes(self) -> bool:
        results = self._list_results()
        return any(each.diff for each in results) or bool(results and await self._list_turn_changes())

    async def _repair_failing_example(self) -> str | None:
        """Repair if the example in the request does not hold. The check and the repair share a scratch copy."""
        async with aclosing(self._create_repairer()) as repairer:
            is_failing = False
            with suppress(PermissionDeniedError, ToolError, OSError):
                is_failing = await repairer.has_failing_example()
            may_start = is_failing and self._may_start()
            return await self._try_repair(allows_feature=False, repairer=repairer) if may_start else None

    async def _run_repair(self, attempts: int, *, allows_feature: bool, repairer: "Repairer | None" = None) -> str:
        """Return a sentence that states the outcome."""
        self._has_run = True
        drafts = list_drafts(self._session.list_turn_messages())
        try:
            async with aclosing(repairer or self._create_repairer()) as repairer:
                summary = await repairer.repair_code(attempts, drafts, allows_feature=allows_feature)
        except PermissionDeniedError:
            return "Guided repair did not run, because running the tests was not allowed."
        except (ToolError, OSError) as error:
            return f"Guided repair changed nothing: {describe_error(error).rstrip('.')}."
        self.has_succeeded = True
        return summary

    def _create_repairer(self) -> "Repairer":
        from orchestrator.repair.hints import HintFinder
        from orchestrator.repair.repairer import Repairer

        command, parts = self._get_test_command(), self._get_agent_parts()
        self._hints = self._hints or HintFinder()
        return Repairer(self._request, command, self._session, self._gate, *parts, self._emit, self._hints)
