"""Cache teams, runs and transcripts until their files change, because the page renders many times a second."""

import json
import time
from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from orchestrator.canvas.files import resolve_viewable_file
from orchestrator.protocol.errors import OrchestratorError
from orchestrator.protocol.messages import Message
from orchestrator.runtime.controller import SessionController
from orchestrator.sessions.session import Session
from orchestrator.teams.graph import Team
from orchestrator.teams.identity import to_slug
from orchestrator.teams.run_log import Run, RunStatus
from orchestrator.teams.run_store import LOG_FILENAME, RunSummary

POLL_INTERVAL_SECONDS = 2
"""How often to check for changes by other processes, such as an editor or a run in a terminal."""


def _cache_by_version(read: Callable[..., Any], max_size: int) -> Callable[..., Any]:
    """Memoize `read`, adding a first argument `version` that invalidates the cached result when it changes."""
    return lru_cache(max_size)(lambda version, *arguments: read(*arguments))


def _get_file_version(path: Path) -> Hashable:
    return ((status := path.stat()).st_mtime_ns, status.st_size) if path.exists() else None


class FileCache:
    def __init__(self, controller: SessionController) -> None:
        self._controller = controller
        self._load_team = _cache_by_version(lambda name: controller.teams.teams.load_team(name), 2)
        self._load_run = _cache_by_version(lambda run: controller.teams.runs.load_run(run), 4)
        self._load_transcript = _cache_by_version(self._read_transcript, 4)
        self._find_team_name = _cache_by_version(lambda *key: controller.teams.teams.find_name(*key), 2)
        self._load_summary = _cache_by_version(lambda run: controller.teams.runs.read_summary(run), 256)
        self._load_history = _cache_by_version(
            lambda team_ids, count: list(islice(controller.teams.runs.iterate_summaries(team_ids), count)), 4
        )
        self._find_file_cached = _cache_by_version(self._find_file, 4096)
        self._previews: dict[int, tuple[Any, str]] = {}

    def find_team_name(self, team_id: str, last_name: str) -> str | None:
        teams = self._controller.teams.teams
        version = _get_file_version(teams.root), _get_file_version(teams.get_directory(last_name) / "team.json")
        name: str | None = self._find_team_name(version, team_id, last_name)
        return name

    def get_team(self, name: str) -> Team:
        directory = self._controller.teams.teams.get_directory(name)
        team: Team = self._load_team(tuple((each.name, _get_file_version(each)) for each in directory.iterdir()), name)
        return team

    def get_run(self, run_id: str) -> Run:
        service = self._controller.teams
        if run_id in service.active_runs:
            return service.active_runs[run_id][0]
        run: Run = self._load_run(_get_file_version(service.runs.root / to_slug(run_id) / LOG_FILENAME), run_id)
        return run

    def get_run_status(self, run_id: str) -> RunStatus | None:
        service = self._controller.teams
        if run_id in service.active_runs:
            return service.active_runs[run_id][0].status
        summary: RunSummary | None = self._load_summary(self._get_run_version(run_id), run_id)
        return summary.status if summary else None

    def _get_run_version(self, run_id: str) -> Hashable:
        directory = self._controller.teams.runs.root / run_id
        return _get_file_version(directory), _get_file_version(directory / LOG_FILENAME)

    def get_transcript(self, path: Path, *, is_live: bool = False) -> list[Message]:
        return list(self._load_transcript(_get_file_version(path), path, is_live)) if path.exists() else []

    def _read_transcript(self, path: Path, is_live: bool) -> list[Message]:
        """Read a session log. If `is_live`, its partial reply and pending calls are not treated as interrupted."""
        session = Session()
        for entry in self._controller.store.load_entries(path):
            session.apply_entry(entry)
        if not is_live:
            session.close_pending_calls()
        return session.messages

    def get_history(self, team: Team, count: int) -> list[RunSummary]:
        service = self._controller.teams
        log_versions = [
            self._get_run_version(each) for each in service.runs.list_ids()[:count] if each not in service.active_runs
        ]
        return list(
            self._load_history(
                (_get_file_version(service.runs.root), *service.active_runs, *log_versions), team.history_ids, count
            )
        )

    def find_file(self, name: str, run: str) -> Path | None:
        """Return the link target for `name`, or None. Access is checked again when the file is opened."""
        path: Path | None = self._find_file_cached(time.monotonic() // POLL_INTERVAL_SECONDS, name, run)
        return path

    def _find_file(self, name: str, run: str) -> Path | None:
        try:
            return resolve_viewable_file(self._controller, name, run)
        except OrchestratorError:
            return None

    def format_value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        if id(value) not in self._previews:
            if len(self._previews) > 200:
                self._previews.clear()
            self._previews[id(value)] = value, json.dumps(value, ensure_ascii=False, indent=2)
        return self._previews[id(value)][1]
