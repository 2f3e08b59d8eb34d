"""The search engine for one workspace. All calls are blocking and serialized by a lock."""

import sqlite3
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TypeVar

from orchestrator.protocol.errors import OrchestratorError
from orchestrator.retrieval import get_index_directory
from orchestrator.retrieval.bm25 import Match
from orchestrator.retrieval.index import CorruptIndexError, ProgressCallback, SearchIndex, ignore_progress
from orchestrator.retrieval.ranking import (
    Query,
    compute_keyword_weights,
    fuse_matches,
    rank_files,
)
from orchestrator.retrieval.snippets import SearchHit, build_hit, find_passage
from orchestrator.retrieval.symbols import extract_symbols
from orchestrator.retrieval.vectors import VectorIndex, select_embedded_symbols
from orchestrator.workspace.paths import Workspace

T = TypeVar("T")
PathFilter = Callable[[str], bool]

VISITED_BOOST = 1.15
PARSE_BATCH_SIZE = 300
_TRANSIENT_SQLITE_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL)
"""These do not mean corruption, so the index and its vectors are kept."""


class SearchEngine:
    def __init__(self, workspace: Workspace, model: str | None) -> None:
        self.index = SearchIndex(workspace.root, get_index_directory(workspace))
        self.vectors = VectorIndex(self.index, model) if model else None
        self._lock = threading.RLock()

    def refresh_index(
        self, paths: Collection[str] | None = None, *, progress: ProgressCallback = ignore_progress, max_files: int = -1
    ) -> bool:
        return self._run_with_recovery(lambda: self.index.refresh_files(paths, progress=progress, max_files=max_files))

    def parse_pending_files(self, progress: ProgressCallback = ignore_progress) -> None:
        """Parse in batches, so that a search never waits long for the lock."""
        pending = self._run_with_recovery(lambda: self.index.catalog.list_unparsed_paths())
        for start in range(0, len(pending), PARSE_BATCH_SIZE):
            self._run_with_recovery(partial(self.index.parse_files, pending[start : start + PARSE_BATCH_SIZE]))
            progress(min(start + PARSE_BATCH_SIZE, len(pending)), len(pending))

    def embed_pending_files(self, progress: ProgressCallback = ignore_progress) -> None:
        if vectors := self.vectors:
            self._run_with_recovery(lambda: vectors.embed_pending_files(progress))

    def get_counts(self) -> tuple[int, int, int]:
        return self._run_with_recovery(
            lambda: self.index.catalog.get_counts(self.vectors.model if self.vectors else "")
        )

    def search_code(
        self,
        text: str,
        limit: int,
        *,
        accept: PathFilter = bool,
        visited: Collection[str] = (),
        use_vectors: bool = True,
    ) -> list[SearchHit]:
        """Return the top `limit` files as of the last refresh, each with its most relevant snippet."""

        def run_search() -> list[SearchHit]:
            query = Query(text, self.index.bm25.word_analyzer.analyze)
            best = self._rank_matches(query, limit, accept, visited, use_vectors)
            if stale := [match.path for match in best if not self.index.is_current(match.path)]:
                self.index.refresh_files(stale)
                best = self._rank_matches(query, limit, accept, visited, use_vectors)
            word_weights = compute_keyword_weights(self.index.bm25, query)
            hits: list[SearchHit] = []
            for match in best:
                hits.append(self._build_hit(match, query, word_weights, hits[0] if hits else None))
            return hits

        return self._run_with_recovery(run_search)

    def _rank_matches(
        self, query: Query, limit: int, accept: PathFilter, visited: Collection[str], use_vectors: bool
    ) -> list[Match]:
        structure = self.index.catalog.get_structure()
        matches = rank_files(self.index.bm25, structure, query, limit, accept)
        vectors = self.vectors if use_vectors and query.needs_vectors(matches) else None
        if vectors and self.index.catalog.has_vectors(vectors.model):
            with suppress(OrchestratorError):
                nearest = vectors.find_nearest_files(query.text, [match.path for match in matches])
                matches = fuse_matches(query, structure, matches, [each for each in nearest if accept(each.path)])
        for match in matches:
            match.score *= VISITED_BOOST if match.path in visited else 1
        return sorted(matches, key=lambda match: -match.score)[:limit]

    def _build_hit(
        self, match: Match, query: Query, word_weights: dict[str, float], top_hit: SearchHit | None
    ) -> SearchHit:
        text = self.index.files.read(match.path)
        symbols = self.index.catalog.get_symbols(match.path)
        if symbols is None:
            symbols = extract_symbols(match.path, text) if match.role not in ("copy", "data") else []
        nearest = None
        if match.definition_index is not None:
            nearest = next(islice(select_embedded_symbols(match.role, symbols), match.definition_index, None), None)
        passage = find_passage(text, symbols, word_weights, query.names, nearest)
        return build_hit(match.path, match.score, text, passage, top_hit)

    def _run_with_recovery(self, action: Callable[[], T]) -> T:
        """Run `action` under the lock. If the index is corrupt, rebuild it and retry once."""
        with self._lock:
            try:
                return action()
            except BaseException as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _TRANSIENT_SQLITE_CODES:
                    raise OrchestratorError(f"Cannot use the index in {self.index.directory}: {error}") from None
                panicked = type(error).__name__ == "PanicException"  # From tantivy, and not importable.
                if not (panicked or isinstance(error, CorruptIndexError | ValueError | sqlite3.DatabaseError)):
                    raise
            self.index.delete_storage()
            try:
                self.index.refresh_files()
                return action()
            except (CorruptIndexError, ValueError, sqlite3.DatabaseError) as error:
                raise OrchestratorError(f"Cannot build the index in {self.index.directory}: {error}") from None
