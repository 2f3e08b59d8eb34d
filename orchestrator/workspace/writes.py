"""Atomic file writes: a failure leaves the old content intact."""

import errno
import os
import shutil
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace or create `path`, creating its parent directories. If `private`, the mode is 0o600.

    Otherwise the mode is preserved. The owner and links always are. An OSError names `path`.
    """
    target = Path(os.path.realpath(path))
    temp_path = target.parent / f"{_get_temp_prefix(target)}{os.urandom(4).hex()}.tmp"
    try:
        if old := check_writable(target):
            _replace_file(target, old, temp_path, data, private)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            _write_new_file(temp_path, data, 0o600 if private else 0o666)
            os.replace(temp_path, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if os.path.lexists(temp_path):
            temp_path.unlink()


def remove_temp_files(paths: Iterable[Path]) -> None:
    """Delete the temporary files that a process killed while writing these paths left beside them."""
    prefixes_by_directory: dict[Path, set[str]] = {}
    for path in paths:
        prefixes_by_directory.setdefault(path.parent, set()).add(_get_temp_prefix(path))
    for directory, prefixes in prefixes_by_directory.items():
        with suppress(OSError):
            for temp_path in directory.glob(".*-*.tmp"):
                if temp_path.name.partition("-")[0] + "-" in prefixes:
                    temp_path.unlink()


def _get_temp_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


def check_writable(path: Path) -> os.stat_result | None:
    """Return the status of `path`, or None if it does not exist. Raise OSError unless it is a writable file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    # A rename, or the root user, would bypass a read-only mode, so check it explicitly.
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "The file is read-only", str(path))
    return status


def _replace_file(path: Path, old: os.stat_result, temp_path: Path, data: bytes, private: bool) -> None:
    try:
        new = _write_new_file(temp_path, data, 0o600)
        if old.st_nlink == 1:
            if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                shutil.chown(temp_path, old.st_uid, old.st_gid)
            if not private:
                shutil.copystat(path, temp_path)
                os.utime(temp_path)
            os.replace(temp_path, path)
            return
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY):
            raise
    # Keep the inode: the file has hard links, another owner or a read-only directory, or is a mount point.
    # If the system crashes during the write, the temporary file remains beside it.
    if private:
        path.chmod(0o600)
    _overwrite_file(path, data)


def _write_new_file(path: Path, data: bytes, mode: int) -> os.stat_result:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        return os.fstat(file.fileno())


def _overwrite_file(path: Path, data: bytes) -> None:
    def write_content(content: bytes) -> None:
        with path.open("r+b") as file:  # Truncate last, so that the old content's disk blocks stay allocated.
            file.write(content)
            file.truncate()
            os.fsync(file.fileno())

    before = path.read_bytes()
    try:
        write_content(data)
    except BaseException:
        write_content(before)
        raise
