"""List and save the paths that a write to, or a removal of, a named path can affect."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from orchestrator.sessions.file_state import FileState
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.scanner import read_metadata
from orchestrator.sessions.undo.snapshot_taker import LIMIT_MESSAGE, exceeds_limits
from orchestrator.workspace.limits import MAX_UNDO_FILE_COUNT


def list_affected_paths(roots: Iterable[Path]) -> Iterator[Path]:
    """Yield each root with its missing parents and all its descendants, outer paths first."""
    for root in roots:
        yield from reversed([parent for parent in root.parents if not parent.exists()])
        yield root
        if not root.is_symlink():
            for directory, subdirectories, files in os.walk(root):
                yield from (Path(directory, name) for name in subdirectories + files)


def save_affected_paths(roots: Iterable[Path], blobs: BlobStore) -> dict[Path, FileState | None]:
    """Return the saved states. Raises OSError if the paths are too many or too large to save."""
    paths = list(islice(list_affected_paths(roots), MAX_UNDO_FILE_COUNT + 1))
    if exceeds_limits(list(map(read_metadata, paths))):
        raise OSError(LIMIT_MESSAGE)
    return blobs.read_states(paths, save=True)
