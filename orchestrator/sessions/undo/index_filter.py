"""Skip the files that git's index shows to be unchanged. Git checks their metadata on other cores."""

import os
import stat
from collections.abc import Mapping, Set
from pathlib import Path

from orchestrator.sessions.undo.scanner import Metadata
from orchestrator.sessions.undo.snapshot import Snapshot


def select_possibly_changed(
    root: Path, snapshot: Snapshot, touched_names: Set[str], directories: Mapping[str, Metadata | None]
) -> dict[str, Metadata]:
    """Return the part of `snapshot.metadata` that may be out of date.

    `touched_names` are the files whose metadata differs from the index, which must be unchanged since before the
    snapshot. Any other tracked file still has the ctime that it had then, to the second.
    `directories` has the current metadata of `snapshot.directories`.
    """
    names = touched_names | snapshot.saved.keys()  # Git does not check untracked or assume-unchanged files.
    if any(os.path.lexists(root / name) for name in names if name not in snapshot.metadata):
        return snapshot.metadata  # Git may spell a name in another case or Unicode form than the file system does.
    # A directory that was moved back holds files that match the index, but not the snapshot. The root is included.
    changed_directories = {name for name, each in directories.items() if each != snapshot.metadata.get(name)}
    second_start_ns = snapshot.time_ns - snapshot.time_ns % 10**9
    return {
        name: each
        for name, each in snapshot.metadata.items()
        if name in names
        or each.ctime_ns >= second_start_ns
        or not stat.S_ISREG(each.mode)
        or name.rpartition("/")[0] in changed_directories
    }
