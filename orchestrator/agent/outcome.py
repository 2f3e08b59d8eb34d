"""Detect an incomplete turn: verification failed, or a change was refused and no change succeeded."""

from collections.abc import Sequence

from orchestrator.permissions.paths import PathClassifier
from orchestrator.protocol.effects import READ_ONLY, Effect, Run
from orchestrator.protocol.events import Event, ToolFinished, VerificationFinished
from orchestrator.workspace.paths import Workspace


class ChangeTracker:
    """Collects the effects of one turn's calls from its events, including those of sub-agents."""

    def __init__(self) -> None:
        self.verification: VerificationFinished | None = None
        self._refused: list[Effect] = []
        self._succeeded: list[Effect] = []

    def record_event(self, event: Event) -> None:
        if isinstance(event, VerificationFinished):
            self.verification = event
        if not isinstance(event, ToolFinished):
            return
        if event.result.status == "refused":
            self._refused += event.effects
        elif not event.result.is_error:
            self._succeeded += event.effects

    @property
    def has_failed_verification(self) -> bool:
        return self.verification is not None and self.verification.status == "failed"

    def is_incomplete(self, workspace: Workspace) -> bool:
        """Return whether a change was refused and no change succeeded."""
        return _has_change(self._refused, workspace) and not _has_change(self._succeeded, workspace)


def _has_change(effects: Sequence[Effect], workspace: Workspace) -> bool:
    return any(_is_change(effect, workspace) for effect in effects)


def _is_change(effect: Effect, workspace: Workspace) -> bool:
    if not isinstance(effect, Run):
        return not isinstance(effect, READ_ONLY)
    from orchestrator.permissions.shell.analyzer import get_command_requirements  # It loads the bash grammar.

    try:
        requirements = get_command_requirements(effect, PathClassifier(workspace, lambda _: False), deep_scan=False)
    except ValueError:  # A path in the command has a null byte.
        return True
    return any(requirement.is_change for requirement in requirements)
