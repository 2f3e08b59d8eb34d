"""The on-disk index of one workspace, updated incrementally. Safe to share between processes."""

import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.retrieval import INDEX_FORMAT_VERSION
from orchestrator.retrieval.bm25 import Bm25Index, Bm25Writer
from orchestrator.retrieval.catalog import Catalog, CatalogRow
from orchestrator.retrieval.file_categories import classify_file
from orchestrator.retrieval.files import IndexableFiles
from orchestrator.retrieval.imports import extract_imports
from orchestrator.retrieval.symbols import extract_symbols
from orchestrator.workspace.grammars import has_grammar
from orchestrator.workspace.platform import lock_file
from orchestrator.workspace.sensitive import is_secret

MAX_EAGER_PARSE_FILES = 40
MAX_CHARS_BY_ROLE = {"data": 2000, "copy": 20_000}

# Parsing dominates indexing time in a large project, so this regex approximates definitions until it is done.
_DEFINITION_PATTERN = re.compile(
    r"\n([ \t]*+)(?:(?:export|default|declare|async|pub(?:\(\w++\))?|public|private|static|abstract|final) )*+"
    r"(?:(?:def|class|function\*?|func|fn|interface|type|struct|enum|trait|module|const) +(?:\([^()\n]*\) )?"
    r"|(?<=\n)(?=\w++(?::[^=\n]++| )= ))(\w++)(?! = require\()"
)

ProgressCallback = Callable[[int, int], None]


def ignore_progress(done: int, total: int) -> None:
    """Discard a progress update."""


class CorruptIndexError(Exception):
    """The catalog and the BM25 index are inconsistent."""


class SearchIndex:
    def __init__(self, root: Path, directory: Path) -> None:
        self.files, self.directory = IndexableFiles(root, directory / "listings.json"), directory
        self._lock_path = directory.with_suffix(".lock")
        self._opened: tuple[int, Catalog, Bm25Index] | None = None
        self._stamps: dict[str, str] = {}
        self._version = -1

    @property
    def catalog(self) -> Catalog:
        assert self._opened, "call refresh_files first"
        return self._opened[1]

    @property
    def bm25(self) -> Bm25Index:
        assert self._opened, "call refresh_files first"
        return self._opened[2]

    def is_current(self, path: str) -> bool:
        return self._stamps.get(path) == self.files.get_stamp(path)

    def refresh_files(
        self, paths: Collection[str] | None = None, *, progress: ProgressCallback = ignore_progress, max_files: int = -1
    ) -> bool:
        """Reindex the changed files among `paths`, or among all files if it is None.

        If `max_files` is not negative, return False without indexing when more files changed or the index is locked.
        """
        with self._lock_and_reload(wait=max_files < 0) as is_locked:
            if not is_locked:
                return False
            paths = paths if self._stamps else None
            on_disk = self.files.get_all_stamps() if paths is None else self.files.get_stamps(paths)
            removed = [path for path in (self._stamps if paths is None else paths) if path not in on_disk]
            changed = {path: stamp for path, stamp in on_disk.items() if self._stamps.get(path) != stamp}
            changed = {path: stamp for path, stamp in changed.items() if not is_secret(path)}
            if 0 <= max_files < len(changed):
                return False
            self._store_changes(
                changed,
                [path for path in removed if path in self._stamps],
                len(changed) <= MAX_EAGER_PARSE_FILES,
                progress,
            )
            if len(self.bm25) != len(self._stamps):
                raise CorruptIndexError
            return True

    def parse_files(self, paths: Collection[str]) -> None:
        """Replace the regex-derived definitions of `paths` with parsed symbols."""
        with self._lock_and_reload():
            self._store_changes(self.files.get_stamps(paths), [], True, ignore_progress)

    def delete_storage(self) -> None:
        self.close()
        with lock_file(self._lock_path):
            shutil.rmtree(self.directory, ignore_errors=True)

    def close(self) -> None:
        if self._opened:
            self.catalog.close()
        self._opened, self._stamps, self._version = None, {}, -1

    @contextmanager
    def _lock_and_reload(self, *, wait: bool = True) -> Iterator[bool]:
        """Lock the index, and reload it if another process has modified or rebuilt it."""
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        with lock_file(self._lock_path, wait=wait) as is_locked:
            if is_locked:
                self.directory.mkdir(mode=0o700, exist_ok=True)
                if not (file := self.directory / "catalog.sqlite").exists():
                    file.touch()
                    self._delete_older_formats()
                if not self._opened or self._opened[0] != file.stat().st_ino:
                    self.close()
                    self._opened = file.stat().st_ino, Catalog(file), Bm25Index(self.directory / "words")
                if (version := self.catalog.version[0]) != self._version:
                    self._stamps, self._version = self.catalog.get_stamps(), version
                    self.bm25.reload_reader()
            yield is_locked

    def _delete_older_formats(self) -> None:
        for version in range(1, INDEX_FORMAT_VERSION):
            shutil.rmtree(self.directory.with_name(f"index-{version}"), ignore_errors=True)

    def _store_changes(
        self, changed: dict[str, str], removed: list[str], parse: bool, progress: ProgressCallback
    ) -> None:
        """Write the BM25 index before the catalog, so that the same files are reindexed after a crash."""
        if not changed and not removed:
            return
        rows, is_new = [], not len(self.bm25)
        with self.bm25.open_writer(bulk=len(changed) > MAX_EAGER_PARSE_FILES) as writer:
            for path in () if is_new else (*removed, *changed):
                writer.remove_document(path)
            for path, stamp in changed.items():
                rows.append(self._index_file(writer, path, stamp, parse))
                progress(len(rows), len(changed))
        self.catalog.update_files(rows, [*removed, *(path for path in changed if path in self._stamps)])
        self._stamps |= changed
        for path in removed:
            del self._stamps[path]

    def _index_file(self, writer: Bm25Writer, path: str, stamp: str, parse: bool) -> CatalogRow:
        text = self.files.read(path)
        role = classify_file(path, text)
        text = text[: MAX_CHARS_BY_ROLE.get(role)]
        parsable = has_grammar(path) and role not in MAX_CHARS_BY_ROLE
        symbols = [] if not parsable else extract_symbols(path, text) if parse else None
        if symbols:
            names = [(symbol.depth, symbol.name) for symbol in symbols]
        else:
            names = _DEFINITION_PATTERN.findall(f"\n{text}") if role not in ("document", "data") else []
        top_level_names = [name for nesting, name in names if not nesting]
        writer.add_document(path, role, text, [name for _, name in names], top_level_names)
        return CatalogRow(path, stamp, role, extract_imports(path, text) if role == "source" else [], symbols)
