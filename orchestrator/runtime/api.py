"""The public Python API."""

import asyncio
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from orchestrator.agent.outcome import ChangeTracker
from orchestrator.config.json_files import convert_value
from orchestrator.config.loader import ENDPOINT_KEYS, normalize_base_url
from orchestrator.config.settings import Settings
from orchestrator.protocol.approval import Approver
from orchestrator.protocol.errors import LimitReached, ModelError, UsageError, format_suggestion
from orchestrator.protocol.events import Event, Notice, Refusal, Sink
from orchestrator.protocol.messages import Json, Usage
from orchestrator.protocol.prompts import Prompt
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.options import LaunchOptions
from orchestrator.tools.definition import Tool
from orchestrator.workspace.paths import Workspace


class Result(Struct, frozen=True):
    text: str
    """The final answer."""
    usage: Usage
    refused: tuple[Refusal, ...]
    """The calls that the permission gate refused, each with the rules that would allow it."""
    session: str
    """The session id, for `Agent(resume=...)`."""
    is_incomplete: bool = False
    """Whether verification failed, or a change was refused and no change succeeded."""


class Agent:
    """One conversation in one workspace. Use it with `async with`.

    Any other keyword is a setting, such as `model`, `api_base`, `profile`, `allow` or `deny`.
    With no `approver`, a call that needs approval is refused. With no `on_event`, warnings are logged.
    """

    def __init__(
        self,
        workspace: str | Path = ".",
        *,
        tools: Iterable[Tool] = (),
        on_event: Sink | None = None,
        approver: Approver | None = None,
        resume: str | None = None,
        trust: bool = False,
        yolo: bool = False,
        **settings: Any,
    ) -> None:
        self._launch = LaunchOptions(
            Workspace(workspace), _validate_settings(settings), trust=trust, yolo=yolo, resume=resume
        )
        self._tools, self._on_event, self._approver = list(tools), on_event or _log_warning, approver
        self._controller: SessionController | None = None
        self._refused: list[Refusal] = []
        self._changes = ChangeTracker()
        self._turn_lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        if self._controller:
            raise UsageError("This agent is open already.")
        for each in self._tools:
            if not isinstance(each, Tool):
                raise UsageError(f"{each!r} is not a tool. Decorate it with @tool.")
        controller = SessionController(self._launch, self._emit, self._approver, self._tools)
        try:
            controller.start()
            await controller.models.require_model()
        except BaseException:
            await controller.close()
            raise
        self._controller = controller
        return self

    async def __aexit__(self, *_: object) -> None:
        controller, self._controller = self._controller, None
        if controller:
            await controller.close()

    async def run(self, prompt: str) -> Result:
        """Run one turn after any running turn. Cancel it to interrupt. Raises ModelError or LimitReached."""
        if not prompt.strip():
            raise UsageError("The prompt is empty.")
        async with self._turn_lock:
            if not (controller := self._controller):
                raise UsageError("The agent is not open. Use `async with Agent(...) as agent:`.")
            self._refused.clear()
            self._changes = ChangeTracker()
            ended = await controller.submit_prompt(Prompt(prompt))
            if ended.status != "done":
                raise (LimitReached if ended.status == "limit" else ModelError)(ended.error)
            is_incomplete = self._changes.has_failed_verification or self._changes.is_incomplete(controller.workspace)
            return Result(ended.text, ended.usage, tuple(self._refused), controller.session.id, is_incomplete)

    def _emit(self, event: Event) -> None:
        if isinstance(event, Refusal):
            self._refused.append(event)
        self._changes.record_event(event)
        self._on_event(event)


def _validate_settings(settings: Json) -> Json:
    for name in settings:
        if name not in Settings.__struct_fields__:
            raise UsageError(f"Agent: unknown setting {name}.{format_suggestion(name, Settings.__struct_fields__)}")
    convert_value(settings, Settings, "Agent")
    return settings | {
        name: normalize_base_url(settings[name], f"Agent: {name}") for name in ENDPOINT_KEYS if settings.get(name)
    }


def _log_warning(event: Event) -> None:
    if isinstance(event, Notice) and event.level == "warning":
        logging.getLogger("orchestrator").warning("%s", event.text)
