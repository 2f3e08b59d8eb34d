"""SQLite storage for each indexed file's stamp (size and timestamps), role, imports, symbols and vectors."""

import json
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import msgspec

from orchestrator.retrieval.structure import ProjectStructure, analyze_structure, is_module
from orchestrator.retrieval.symbols import Symbol

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, role TEXT, symbol_count INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS symbols (path BLOB PRIMARY KEY, symbols BLOB);
CREATE TABLE IF NOT EXISTS modules (path BLOB PRIMARY KEY, role TEXT, imports BLOB);
CREATE TABLE IF NOT EXISTS structure (id INTEGER PRIMARY KEY, structure TEXT);
CREATE TABLE IF NOT EXISTS vectors (path BLOB PRIMARY KEY, model TEXT, vectors BLOB);
"""
_SYMBOL_DECODER = msgspec.msgpack.Decoder(list[Symbol])
EMBEDDED_ROLES = ("source", "config", "document", "example", "test")
"""The roles that are embedded, in priority order."""


class CatalogRow(msgspec.Struct, frozen=True):
    path: str
    stamp: str
    role: str
    imports: list[str]
    symbols: list[Symbol] | None
    """None until the file has been parsed."""


class Catalog:
    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file, timeout=30, check_same_thread=False)
        self._db.executescript(_SCHEMA)
        self._structure, self._structure_version = ProjectStructure(), (-1, -1)

    @property
    def version(self) -> tuple[int, int]:
        """A value that changes on every write, by this process or another."""
        return self._db.execute("PRAGMA data_version").fetchone()[0], self._db.total_changes

    def get_stamps(self) -> dict[str, str]:
        return {os.fsdecode(path): stamp for path, stamp in self._db.execute("SELECT path, stamp FROM files")}

    def update_files(self, rows: list[CatalogRow], obsolete_paths: Iterable[str]) -> None:
        """Delete `obsolete_paths`, which must include each path that is replaced, and insert `rows`."""
        keys = [(os.fsencode(path),) for path in obsolete_paths]
        files = [(os.fsencode(r.path), r.stamp, r.role, None if r.symbols is None else len(r.symbols)) for r in rows]
        symbols = [(os.fsencode(row.path), msgspec.msgpack.encode(row.symbols)) for row in rows if row.symbols]
        with self._db:
            for table in ("files", "symbols", "vectors"):
                self._db.executemany(f"DELETE FROM {table} WHERE path = ?", keys)
            self._db.executemany("INSERT INTO files VALUES (?, ?, ?, ?)", files)
            self._db.executemany("INSERT INTO symbols VALUES (?, ?)", symbols)
            self._update_structure(rows, keys)

    def _update_structure(self, rows: list[CatalogRow], keys: list[tuple[bytes]]) -> None:
        """Analyze the project again if a module, its role or its imports changed. Most edits change none of them."""
        query = "SELECT * FROM modules WHERE path = ?"
        previous = {module for key in keys for module in self._db.execute(query, key)}
        current = {
            (os.fsencode(row.path), row.role, os.fsencode("\n".join(row.imports)))
            for row in rows
            if is_module(row.path, row.role)
        }
        if previous == current:
            return
        self._db.executemany("DELETE FROM modules WHERE path = ?", keys)
        self._db.executemany("INSERT INTO modules VALUES (?, ?, ?)", current)
        modules = [(os.fsdecode(path), *rest) for path, *rest in self._db.execute("SELECT * FROM modules")]
        structure = analyze_structure(
            {path: role for path, role, _ in modules},
            {path: os.fsdecode(imports).splitlines() for path, _, imports in modules},
        )
        # Unlike msgspec, json accepts the surrogates in a file name that is not UTF-8.
        self._db.execute("REPLACE INTO structure VALUES (0, ?)", [json.dumps(msgspec.structs.asdict(structure))])

    def get_structure(self) -> ProjectStructure:
        if self._structure_version != (version := self.version):
            row = self._db.execute("SELECT structure FROM structure").fetchone()
            self._structure, self._structure_version = ProjectStructure(**json.loads(row[0] if row else "{}")), version
        return self._structure

    def get_symbols(self, path: str) -> list[Symbol] | None:
        row = self._db.execute("SELECT symbols FROM symbols WHERE path = ?", [os.fsencode(path)]).fetchone()
        return _SYMBOL_DECODER.decode(row[0]) if row else None

    def list_unparsed_paths(self) -> list[str]:
        return [os.fsdecode(path) for (path,) in self._db.execute("SELECT path FROM files WHERE symbol_count IS NULL")]

    def list_unembedded_files(self, model: str) -> list[tuple[str, str, str]]:
        """Return the path, stamp and role of each file without vectors for `model`, in `EMBEDDED_ROLES` order."""
        query = """SELECT path, stamp, role FROM files LEFT JOIN vectors USING (path)
                   WHERE model IS NOT ? AND symbol_count IS NOT NULL"""
        roles = self.get_structure().roles
        files = [(os.fsdecode(path), stamp, role) for path, stamp, role in self._db.execute(query, [model])]
        rows = [
            row for path, stamp, role in files if (row := (path, stamp, roles.get(path, role)))[2] in EMBEDDED_ROLES
        ]
        return sorted(rows, key=lambda row: EMBEDDED_ROLES.index(row[2]))

    def store_vectors(self, path: str, stamp: str, model: str, vectors: bytes) -> None:
        """Store `vectors`, unless the file has been reindexed since `stamp`."""
        query = "INSERT OR REPLACE INTO vectors SELECT path, ?, ? FROM files WHERE path = ? AND stamp = ?"
        with self._db:
            self._db.execute(query, [model, vectors, os.fsencode(path), stamp])

    def get_vectors(self, model: str) -> list[tuple[str, str, bytes]]:
        query = "SELECT path, role, vectors FROM vectors JOIN files USING (path) WHERE model = ?"
        return [(os.fsdecode(path), role, vectors) for path, role, vectors in self._db.execute(query, [model])]

    def has_vectors(self, model: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM vectors WHERE model = ? LIMIT 1", [model]).fetchone())

    def get_counts(self, model: str) -> tuple[int, int, int]:
        """Return the counts of files, symbols and files with vectors."""
        files, symbols = self._db.execute("SELECT count(*), total(symbol_count) FROM files").fetchone()
        (embedded,) = self._db.execute("SELECT count(*) FROM vectors WHERE model = ?", [model]).fetchone()
        return files, int(symbols), embedded

    def close(self) -> None:
        self._db.close()
