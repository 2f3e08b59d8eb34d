"""The open team, which is followed by its id through renames."""

from contextlib import suppress

from orchestrator.canvas.cache import FileCache
from orchestrator.canvas.state_files import Selection
from orchestrator.protocol.errors import OrchestratorError, UsageError
from orchestrator.teams.graph import Team, generate_id
from orchestrator.teams.service import TeamService


class TeamSelector:
    def __init__(self, selection: Selection, service: TeamService, cache: FileCache) -> None:
        self._selection, self._teams, self._runs, self._cache = selection, service.teams, service.runs, cache

    def get_name(self) -> str | None:
        """Return the open team's current name, or None until it is stored."""
        selection = self._selection
        if name := selection.team_name:
            # The id is empty while `team.json` is invalid.
            selection.team_id = selection.team_id or self._teams.read_id(name) or ""
            selection.team_name = self._cache.find_team_name(selection.team_id, name) or name
        return selection.team_name

    def get_team(self) -> Team | None:
        if not (name := self.get_name()):
            return None
        team = self._cache.get_team(name) if self._teams.get_directory(name).exists() else None
        if not team or team.id != self._selection.team_id:
            raise UsageError(f"The team {name} is no longer in this workspace.")
        return team

    def get_history_ids(self) -> frozenset[str]:
        with suppress(OrchestratorError, OSError):
            return team.history_ids if (team := self.get_team()) else frozenset()
        return frozenset()

    def select_team(self, name: str | None) -> None:
        """Select the team `name`, or if it is None a new team that is not stored yet."""
        self._selection.team_id = (self._teams.read_id(name) or "") if name else generate_id()
        self._selection.team_name, self._selection.latest_run_id = name, ""

    def store_new_team(self) -> None:
        if not self._selection.team_name:
            self._selection.team_name = self._teams.create_empty_team(self._selection.team_id)

    def restore_selection(self, *, has_pending_input: bool) -> None:
        """Select the team that was changed last, if the selected one is gone, or is new and has no pending input."""
        selection, name = self._selection, self.get_name()
        is_gone = not selection.team_id or (name and self._teams.read_id(name) != selection.team_id)
        if is_gone or not (name or has_pending_input):
            latest_name = self._teams.find_latest_name()
            if is_gone or latest_name:
                self.select_team(latest_name)
        if selection.latest_run_id and not self._runs.read_summary(selection.latest_run_id):
            selection.latest_run_id = ""
