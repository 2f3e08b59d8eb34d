"""The asynchronous interface to the search engine, which is loaded on first use."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.config.settings import Settings
from orchestrator.protocol.effects import Effect
from orchestrator.protocol.errors import OrchestratorError
from orchestrator.protocol.messages import UserMessage
from orchestrator.protocol.text import replace_surrogates
from orchestrator.retrieval import get_index_directory
from orchestrator.retrieval.names import extract_paths, is_generic_request
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.sensitive import is_restricted
from orchestrator.workspace.threads import run_in_thread

if TYPE_CHECKING:
    from orchestrator.retrieval.engine import SearchEngine
    from orchestrator.retrieval.snippets import SearchHit

MAX_HINT_COUNT, MIN_HINT_SCORE, MIN_HINT_QUERY_WORDS = 4, 0.45, 3
MAX_HINT_REFRESH_FILES = 40


class RetrievalService:
    def __init__(self, workspace: Workspace, settings: Settings, is_hidden: Callable[[Path], bool]) -> None:
        self.directory = get_index_directory(workspace)
        self.is_watched = False
        """Whether every change is reported to `mark_changed`. If not, each search first checks every file's stamp."""
        self._workspace, self._settings, self._is_hidden = workspace, settings, is_hidden
        self._dirty: set[str] | None = None

    @cached_property
    def engine(self) -> "SearchEngine":
        from orchestrator.retrieval.engine import SearchEngine

        return SearchEngine(self._workspace, self._settings.embedding_model)

    def mark_changed(self, path: str | None) -> None:
        """Mark `path` for reindexing. None, a directory or an ignore file forces a full rescan."""
        if path is None or path.endswith(("/", ".gitignore")):
            self._dirty = None
        elif self._dirty is not None:
            self._dirty.add(path)

    @asynccontextmanager
    async def track_effects(self, effects: Sequence[Effect]) -> AsyncIterator[None]:
        """Mark the paths in `effects` as changed, because the agent may search before the watcher's event arrives."""
        try:
            yield
        finally:
            if self._dirty is not None:
                paths = self._workspace.get_changed_paths(effects)
                for path in [None] if paths is None else paths:
                    self.mark_changed(self._workspace.format_path(path) if path and path.is_file() else None)

    async def search_code(
        self,
        query: str,
        limit: int,
        *,
        accept: Callable[[str], bool] = bool,
        visited: Collection[str] = (),
        use_vectors: bool = True,
    ) -> list["SearchHit"]:
        """Refresh the index and search it. `visited` contains absolute paths."""
        await self.refresh_index()
        return await self._query_engine(query, limit, accept, visited, use_vectors=use_vectors)

    async def build_hints(self, message: UserMessage, visited: Collection[str]) -> UserMessage | None:
        """Return a note listing high-scoring locations for `message`, or None. Never builds a new index."""
        if (
            not self._settings.auto_context
            or len(message.text.split()) < MIN_HINT_QUERY_WORDS
            or is_generic_request(message.text)
            or not self.directory.exists()
        ):
            return None
        with suppress(OrchestratorError, OSError):
            is_current = await self.refresh_index(max_files=MAX_HINT_REFRESH_FILES)
            if is_current and (lines := await self._find_hint_locations(message.text, visited)):
                heading = "A search suggests these places for the next request. Ignore them if they do not fit:"
                return UserMessage(replace_surrogates("\n".join([heading, *lines])), note=True)
        return None

    async def _find_hint_locations(self, request: str, visited: Collection[str]) -> list[str]:
        """Return locations in the source files that `request` names or, without any, those with a high score."""
        from orchestrator.workspace.grammars import has_grammar

        suffixes = tuple(f"/{path.removeprefix('./')}" for path in extract_paths(request) if has_grammar(path))
        root, hits = self._workspace.root, []
        if suffixes:
            hits = await self._query_engine(
                request, MAX_HINT_COUNT, lambda path: f"/{path}".endswith(suffixes), visited, use_vectors=False
            )
        if not hits:
            hits = await self._query_engine(request, MAX_HINT_COUNT, bool, visited, use_vectors=False)
            hits = [hit for hit in hits if hit.score >= max(MIN_HINT_SCORE, hits[0].score / 2)]
        return [hit.location for hit in hits if str(root / hit.path) not in visited]

    async def refresh_index(self, max_files: int = -1) -> bool:
        dirty, self._dirty, done = self._dirty if self.is_watched else None, set(), False
        try:
            done = dirty == set() or await run_in_thread(lambda: self.engine.refresh_index(dirty, max_files=max_files))
            return done
        finally:
            if not done:
                self._dirty = None

    async def _query_engine(
        self, query: str, limit: int, accept: Callable[[str], bool], visited: Collection[str], *, use_vectors: bool
    ) -> list["SearchHit"]:
        root = self._workspace.root
        visited_paths = {self._workspace.format_path(Path(path)) for path in visited}

        def is_allowed(path: str) -> bool:
            # An index that an earlier release built may contain files that are secret now.
            return accept(path) and not is_restricted(root / path, self._is_hidden)

        return await run_in_thread(
            lambda: self.engine.search_code(
                query, limit, accept=is_allowed, visited=visited_paths, use_vectors=use_vectors
            )
        )
