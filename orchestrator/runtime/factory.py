"""Construct agents and tool executors. No other module does."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.agent.options import AgentOptions
from orchestrator.agent.prompt import InstructionLoader
from orchestrator.agent.reminders import ReminderHooks
from orchestrator.agent.runner import AgentRunner
from orchestrator.llm.client import ModelClient
from orchestrator.protocol.events import Notice, Sink
from orchestrator.runtime.change_reports import ChangeReportHooks
from orchestrator.runtime.context_hooks import ContextHooks
from orchestrator.runtime.delegate import SubagentLauncher
from orchestrator.runtime.diagnostics import DiagnosticHooks
from orchestrator.runtime.hooks import IndexHooks, McpHooks, UndoHooks
from orchestrator.runtime.jobs import create_subagent_job_hooks
from orchestrator.runtime.scope import WorkspaceScope
from orchestrator.runtime.services import Services
from orchestrator.sessions.session import Session
from orchestrator.tools.context import ToolContext
from orchestrator.tools.executor import MAX_OUTPUT_CHARS, ToolExecutor
from orchestrator.tools.hooks import AgentHooks, HookChain
from orchestrator.tools.shell_hooks import ShellHooks
from orchestrator.verification.hooks import VerificationHooks

if TYPE_CHECKING:
    from orchestrator.verification.verifier import Verifier


def create_agent(services: Services, scope: WorkspaceScope, session: Session, options: AgentOptions) -> AgentRunner:
    if not options.is_nested:
        scope.register_session()
    workspace, settings = options.working_directory or scope.workspace, options.settings or scope.settings
    instructions = InstructionLoader(workspace, lambda text: options.emit(Notice(text)), scope.gate.is_path_hidden)
    reminders = ReminderHooks(session, options.gate or scope.gate, instructions)
    job_hooks = create_subagent_job_hooks(scope) if options.owner else []
    executor = create_executor(
        services, scope, session, replace(options, hooks=[reminders, *job_hooks, *options.hooks])
    )
    system_prompt = (
        instructions.build_system_prompt(settings) if options.system_prompt is None else options.system_prompt
    )
    roles = services.roles

    def get_client() -> ModelClient:
        return options.client or roles.get_agent_client(is_planning=executor.gate.plan_mode)

    return AgentRunner(
        session,
        get_client,
        executor,
        options.emit,
        system_prompt,
        options.extra_tools,
        roles.get_summary_client,
        options.output_schema,
    )


def create_executor(services: Services, scope: WorkspaceScope, session: Session, options: AgentOptions) -> ToolExecutor:
    """Create an executor for direct tool calls. It requires no model server."""
    context = create_context(services, scope, session, options)
    hooks = HookChain([ShellHooks(context, lambda text: options.emit(Notice(text))), *options.hooks])
    return ToolExecutor(options.registry or services.registry, options.gate or scope.gate, hooks, context, options.emit)


def create_context(services: Services, scope: WorkspaceScope, session: Session, options: AgentOptions) -> ToolContext:
    def create_subagent(child_scope: WorkspaceScope, child: Session, emit: Sink) -> AgentRunner:
        hooks = [*create_coding_hooks(services, child_scope, child, owner=session), DiagnosticHooks(child_scope, emit)]
        hooks.insert(0, ChangeReportHooks(child_scope, session))
        child_options = AgentOptions(emit=emit, hooks=hooks, is_nested=True, owner=session)
        return create_agent(services, child_scope, child, child_options)

    def create_merge_executor() -> ToolExecutor:
        hooks = create_coding_hooks(services, scope, session)
        return create_executor(services, scope, session, AgentOptions(emit=options.emit, hooks=hooks))

    launcher = SubagentLauncher(session, scope, options.emit, create_subagent, create_merge_executor)
    return ToolContext(
        workspace=options.working_directory or scope.workspace,
        project=scope.workspace if options.working_directory else None,
        settings=options.settings or scope.settings,
        processes=options.processes or scope.processes,
        index=scope.index,
        is_read_denied=scope.gate.is_path_hidden,
        seen_digests=session.seen_digests,
        output_limit=MAX_OUTPUT_CHARS,
        get_changed_files=lambda: scope.undo.list_changed_files(options.owner or session),
        get_language_servers=None if options.working_directory else scope.language_servers.get_pool,
        is_nested=options.is_nested,
        run_subagent=None if options.is_nested else launcher.run_subagent,
    )


def create_coding_hooks(
    services: Services, scope: WorkspaceScope, session: Session, owner: Session | None = None
) -> Sequence[AgentHooks]:
    """Return the hooks of an agent that edits the checkout. Undo attributes its changes to `owner`."""
    mcp_hooks = [McpHooks(services.mcp, session)] if services.mcp else []
    return [
        UndoHooks(scope, session, owner or session),
        IndexHooks(scope.index, session),
        *mcp_hooks,
        ContextHooks(services, scope, session),
        *scope.hooks,
    ]


def create_verification_hooks(
    services: Services,
    scope: WorkspaceScope,
    session: Session,
    emit: Sink,
    required_command: str | None,
    repair: Callable[[], Awaitable[str | None]],
) -> Sequence[AgentHooks]:
    def create_verifier() -> "Verifier":
        from orchestrator.verification.verifier import Verifier

        options = AgentOptions(emit=emit, hooks=create_coding_hooks(services, scope, session))
        executor = create_executor(services, scope, session, options)
        return Verifier(
            executor.context,
            scope.gate,
            executor.hooks,
            lambda: scope.undo.list_changed_files(session, session.timeline.latest_number),
            emit,
            required_command,
        )

    if not required_command and not services.settings.verify:
        return []
    return [
        VerificationHooks(
            create_verifier,
            emit,
            is_required=bool(required_command),
            repair=repair,
            escalate=services.roles.switch_to_fallback,
        )
    ]
