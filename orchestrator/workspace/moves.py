"""Move files and directories so that a failure changes nothing."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def remove_new_parents_on_error(path: Path) -> Iterator[None]:
    """If the block raises, remove the empty parent directories of `path` that it created."""
    missing = list(takewhile(lambda parent: not os.path.lexists(parent), path.parents))
    try:
        yield
    except BaseException:
        for directory in missing:
            with suppress(OSError):
                directory.rmdir()
        raise


def move_path(source: Path, destination: Path) -> Path | None:
    """Move `source` to `destination`, which must not exist. Returns what remains of the source, if anything does."""
    with remove_new_parents_on_error(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        try:
            source.rename(destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            return _move_across_filesystems(source, destination)
    return None


def _move_across_filesystems(source: Path, destination: Path) -> Path | None:
    """Copy `source`, and delete it only after both it and the complete copy have been renamed."""
    is_directory = source.is_dir() and not source.is_symlink()
    for directory, _, _ in os.walk(source) if is_directory else ():
        if not os.access(directory, os.W_OK):
            raise OSError(errno.EACCES, "The directory is read-only", directory)
    renamed_source = source.with_name(f".{os.urandom(6).hex()}.moved")
    with TemporaryDirectory(prefix=".", suffix=".tmp", dir=destination.parent) as staging_directory:
        copy = Path(staging_directory, "copy")
        if is_directory:
            shutil.copytree(source, copy, symlinks=True)
        else:
            shutil.copy2(source, copy, follow_symlinks=False)
        source.rename(renamed_source)
        try:
            copy.rename(destination)
        except OSError:
            renamed_source.rename(source)
            raise
    try:
        shutil.rmtree(renamed_source) if is_directory else renamed_source.unlink()
    except OSError:
        return renamed_source
    return None
