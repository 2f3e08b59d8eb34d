"""Confinement for agents and judges: a read-only file system, a memory limit and a timeout."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

DATA_LIMIT_BYTES = 3_000_000_000
MOUNT_POINT = Path("/tmp")


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    """None after a timeout."""
    stdout: str
    stderr: str
    seconds: float


@dataclass(frozen=True)
class Sandbox:
    """Mounts `scratch_directory`, the only writable directory, at /tmp.

    Every attempt thus has the same paths, which agents put in prompts that the server caches.
    """

    scratch_directory: Path
    python_executable: Path
    required_paths: Sequence[Path] = ()
    """Paths that must stay readable even if they are under the host's /tmp."""
    hidden_files: Sequence[Path] = ()

    @property
    def workspace(self) -> Path:
        return self.scratch_directory / "project"

    @property
    def home(self) -> Path:
        return self.scratch_directory / "home"

    def run_command(
        self, command: Sequence[str], timeout: float, variables: Mapping[str, str] | None = None
    ) -> CommandResult:
        environment = {
            "PATH": f"{self.python_executable.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(MOUNT_POINT / self.home.name),
            "LANG": "C.UTF-8",
            **(variables or {}),
        }
        with (
            tempfile.TemporaryFile("w+", errors="replace", newline="") as stdout,
            tempfile.TemporaryFile("w+", errors="replace", newline="") as stderr,
        ):
            started = time.perf_counter()
            try:
                exit_code = subprocess.call(
                    [*self._build_wrapper(), *command],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    timeout=timeout,
                )
            except subprocess.TimeoutExpired:
                exit_code = None  # Killing bwrap ends its PID namespace, and so every descendant.
            seconds = time.perf_counter() - started
            stdout.seek(0)
            stderr.seek(0)
            return CommandResult(exit_code, stdout.read(), stderr.read(), seconds)

    def _build_wrapper(self) -> list[str]:
        wrapper: list[str | Path] = ["prlimit", f"--data={DATA_LIMIT_BYTES}", "bwrap", "--cap-drop", "ALL"]
        wrapper += ["--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session"]
        wrapper += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        # A read-only mount does not block Unix sockets, so /run and /tmp are replaced.
        wrapper += ["--tmpfs", "/run", "--remount-ro", "/run", "--bind", self.scratch_directory, MOUNT_POINT]
        for path in (self.python_executable, *self.required_paths):
            if path.is_relative_to(MOUNT_POINT):
                top_directory = MOUNT_POINT / path.relative_to(MOUNT_POINT).parts[0]
                wrapper += ["--ro-bind-try", top_directory, top_directory]
        for path in self.hidden_files:
            wrapper += ["--ro-bind", os.devnull, path]
        return [*map(str, wrapper), "--chdir", str(MOUNT_POINT / self.workspace.name), "--"]
