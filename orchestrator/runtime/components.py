"""Create the services, the workspace scope and the session that a launch specifies."""

import re

from orchestrator.permissions.rules import is_action_name
from orchestrator.protocol.approval import Approver
from orchestrator.protocol.errors import UsageError, format_suggestion
from orchestrator.protocol.events import Notice, Sink
from orchestrator.runtime.options import LaunchOptions
from orchestrator.runtime.scope import WorkspaceScope
from orchestrator.runtime.services import Services
from orchestrator.sessions.entries import Changed, Checkpoint, Header, SessionNamed
from orchestrator.sessions.session import Session
from orchestrator.sessions.store import SessionStore
from orchestrator.tools.definition import Tool


def create_components(
    launch: LaunchOptions, emit: Sink, approver: Approver | None, tools: list[Tool]
) -> tuple[Services, WorkspaceScope, Session]:
    def emit_warning(text: str) -> None:
        emit(Notice(text))

    settings, plugin_files = launch.load_configuration(emit_warning)
    scope = WorkspaceScope(
        launch.workspace, settings, emit_warning, approver, yolo=launch.yolo, is_trusted=launch.is_workspace_trusted
    )
    services = Services(
        settings,
        emit,
        scope.processes.environment,
        plugin_files=plugin_files,
        tools=tools,
        picks_first_model=launch.skip_model_prompt,
    )
    _warn_about_unknown_rules(services, scope)
    return services, scope, _open_session(scope.store, launch)


def create_fork(store: SessionStore, session: Session) -> Session:
    """Return a copy of `session`, without its name and its file changes."""
    if not (journal := session.journal) or not journal.is_saved:
        raise UsageError("The session cannot be forked, since its log is not saved.")
    fork = store.create_session()
    for entry in store.load_entries(journal.path):
        if not isinstance(entry, Header | SessionNamed | Checkpoint | Changed):
            fork.add_entry(entry)
    fork.close_pending_calls()
    return fork


def _open_session(store: SessionStore, launch: LaunchOptions) -> Session:
    if launch.resume:
        return store.resume_session(store.find_session(launch.resume))
    latest_path = store.get_latest_log() if launch.continue_latest else None
    return store.resume_session(latest_path) if latest_path else store.create_session()


def _warn_about_unknown_rules(services: Services, scope: WorkspaceScope) -> None:
    """Warn about rules that name no tool, since a misspelt deny rule has no effect."""
    for rule in scope.gate.rules:
        is_known = rule.tool in services.registry or is_action_name(rule.tool) or rule.tool == "run_workflow"
        if not is_known and not re.search(r"\*|__", rule.tool):
            suggestion = format_suggestion(rule.tool, services.registry.names)
            if suggestion or not services.settings.mcp_servers:
                scope.warn(f"The rule {rule} names no tool.{suggestion}")
