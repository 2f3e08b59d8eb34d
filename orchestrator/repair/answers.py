"""Answer a question from the source that it names, when the model cannot use its tools."""

from collections.abc import Callable, Sequence

from orchestrator.llm.client import ModelClient
from orchestrator.protocol.messages import UserMessage
from orchestrator.repair.model import TextModel
from orchestrator.repair.progress import has_user_intervened, is_stalled, list_sources
from orchestrator.sessions.session import Session
from orchestrator.tools.executor import ToolExecutor
from orchestrator.tools.hooks import AgentHooks, EarlyAnswer
from orchestrator.verification.intent import is_question

SYSTEM_PROMPT = "Answer the question briefly, from the code that is shown."


class FocusedAnswerHooks(AgentHooks):
    def __init__(self, session: Session, get_agent_parts: Callable[[], tuple[ToolExecutor, ModelClient]]) -> None:
        self._session, self._get_agent_parts = session, get_agent_parts
        self._question = ""

    async def before_turn(self, message: UserMessage) -> Sequence[UserMessage]:
        self._question = message.text if not message.note and is_question(message.text) else ""
        return ()

    async def before_request(self) -> Sequence[UserMessage]:
        if not self._question:
            return ()
        messages = self._session.list_turn_messages()
        sources = list_sources(messages)
        executor, client = self._get_agent_parts()
        is_enabled = executor.context.settings.repair_attempts
        if sources and is_enabled and is_stalled(messages) and not has_user_intervened(self._session):
            question, self._question = self._question, ""
            model = TextModel(client, self._session, executor.context.settings.secrets)
            if answer := (await model.request_text(f"{sources[0]}\n\n{question}", system=SYSTEM_PROMPT)).strip():
                raise EarlyAnswer(answer)
        return ()
