"""Code search that fuses BM25, symbol and embedding matches into one ranking."""

from pathlib import Path

from orchestrator.workspace.paths import Workspace

INDEX_FORMAT_VERSION = 5
"""Increment when the storage format changes. The index is a cache, so it is rebuilt instead of migrated."""


def get_index_directory(workspace: Workspace) -> Path:
    return workspace.state_directory / f"index-{INDEX_FORMAT_VERSION}"
