"""Platform-specific process, locking and terminal operations."""

import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TextIO

HAS_PROCESS_GROUPS = sys.platform != "win32"
PROGRAM_TIMEOUT_SECONDS = 5
_M_ARENA_MAX = -8

CLOCK_TICK_SECONDS = 0.02
"""The maximum lag of a file's timestamp behind the system clock."""
TIMESTAMP_RESOLUTION_SECONDS = 2
"""The coarsest resolution of any file system. A file modified more recently may change and keep its timestamp."""

CLIPBOARD_COMMANDS = (
    ("pbcopy",),
    ("wl-copy",),
    ("xclip", "-selection", "clipboard"),
    ("xsel", "--clipboard", "--input"),
)
"""Commands that copy stdin to the clipboard, in order of preference."""

if sys.platform == "win32":
    import msvcrt

    from orchestrator.workspace.environment import build_helper_environment

    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

    @cache
    def get_shell_command() -> tuple[str, ...]:
        bash = find_windows_bash(os.get_exec_path())
        return (str(bash), "-c") if bash else ("powershell", "-NoProfile", "-Command")

    def signal_group(group_id: int, *, force: bool) -> bool:
        return run_system_program(
            ["taskkill", "/T", "/F", "/PID", str(group_id)], environment=build_helper_environment()
        )

    def get_group_id(pid: int) -> int:
        return pid  # `signal_group` takes the root of a process tree.

    get_session_id = get_group_id

    def is_group_alive(group_id: int) -> bool:
        return False  # Windows cannot find a process's children after it exits.

    def try_lock(descriptor: int) -> bool:
        # Windows locks are mandatory, so lock a byte far beyond any data that is read.
        os.lseek(descriptor, 2**31 - 2, os.SEEK_SET)
        with suppress(PermissionError):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return True
        return False

else:
    import fcntl

    DETACHED: dict[str, Any] = {"start_new_session": True}
    """Popen options for a child with its own process group and no terminal to prompt on."""
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    get_group_id, get_session_id = os.getpgid, os.getsid

    @cache
    def get_shell_command() -> tuple[str, ...]:
        return (shutil.which("bash") or "/bin/sh", "-c")

    def _send_signal(group_id: int, signal_number: int) -> bool:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group_id, signal_number)
            return True
        return False

    def signal_group(group_id: int, *, force: bool) -> bool:
        """Send SIGTERM, or SIGKILL if `force`, to a process group. Return False if it does not exist."""
        return _send_signal(group_id, signal.SIGKILL if force else signal.SIGTERM)

    def is_group_alive(group_id: int) -> bool:
        return _send_signal(group_id, 0)

    def try_lock(descriptor: int) -> bool:
        """Lock an open file until it is closed. Return False if it is already locked."""
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False


def find_windows_bash(search_path: Iterable[str]) -> Path | None:
    """Return the bash.exe of Git for Windows, or else another one on `search_path` that is not the WSL launcher."""
    directories = [Path(each) for each in search_path if os.path.isabs(each)]
    # Git's installer adds only cmd/ to PATH. git.exe is also in mingw64/bin/, and bash.exe is in bin/.
    git_roots = [root for each in directories if os.path.isfile(each / "git.exe") for root in each.parents[:2]]
    for directory in (*(root / "bin" for root in git_roots), *directories):
        if directory.name.lower() not in ("system32", "windowsapps") and os.path.isfile(directory / "bash.exe"):
            return directory / "bash.exe"
    return None


def create_argument_lexer(source: str | TextIO, path_separator: str = os.sep) -> shlex.shlex:
    """Return a lexer that splits like `shlex.split`, but keeps backslashes if they are the `path_separator`."""
    lexer = shlex.shlex(source, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = lexer.escape.replace(path_separator, "")
    return lexer


def remove_tree(directory: Path) -> None:
    """Delete `directory`. Windows refuses to delete a read-only file, such as a git object, so clear that flag."""
    if sys.platform == "win32":
        for path in directory.rglob("*"):
            if stat.S_ISREG(mode := path.lstat().st_mode) and not mode & stat.S_IWRITE:
                path.chmod(stat.S_IWRITE)
    shutil.rmtree(directory)


def discard_type_ahead() -> None:
    if sys.platform == "win32":
        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def show_in_file_manager(directory: Path) -> None:
    opener = {"win32": "explorer", "darwin": "open"}.get(sys.platform, "xdg-open")
    run_system_program([opener, str(directory)])


def run_system_program(argv: Sequence[str], environment: Mapping[str, str] | None = None) -> bool:
    """Return whether `argv` succeeded in time. A window that it opened outlives the timeout."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with suppress(subprocess.TimeoutExpired):
        options: dict[str, Any] = streams | DETACHED
        return not subprocess.run(argv, env=environment, timeout=PROGRAM_TIMEOUT_SECONDS, **options).returncode
    return False


def build_self_command(*arguments: str) -> list[str]:
    """Return the argv that starts this program. `-P` prevents imports from the current directory."""
    return [sys.executable, *([] if getattr(sys, "frozen", False) else ["-P", "-m", "orchestrator"]), *arguments]


def lower_priority() -> None:
    import psutil

    psutil.Process().nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))


@contextmanager
def lock_file(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold an inter-process lock, which is released if the process dies. Yields whether it was acquired."""
    with path.open("a") as file:
        while not (is_locked := try_lock(file.fileno())) and wait:
            time.sleep(0.01)
        yield is_locked


@cache
def limit_malloc_arenas() -> None:
    """Limit glibc's malloc arenas. By default there are up to eight per core, and each retains its peak size.

    A long-lived process must call this before it starts many threads: glibc fixes the limit at the ninth arena.
    """
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 3)
