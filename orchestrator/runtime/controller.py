"""`SessionController`: the interface between front ends and the agent."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Literal, Self

from msgspec.structs import replace

from orchestrator.agent.options import AgentOptions
from orchestrator.agent.runner import AgentRunner
from orchestrator.agent.token_usage import ContextMeter
from orchestrator.config.settings import Profile, Settings
from orchestrator.permissions.rule_store import RuleStore
from orchestrator.process.jobs import Foreground, JobTable
from orchestrator.protocol.approval import Approver
from orchestrator.protocol.events import Notice, Sink, TurnEnded
from orchestrator.protocol.messages import Image
from orchestrator.protocol.prompts import Prompt
from orchestrator.repair.hooks import DEFAULT_REQUEST
from orchestrator.retrieval.service import RetrievalService
from orchestrator.runtime.components import create_components, create_fork
from orchestrator.runtime.context_hooks import ContextHooks
from orchestrator.runtime.conversation import Conversation
from orchestrator.runtime.factory import (
    create_coding_hooks,
    create_context,
    create_executor,
)
from orchestrator.runtime.jobs import LOST_JOBS_NOTE, JobMonitor, has_lost_jobs
from orchestrator.runtime.main_agent import MainAgent
from orchestrator.runtime.models import ModelService
from orchestrator.runtime.options import LaunchOptions
from orchestrator.runtime.scope import WorkspaceScope
from orchestrator.runtime.services import Services
from orchestrator.runtime.warming import CacheWarmer
from orchestrator.sessions.session import Session
from orchestrator.sessions.store import SessionStore
from orchestrator.tools.definition import Tool
from orchestrator.tools.plugins import SlashCommand
from orchestrator.verification.intent import parse_rename
from orchestrator.workspace.paths import Workspace

if TYPE_CHECKING:
    from orchestrator.mcp.servers import McpServerManager
    from orchestrator.runtime.background_tasks import BackgroundTasks
    from orchestrator.runtime.doctor import Finding
    from orchestrator.runtime.teams import TeamChat
    from orchestrator.sessions.transcript import Recording
    from orchestrator.sessions.undo.service import UndoService
    from orchestrator.teams.designer import Designer
    from orchestrator.teams.run_log import Run
    from orchestrator.teams.service import TeamService

Mode = Literal["default", "accept_edits", "plan"]


class SessionController(Conversation):
    """Use it with `async with`. It outlives the session, the settings and the workspace, which can all be replaced."""

    launch: LaunchOptions
    session: Session
    _agent: MainAgent | None
    _teams: "TeamService | None"
    _watcher: "BackgroundTasks | None"

    def __init__(
        self, launch: LaunchOptions, emit: Sink, approver: Approver | None = None, tools: Iterable[Tool] = ()
    ) -> None:
        """The schemas of `tools` are in every request."""
        super().__init__(self._open_main_agent)
        self._emit, self._approver, self._tools = emit, approver, list(tools)
        self._install_components(launch, *create_components(launch, self._emit, self._approver, self._tools))
        self._scope.gate.plan_mode = launch.plan_mode
        self._launch_images: tuple[Image, ...] = ()
        if launch.images:
            from orchestrator.runtime.attachments import load_images

            self._launch_images = load_images(self._scope, launch.images)

    # Lifecycle

    def start(self) -> None:
        """Start connecting to MCP servers. Requires a running event loop."""
        self._services.start_mcp_servers(self.workspace.root)

    async def reload_configuration(self, launch: LaunchOptions, *, keeps_rules: bool = False) -> None:
        """Rebuild from `launch`, keeping plan mode and the input queue. Invalid settings leave the state unchanged.

        `keeps_rules` also keeps what the user has approved for the session.
        """
        services, scope, session = create_components(launch, self._emit, self._approver, self._tools)
        scope.gate.plan_mode = self._scope.gate.plan_mode
        if keeps_rules:
            scope.gate.rules.add_rules((str(rule) for rule in self.rules if rule.source == "session"), "session")
            scope.gate.accept_edits = self._scope.gate.accept_edits
        try:
            await self._close_components()
        finally:
            self._install_components(launch, services, scope, session)
        self.start()

    def register_session(self) -> None:
        """Warn now, instead of at the first turn, if another process has a session in this checkout."""
        self._scope.register_session()

    def switch_session(self, session: Session) -> None:
        """Continue in `session`, with the same model, permissions and background jobs."""
        self.session.close()
        self._open_session(session)

    def fork_session(self) -> None:
        """Continue in a copy of the session. The original keeps its name and its file changes."""
        fork = create_fork(self.store, self.session)
        if self.session.id in self._job_monitor.session_ids:
            self._job_monitor.session_ids.add(fork.id)
        self.session.close()
        self.session, self._agent = fork, None

    async def close(self) -> None:
        await self.inputs.close()
        await self._close_components()

    async def __aenter__(self) -> Self:
        self.start()
        return self

    async def __aexit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        await self.close()

    def emit_warning(self, text: str) -> None:
        self._emit(Notice(text))

    # Inputs other than those of Conversation

    async def create_prompt(self, text: str) -> Prompt:
        """Attach each file that `text` mentions as `@path`. The first prompt also gets the `--image` files."""
        from orchestrator.runtime.attachments import read_mentions

        executor = create_executor(self._services, self._scope, self.session, AgentOptions(emit=self._emit))
        attachments = await read_mentions(self._scope, executor, self.session, text)
        images, self._launch_images = self._launch_images, ()
        return Prompt(text, images, tuple(attachments))

    async def authorize_attachment(self, name: str, path: str, *, may_ask: bool = True) -> None:
        """Raise UsageError if the content of `path`, which the front end holds, must not be sent."""
        from orchestrator.runtime.attachments import authorize_attachment

        await authorize_attachment(self._scope, name, path, may_ask=may_ask)

    async def run_user_command(self, command: str) -> None:
        """Run the user's shell `command` and report it to the model. Deny rules apply, and undo does not cover it."""
        options = AgentOptions(emit=self._emit, gate=self._scope.gate.with_auto_approval())
        executor = create_executor(self._services, self._scope, self.session, options)
        async with self.undo.exclude_user_changes():
            with self._watcher.feed.suppress_events() if self._watcher else nullcontext():
                result = await executor.call_tool("run_command", {"command": command})
        if result.status != "refused":
            self.add_note(f"The user ran this command themselves:\n$ {command}\n{result.text}")

    def apply_recipe(self, name: str, assignments: Iterable[str], *, must_start: bool = False) -> str:
        """Add the recipe's instructions and messages, and return the prompt that should start a turn, if any."""
        from orchestrator.runtime.recipes import apply_recipe

        return apply_recipe(self._scope, self.session, name, assignments, must_start=must_start)

    async def apply_recording(self, recording: "Recording") -> int:
        """Reapply the changes of `recording` and return their count. Raises ReplayError at the first failure."""
        from orchestrator.runtime.replay import apply_recording

        options = AgentOptions(emit=self._emit, hooks=create_coding_hooks(self._services, self._scope, self.session))
        executor = create_executor(self._services, self._scope, self.session, options)
        return await apply_recording(executor, self.session, recording)

    async def submit_repair(self, description: str, attempts: int | None = None) -> bool:
        """Run guided repair as a turn of its own, and return whether it changed a file."""

        async def run_repair() -> bool:
            await self.models.require_model()
            agent = self._get_main_agent()
            attempt_count = attempts or self.settings.repair_attempts or Settings().repair_attempts
            # Except for a rename, the repair runs the same tests itself.
            with agent.force_repair(attempt_count, may_prompt=bool(parse_rename(description))):
                await self.submit_prompt(Prompt(description or DEFAULT_REQUEST))
            return agent.repair.has_succeeded

        return await self.inputs.run_work(run_repair)

    async def submit_review(self, base: str) -> TurnEnded:
        """Review the changes since `base` in a fresh context. The findings become a turn of this session."""
        from orchestrator.runtime.review import Review

        return await self.inputs.run_work(
            lambda: Review(self._services, self._scope, self.session, self._emit).review_changes(base)
        )

    def warm_cache(self) -> None:
        """Send a local server the known start of the next request, in the background, unless it has seen that."""
        models = self.models
        is_local = models.has_endpoint and models.name and models.is_local
        if self.settings.warm_cache and is_local and not self.inputs.is_busy:
            context = ContextHooks(self._services, self._scope, self.session)
            self._warmer.start_warming(self._get_agent(), self._load_engine_prefix, context.create_missing_overview)

    async def compact_session(self, focus: str) -> None:
        await self._get_agent().compactor.compact_now(focus)

    # Permissions

    @property
    def mode(self) -> Mode:
        gate = self._scope.gate
        return "plan" if gate.plan_mode else "accept_edits" if gate.accept_edits else "default"

    def set_mode(self, mode: Mode) -> None:
        self._scope.gate.accept_edits, self._scope.gate.plan_mode = mode == "accept_edits", mode == "plan"

    @property
    def profile(self) -> Profile:
        return self._scope.gate.profile

    def set_profile(self, profile: Profile) -> None:
        self._scope.gate.profile = profile

    @property
    def is_yolo(self) -> bool:
        return self._scope.gate.yolo

    def set_yolo(self, is_enabled: bool) -> None:
        self._scope.gate.yolo = is_enabled

    @property
    def rules(self) -> RuleStore:
        return self._scope.gate.rules

    def is_read_denied(self, path: Path) -> bool:
        return self._scope.gate.is_path_hidden(path)

    def override_setting(self, name: str, value: str | None) -> None:
        """Add a setting to `launch`, so that it survives a `reload_configuration` that is based on it."""
        self.launch = replace(self.launch, flags=self.launch.flags | {name: value})

    # State

    @property
    def workspace(self) -> Workspace:
        return self._scope.workspace

    @property
    def settings(self) -> Settings:
        return self._services.settings

    @property
    def system_prompt(self) -> str:
        return self._get_agent().system_prompt

    @property
    def active_model(self) -> str:
        """The model of the next request, which a role can make differ from the selected one."""
        return self._services.roles.get_agent_client(is_planning=self.mode == "plan").model

    @property
    def context_meter(self) -> ContextMeter:
        return self._get_agent().meter

    @property
    def running_job_count(self) -> int:
        return len(self.jobs.list_running_ids())

    @property
    def jobs(self) -> JobTable:
        return self._scope.processes.jobs

    @property
    def foreground(self) -> Foreground:
        return self._scope.processes.foreground

    @property
    def forwarded_ports(self) -> Mapping[int, int]:
        """Maps each forwarded port of the sandbox to its port on the host."""
        return self._job_monitor.host_ports

    @property
    def child_environment(self) -> Mapping[str, str]:
        return self._scope.processes.environment

    @property
    def plugin_commands(self) -> list[SlashCommand]:
        return self._services.plugin_commands

    def list_tools(self) -> list[Tool]:
        return self._services.registry.list_tools()

    def check_setup(self) -> AsyncIterator[tuple[str, "Finding"]]:
        from orchestrator.runtime.doctor import run_checks

        context = create_context(self._services, self._scope, self.session, AgentOptions(emit=self._emit))
        return run_checks(self._services, self._scope, context)

    # Services

    @property
    def models(self) -> ModelService:
        return self._services.models

    @property
    def mcp(self) -> "McpServerManager | None":
        return self._services.mcp

    @property
    def store(self) -> SessionStore:
        return self._scope.store

    @property
    def index(self) -> RetrievalService:
        return self._scope.index

    @property
    def undo(self) -> "UndoService":
        return self._scope.undo

    @property
    def teams(self) -> "TeamService":
        """Available after `start`."""
        from orchestrator.runtime.teams import create_team_service

        self._teams = self._teams or create_team_service(self._services, self._scope, self._emit)
        return self._teams

    def create_designer_chat(self, get_designer: Callable[[], Awaitable["Designer"]]) -> "TeamChat":
        from orchestrator.runtime.teams import TeamChat

        return TeamChat.from_designer(self.teams, get_designer)

    def create_node_chat(self, get_run: Callable[[], "Run"], node: str, call: int | None, emit: Sink) -> "TeamChat":
        from orchestrator.runtime.teams import TeamChat

        return TeamChat.from_node(self.teams, get_run, node, call, emit)

    def start_watcher(self, on_burst: Callable[[], None], on_job_end: Callable[[], None]) -> "BackgroundTasks":
        """Watch the workspace and index it in the background, until the next `reload_configuration` or `close`."""
        from orchestrator.runtime.background_tasks import BackgroundTasks

        self._watcher, self._agent = BackgroundTasks(self._scope, self._emit, on_burst, on_job_end), None
        return self._watcher

    def _install_components(
        self, launch: LaunchOptions, services: Services, scope: WorkspaceScope, session: Session
    ) -> None:
        self.launch, self._services, self._scope = launch, services, scope
        self._teams = self._watcher = None
        self._warmer = CacheWarmer()
        self._job_monitor = JobMonitor(scope, self._emit, self.add_note, lambda: self.session.id)
        self.foreground.get_steering = lambda: [prompt.text for prompt in self.steering]
        self._open_session(session)

    def _open_session(self, session: Session) -> None:
        self.session, self._agent = session, None
        self._pending.take_messages()
        if session.id not in self._job_monitor.session_ids and has_lost_jobs(session.messages):
            self.add_note(LOST_JOBS_NOTE)

    async def _close_components(self) -> None:
        async with AsyncExitStack() as stack:  # Each is closed even if another fails, in reverse order.
            stack.callback(self.session.close)
            for component in filter(None, [self._scope, self._services, self._watcher, self._teams]):
                stack.push_async_callback(component.close)
            stack.push_async_callback(self._job_monitor.close)

    def _get_main_agent(self) -> MainAgent:
        if not self._agent:
            watcher_hooks = [self._watcher.report_hooks] if self._watcher else []
            self._agent = MainAgent(
                self._services, self._scope, self.session, self.launch, self._emit, self._tools, watcher_hooks
            )
        return self._agent

    def _get_agent(self) -> AgentRunner:
        return self._get_main_agent().runner

    async def _load_engine_prefix(self) -> None:
        if local := self.models.local:
            agent = self._get_agent()
            await local.load_prefix(agent.client, agent.build_next_request)

    @asynccontextmanager
    async def _open_main_agent(self) -> AsyncIterator[AgentRunner]:
        await self.models.require_model()
        await self._load_engine_prefix()
        agent = self._get_main_agent()
        try:
            yield agent.runner
            await agent.change_reports.show_turn_summary()  # A turn that ended without an answer has shown none.
        finally:
            self._warmer.record_turn(agent.runner)
            self._services.roles.uses_fallback = False
