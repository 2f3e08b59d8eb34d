"""Run programs under bubblewrap, with write access only to the workspace and no network access.

Each command gets its own mount namespace, built when it starts. All commands join the PID and network namespaces of
one idle `NamespaceHolder`, so that a later command can connect to or kill a server that an earlier one started.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from orchestrator.protocol.errors import ToolError, describe_error
from orchestrator.sandbox.environment import build_overrides
from orchestrator.sandbox.mounts import MountPlanner
from orchestrator.sandbox.options import DEFAULT_LIMITS, PRIVATE_TEMP, SandboxLimits
from orchestrator.sandbox.path_plan import find_system_program
from orchestrator.workspace import platform
from orchestrator.workspace.paths import Workspace

# Without a user namespace of its own, a command could access the holder's files through /proc.
_ISOLATION_OPTIONS = ("--unshare-user", "--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
START_TIMEOUT_SECONDS = 10
_PACKAGES = {"bwrap": "bubblewrap", "nsenter": "util-linux", "cat": "coreutils"}


@cache
def probe_sandbox() -> str | None:
    """Run a no-op command in the sandbox. Return the error message, or None on success."""
    if sys.platform != "linux":
        return "the sandbox needs Linux or macOS"
    try:
        with closing(NamespaceHolder(network=False)) as holder:
            argv = [
                *holder.nsenter_argv,
                require_program("bwrap"),
                *_ISOLATION_OPTIONS,
                *platform.get_shell_command(),
                ":",
            ]
            result = subprocess.run(
                argv, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=START_TIMEOUT_SECONDS
            )
    except (ToolError, OSError, subprocess.TimeoutExpired) as error:
        return describe_error(error)
    return _format_failure(result.stderr) if result.returncode else None


class Sandbox:
    """One agent's sandbox. Its methods block, and raise ToolError if it cannot be set up."""

    temp_directory = PRIVATE_TEMP
    """The private temporary directory, as a sandboxed program sees it."""

    def __init__(self, workspace: Workspace, environment: Mapping[str, str]) -> None:
        self._workspace, self._environment = workspace, environment
        self._host_directory = tempfile.TemporaryDirectory(prefix="orchestrator-", ignore_cleanup_errors=True)
        self._mounts: dict[SandboxLimits, MountPlanner] = {}
        self._holders: dict[bool, NamespaceHolder] = {}
        self._lock = threading.Lock()

    @property
    def isolated_holder(self) -> "NamespaceHolder | None":
        """The holder that has a network namespace of its own, if a command has used it."""
        return self._holders.get(False)

    def wrap_command(self, argv: Sequence[str], cwd: Path, limits: SandboxLimits = DEFAULT_LIMITS) -> list[str]:
        """Return a sandboxed `argv`, which must start without a terminal. Background processes run until `close`."""
        with self._lock:
            holder = self._holders.get(limits.network)
            if not (holder and holder.is_alive):
                holder = self._holders[limits.network] = NamespaceHolder(network=limits.network)
            return [*holder.nsenter_argv, *self._build_bwrap_argv(cwd, limits), "--", *argv]

    def wrap_child(
        self,
        argv: Sequence[str],
        cwd: Path,
        limits: SandboxLimits = DEFAULT_LIMITS,
        *,
        writable: Iterable[Path] = (),
        readable: Iterable[Path] = (),
    ) -> list[str]:
        """Return a sandboxed `argv` for a long-lived child that inherits pipes and may also write to `writable`.

        `readable` stays visible even in a temporary directory. The child and its descendants exit when it is killed, or
        when the thread that spawned it exits.
        """
        namespace_options = [
            "--unshare-all",
            *(["--share-net"] if limits.network else []),
            "--die-with-parent",
            "--new-session",
        ]
        with self._lock:
            return [*self._build_bwrap_argv(cwd, limits, writable, readable), *namespace_options, "--", *argv]

    def close(self) -> None:
        for holder in self._holders.values():
            holder.close()
        for mounts in self._mounts.values():
            mounts.close()
        self._host_directory.cleanup()

    def _build_bwrap_argv(
        self, cwd: Path, limits: SandboxLimits, writable: Iterable[Path] = (), readable: Iterable[Path] = ()
    ) -> list[str]:
        limits, writable = limits.without_writable(), [*limits.writable, *writable]
        if limits not in self._mounts:
            self._mounts[limits] = MountPlanner(
                self._workspace, limits, self._environment, Path(self._host_directory.name)
            )
        argv = [
            require_program("bwrap"),
            *_ISOLATION_OPTIONS,
            *self._mounts[limits].build_arguments(writable, readable),
            "--chdir",
            str(cwd),
        ]
        for name, value in build_overrides(self._environment, self.temp_directory).items():
            argv += ["--unsetenv", name] if value is None else ["--setenv", name, value]
        return argv


class NamespaceHolder:
    """PID 1 of the shared namespaces. It blocks on a pipe, and its exit kills every process in them."""

    def __init__(self, *, network: bool) -> None:
        nsenter, namespaces = require_program("nsenter"), ["user", "pid", "ipc", *([] if network else ["net"])]
        argv = [
            require_program("bwrap"),
            *(f"--unshare-{each}" for each in namespaces),
            "--as-pid-1",
            "--cap-drop",
            "ALL",
        ]
        argv += ["--dev-bind", "/", "/", "--proc", "/proc"]
        reader, writer = os.pipe()
        with open(reader, "rb") as info:
            with open(writer, "wb"):
                self._process = subprocess.Popen(
                    [*argv, "--info-fd", str(writer), *platform.get_shell_command(), "echo; read line"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[writer],
                    cwd="/",
                    env={},
                    start_new_session=True,
                )
            assert self._process.stdout
            if not select.select([self._process.stdout], [], [], START_TIMEOUT_SECONDS)[0]:
                self._process.kill()
                self.close()
                raise ToolError(f"bubblewrap did not start within {START_TIMEOUT_SECONDS} s")
            if (ready_line := self._process.stdout.readline()) != b"\n":
                self.close()
                raise ToolError(_format_failure(ready_line))
            self.pid: int = json.load(info)["child-pid"]
        prefix = [nsenter, f"--target={self.pid}", "--preserve-credentials"]
        self.nsenter_argv = [*prefix, "--mount", *(f"--{each}" for each in namespaces)]
        self.network_argv = [*prefix, "--user", "--net"]
        """Joins only the network, so sandboxed commands cannot see or trace the process."""

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        with self._process:  # Closes the pipe, and waits.
            pass


@cache
def require_program(name: str) -> str:
    if path := find_system_program(name):
        return path
    raise ToolError(f"{name} is not installed; it is in the {_PACKAGES.get(name, name)} package")


def _format_failure(output: bytes) -> str:
    return f"bubblewrap cannot run here, perhaps because user namespaces are off: {os.fsdecode(output).strip()}"
