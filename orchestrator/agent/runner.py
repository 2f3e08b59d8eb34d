"""The agent loop: request a reply, run its tool calls, and repeat until a reply has none."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.agent.compaction import Compactor
from orchestrator.agent.loop_detector import LoopDetector
from orchestrator.agent.pending import PendingMessages
from orchestrator.agent.summary import Summarizer
from orchestrator.agent.token_usage import ContextMeter
from orchestrator.config.settings import Settings
from orchestrator.llm.client import ModelClient
from orchestrator.llm.errors import ContextOverflowError, RefusalError
from orchestrator.llm.request import Request
from orchestrator.llm.stream_filter import ReasoningLimitError, RepetitionError
from orchestrator.protocol import events
from orchestrator.protocol.errors import LimitReached, ModelError, OrchestratorError
from orchestrator.protocol.events import Event, Sink, Status, StopReason, TurnEnded
from orchestrator.protocol.messages import AssistantMessage, Json, ToolCall, ToolMessage, UserMessage
from orchestrator.protocol.text import CHARACTERS_PER_TOKEN, format_count, mask_secrets, replace_surrogates
from orchestrator.sessions.entries import PartialDiscarded, TurnStarted
from orchestrator.sessions.session import Session
from orchestrator.tools.definition import Tool
from orchestrator.tools.discovery import get_exposed_specs
from orchestrator.tools.executor import ToolExecutor
from orchestrator.tools.hooks import AbandonReply, EarlyAnswer, Retry

if TYPE_CHECKING:
    from orchestrator.agent.output_schema import OutputSchema

MAX_SCHEMA_RETRIES = 3
MAX_EMPTY_REPLY_RETRIES = 2
EMPTY_REPLY_NOTE = "Your last reply was empty. Call a tool, or give your answer."
REASONING_LIMIT_NOTE = "Your reasoning reached its limit. It ended with:\n{}\n\nNow call a tool, or give your answer."
REASONING_EXCERPT_CHARS = 1500
TRUNCATED_CALL_ERROR = (
    "Error: the output limit cut this call short, so it did not run. Write less at once, in several calls."
)
DEFAULT_WINDOW_TOKENS = 128_000
RESULTS_SHARE_OF_WINDOW = 0.25


class _TurnState:
    def __init__(self) -> None:
        self.step_count = self.call_count = self.empty_reply_count = self.invalid_answer_count = 0
        self.is_reformatting = False
        """Whether the hooks have accepted the work, so that only the answer's format remains to be fixed."""
        self.loop_detector = LoopDetector()
        self.requires_call = False
        self.stop_reason: StopReason | None = None


class AgentRunner:
    def __init__(
        self,
        session: Session,
        get_client: Callable[[], ModelClient],
        executor: ToolExecutor,
        emit: Sink,
        system_prompt: str,
        extra_tools: Sequence[Tool] = (),
        get_summary_client: Callable[[], ModelClient | None] = lambda: None,
        output_schema: "OutputSchema | None" = None,
    ) -> None:
        settings = executor.context.settings
        self.session, self._get_client, self.executor = session, get_client, executor
        system_prompt = _extend_system_prompt(system_prompt, settings)
        self._base_system_prompt = mask_secrets(replace_surrogates(system_prompt), settings.secrets)
        self._output_schema = output_schema
        self._settings, self._extra_tools, self._emit = settings, extra_tools, emit
        self.tools = self._list_tool_specs()
        self.meter = ContextMeter(session, self._base_system_prompt, self.tools)
        self.compactor = Compactor(
            settings,
            session,
            get_client,
            Summarizer(get_client, get_summary_client, self._build_request, emit),
            self.meter,
            emit,
        )
        self._pending = PendingMessages()
        self._has_dynamic_tools = False
        self._prose_char_count = self._call_char_count = 0

    @property
    def client(self) -> ModelClient:
        """The client of the next request."""
        return self._get_client()

    @property
    def system_prompt(self) -> str:
        return self._base_system_prompt + self.session.system_prompt_suffix

    async def build_next_request(self) -> Request:
        """Return the part of the next request that is already known."""
        await self._add_dynamic_tools()
        return self._build_request()

    def _build_request(self) -> Request:
        return Request(self.system_prompt, self.session.messages, self.tools, self.executor.callable_names)

    async def run_turn(self, message: UserMessage, pending: PendingMessages | None = None) -> TurnEnded:
        """Run the loop until the model answers or an error occurs. TurnEnded is emitted even on cancellation.

        Messages added to `pending` during the turn are appended before the next request.
        """
        self._pending = pending or self._pending
        self.session.add_entry(TurnStarted(self.session.timeline.latest_number + 1))
        turn = _TurnState()
        try:
            await self._start_turn(message)
            answer = await self._run_loop(turn)
        except asyncio.CancelledError:
            self._end_turn("interrupted")
            raise
        except OrchestratorError as error:
            status: Status = "limit" if isinstance(error, LimitReached) else "error"
            stop_reason = "refusal" if isinstance(error, RefusalError) else turn.stop_reason
            return self._end_turn(status, error=str(error), stop_reason=stop_reason)
        return self._end_turn("done", answer, stop_reason=turn.stop_reason)

    async def _start_turn(self, message: UserMessage) -> None:
        notes: Sequence[UserMessage] = ()
        try:
            for note in self._pending.take_messages():
                self._append_user_message(note)
            await self._add_dynamic_tools()
            notes = await self.executor.hooks.before_turn(message)
            if self._output_schema:
                notes = [*notes, UserMessage(self._output_schema.instruction, note=True)]
        finally:
            self._append_user_message(message, notes)

    async def _run_loop(self, turn: _TurnState) -> str:
        while True:
            turn.stop_reason = None
            if turn.step_count == self._settings.max_steps:
                raise LimitReached(f"Stopped at the limit of {format_count(turn.step_count, 'step')} (max_steps).")
            turn.step_count += 1
            try:
                await self._append_pending_messages()
                reply = await self._request_reply(turn)
            except AbandonReply as reason:
                self._forward_event(events.Retrying(str(reason), 1, 1, 0))
                continue
            except EarlyAnswer as answer:
                self.session.add_entry(reply := AssistantMessage(answer.text))
                self._emit(events.TextDelta(answer.text))
                self._emit(events.ReplyFinished(reply))
            turn.requires_call = False
            if reply.finish == "length" and not reply.calls:
                turn.stop_reason = "max_tokens"
                self._emit(events.Notice("The reply was truncated by the model's output limit."))
            if reply.calls:
                await self._run_calls(reply, turn)
            elif not reply.text.strip():
                self._handle_empty_reply(turn)
            elif not self._pending.steering:
                outcome = await self._check_answer(reply.text, turn)
                if not isinstance(outcome, Retry):
                    return outcome
                self._append_user_message(UserMessage(outcome.feedback, note=True))
                turn.requires_call = outcome.requires_call

    async def _check_answer(self, answer: str, turn: _TurnState) -> str | Retry:
        """Return the turn's final text, or the feedback of a hook or of the output schema."""
        if not turn.is_reformatting and isinstance(decision := await self.executor.hooks.before_finish(answer), Retry):
            return decision
        if not self._output_schema:
            return answer
        from orchestrator.agent.output_schema import InvalidAnswerError

        try:
            return self._output_schema.extract_json(answer)
        except InvalidAnswerError as error:
            problem = f"The answer does not match the output schema: {error}."
        turn.invalid_answer_count, turn.is_reformatting = turn.invalid_answer_count + 1, True
        if turn.invalid_answer_count > MAX_SCHEMA_RETRIES:
            raise ModelError(f"{problem} Stopped after {MAX_SCHEMA_RETRIES} retries.")
        self._emit(events.Retrying(problem, turn.invalid_answer_count, MAX_SCHEMA_RETRIES, 0))
        return Retry(f"{problem} {self._output_schema.instruction}")

    async def _add_dynamic_tools(self) -> None:
        """Wait for dynamic tools before the first request, since adding schemas later invalidates the prompt cache."""
        source = self.executor.registry.source
        if source and self._settings.tool_exposure == "all" and not self._has_dynamic_tools:
            await source.wait_until_ready()
            self.tools[:], self._has_dynamic_tools = self._list_tool_specs(), True

    def _list_tool_specs(self) -> list[Json]:
        specs = get_exposed_specs(self.executor.registry, expose_all=self._settings.tool_exposure == "all")
        return specs + [tool.spec for tool in self._extra_tools if tool.spec not in specs]

    async def _request_reply(self, turn: _TurnState) -> AssistantMessage:
        await self.compactor.compact_if_needed()
        max_tokens, skips_reasoning = self._settings.max_reply_tokens, False
        # A constrained reply cannot call a tool, so only a retry is constrained.
        schema = self._output_schema.definition if self._output_schema and turn.is_reformatting else None
        while True:
            self._prose_char_count = self._call_char_count = 0
            try:
                request = replace(
                    self._build_request(),
                    max_tokens=max_tokens,
                    max_reasoning_tokens=await self.client.get_reasoning_limit(),
                    requires_call=turn.requires_call,
                    skips_reasoning=skips_reasoning,
                    output_schema=schema or None,
                )
                reply = await self.client.complete_request(request, self._forward_event)
                break
            except RepetitionError:
                self.session.add_entry(PartialDiscarded())  # In the history, it would trigger the repetition again.
                raise
            except ReasoningLimitError as error:
                self.session.add_entry(PartialDiscarded())
                if skips_reasoning:
                    raise
                skips_reasoning = True
                self._emit(events.Retrying("The reasoning reached max_reasoning_tokens.", 1, 1, 0))
                note = REASONING_LIMIT_NOTE.format(error.reasoning[-REASONING_EXCERPT_CHARS:])
                self._append_user_message(UserMessage(note, note=True))
            except ContextOverflowError:
                self.session.add_entry(PartialDiscarded())
                await self.compactor.recover_from_overflow()
        self.session.add_entry(reply)
        self._emit(events.ReplyFinished(reply))
        return reply

    def _forward_event(self, event: Event) -> None:
        if isinstance(event, events.TextDelta):
            self._prose_char_count += len(event.text)
            self.executor.hooks.during_reply(self._prose_char_count, self._call_char_count)
            self.session.buffer_chunk(event.text)
        elif isinstance(event, events.CallDelta):
            self._call_char_count += len(event.text)
            self.executor.hooks.during_reply(self._prose_char_count, self._call_char_count)
        elif isinstance(event, events.Retrying):
            self.session.add_entry(PartialDiscarded())
        self._emit(event)

    async def _run_calls(self, reply: AssistantMessage, turn: _TurnState) -> None:
        turn.empty_reply_count, turn.is_reformatting = 0, False
        limit = self._settings.max_tool_calls
        complete_calls = reply.calls[:-1] if reply.finish == "length" else reply.calls
        allowed = complete_calls[: limit - turn.call_count]
        turn.call_count += len(reply.calls)
        calls_by_id = {call.id: call for call in reply.calls}

        def store_result(result: ToolMessage) -> None:
            warning = turn.loop_detector.record_result(calls_by_id[result.call_id], result)
            self.session.add_entry(replace(result, text=result.text + warning))

        if allowed:
            window = await self.client.get_context_window() or DEFAULT_WINDOW_TOKENS
            await self.executor.run(allowed, store_result, int(window * RESULTS_SHARE_OF_WINDOW * CHARACTERS_PER_TOKEN))
        for call in reply.calls[len(allowed) :]:
            store_result(
                self._skip_call(
                    call,
                    "Not run: the limit of tool calls was reached." if call in complete_calls else TRUNCATED_CALL_ERROR,
                )
            )
        if turn.loop_detector.is_looping:
            raise LimitReached(
                f"Stopped: the model made the same call {turn.loop_detector.repeat_count} times with the same result."
            )
        if turn.call_count > limit:
            raise LimitReached(f"Stopped at the limit of {limit} tool calls in a turn (max_tool_calls).")

    def _skip_call(self, call: ToolCall, reason: str) -> ToolMessage:
        result = ToolMessage(call.id, call.name, reason, is_error=True)
        self._emit(events.ToolStarted(call.id, call.name, {}, ""))
        self._emit(events.ToolFinished(result))
        return result

    def _handle_empty_reply(self, turn: _TurnState) -> None:
        turn.empty_reply_count += 1
        if turn.empty_reply_count > MAX_EMPTY_REPLY_RETRIES:
            raise ModelError(f"The model gave {turn.empty_reply_count} empty replies in a row.")
        self._pending.add_note(UserMessage(EMPTY_REPLY_NOTE, note=True))

    async def _append_pending_messages(self) -> None:
        for message in (*await self.executor.hooks.before_request(), *self._pending.take_messages()):
            self._append_user_message(message)

    def _append_user_message(self, message: UserMessage, notes: Sequence[UserMessage] = ()) -> None:
        """Store `notes` and `message` before emitting any of them, so that a kill does not separate them."""
        secrets = self._settings.secrets
        masked = [
            replace(each, text=mask_secrets(replace_surrogates(each.text), secrets)) for each in (*notes, message)
        ]
        for each in masked:
            self.session.add_entry(each)
        for each in masked:
            self._emit(events.UserSaid(each))

    def _end_turn(
        self, status: Status, answer: str = "", error: str = "", stop_reason: StopReason | None = None
    ) -> TurnEnded:
        partial = self.session.close_pending_calls()
        ended = TurnEnded(status, answer or partial, self.session.timeline.turns[-1].usage, error, stop_reason)
        self._emit(ended)
        return ended


def _extend_system_prompt(system_prompt: str, settings: Settings) -> str:
    directories = f"You may also work in: {', '.join(settings.add_dirs)}" if settings.add_dirs else ""
    return "\n\n".join(filter(None, [system_prompt, directories, settings.append_system_prompt.strip()]))
