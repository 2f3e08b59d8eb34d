"""Run child processes without a terminal or API keys, and terminate them on close."""

import asyncio
import itertools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from orchestrator.process.child import Process
from orchestrator.process.jobs import Foreground, JobTable
from orchestrator.process.output_buffer import OutputBuffer
from orchestrator.process.reaper import Reaper
from orchestrator.protocol.errors import ToolError
from orchestrator.sandbox.options import DEFAULT_LIMITS, SandboxLimits
from orchestrator.workspace import platform
from orchestrator.workspace.environment import find_key_variables
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.threads import run_in_thread

if TYPE_CHECKING:
    from orchestrator.sandbox.backend import Sandbox

_NON_INTERACTIVE = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_ASKPASS": "",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "GH_PROMPT_DISABLED": "1",
    "TERM": "dumb",
    "NO_COLOR": "1",
}


def build_child_environment(workspace: Workspace, secrets: Collection[str]) -> dict[str, str]:
    """Return `os.environ` without `secrets` and Orchestrator's virtualenv, so a child cannot install into it."""
    key_variables = find_key_variables(secrets)
    environment = {name: value for name, value in os.environ.items() if name not in key_variables}
    virtualenv = Path(sys.prefix).resolve()
    if sys.prefix != sys.base_prefix and not workspace.contains_path(virtualenv):
        for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"):
            parts = environment.pop(name, "").split(os.pathsep)
            if remaining_parts := [
                part for part in parts if part and not Path(part).resolve().is_relative_to(virtualenv)
            ]:
                environment[name] = os.pathsep.join(remaining_parts)
    return environment | _NON_INTERACTIVE


class Processes:
    """Spawns the child processes of one agent, and terminates them all on `close`."""

    def __init__(
        self,
        workspace: Workspace,
        secrets: Collection[str],
        get_limits: Callable[[], SandboxLimits] = lambda: DEFAULT_LIMITS,
    ) -> None:
        """`get_limits` returns the sandbox limits that the user's settings define."""
        self._workspace, self._get_limits = workspace, get_limits
        self.environment = build_child_environment(workspace, secrets)
        self.jobs, self.foreground = JobTable(), Foreground()
        self.start_port_forwarding: Callable[[], None] | None = None
        """Called when a tool call returns while its sandboxed process group runs. None if no port is forwarded."""
        self.spill_directory = workspace.state_directory / "output" / os.urandom(6).hex()
        self._spill_numbers = itertools.count(1)
        self.reaper = Reaper()
        self.output_bytes = 0
        """The total number of bytes that all processes have written to stdout and stderr."""
        self._started: list[Process] = []

    @cached_property
    def sandbox(self) -> "Sandbox":
        from orchestrator.sandbox.backend import Sandbox

        return Sandbox(self._workspace, self.environment)

    async def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        on_output: Callable[[str], None] | None = None,
        *,
        sandboxed: bool = False,
        limits: SandboxLimits | None = None,
        variables: dict[str, str] | None = None,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stderr: IO[bytes] | int = subprocess.STDOUT,
    ) -> Process:
        """Spawn `argv`. `limits` applies only with `sandboxed`, and defaults to the user's settings."""
        if sandboxed:
            try:
                argv = await run_in_thread(partial(self.sandbox.wrap_command, argv, cwd, limits or self._get_limits()))
            except ToolError as error:
                advice = "run_command with unsandboxed=true asks the user to run it outside."
                raise ToolError(f"Nothing ran, as the sandbox cannot be set up: {error}. {advice}") from None
        process = Process(OutputBuffer(self.allocate_spill_path), on_output, sandboxed)
        process.count_output = self._count_output
        # If asyncio's own spawn is cancelled, it kills only the leader and then waits for its children's pipes.
        spawn_task = asyncio.create_task(self._spawn_process(process, argv, cwd, variables, stdin, stderr))
        try:
            await asyncio.shield(spawn_task)
        except asyncio.CancelledError:
            await asyncio.wait([spawn_task])
            if not spawn_task.exception():
                process.request_stop()
            raise
        return process

    async def _spawn_process(
        self,
        process: Process,
        argv: Sequence[str],
        cwd: Path,
        variables: dict[str, str] | None,
        stdin: IO[bytes] | int,
        stderr: IO[bytes] | int,
    ) -> None:
        await asyncio.get_running_loop().subprocess_exec(
            lambda: process,
            *argv,
            cwd=cwd,
            env=self.environment | (variables or {}),
            stdin=stdin,
            stderr=stderr,
            **platform.DETACHED,
        )
        self._started.append(process)
        self.reaper.register_group(process.group_id)
        process.on_end = self._remove_exited
        self._remove_exited()

    async def start_shell(
        self,
        command: str,
        cwd: Path | str = ".",
        on_output: Callable[[str], None] | None = None,
        *,
        sandboxed: bool = False,
    ) -> Process:
        """Spawn `command` in a shell. A relative `cwd` is resolved against the workspace."""
        directory = self._workspace.resolve(str(cwd))
        return await self.start([*platform.get_shell_command(), command], directory, on_output, sandboxed=sandboxed)

    def list_running(self) -> list[Process]:
        return [process for process in self._started if process.is_alive]

    async def wait_for_stopping(self) -> None:
        """Return once every process in its grace period has exited. Cancelling this call does not affect them."""
        while stop_tasks := [process.stop_task for process in self._started if process.is_stopping]:
            await asyncio.wait(list(filter(None, stop_tasks)))

    def _count_output(self, byte_count: int) -> None:
        self.output_bytes += byte_count

    def _remove_exited(self) -> None:
        for process in [each for each in self._started if not (each.is_alive or each.is_stopping)]:
            self._started.remove(process)
            self.reaper.unregister_group(process.group_id)

    def allocate_spill_path(self) -> Path:
        """Return a new file path for output that is too long to return. Only the latest ten files are kept."""
        self.spill_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        number = next(self._spill_numbers)
        (self.spill_directory / f"{number - 10}.txt").unlink(missing_ok=True)
        return self.spill_directory / f"{number}.txt"

    async def close(self) -> None:
        for process in self.list_running():
            process.request_stop()
        await self.wait_for_stopping()
        self._remove_exited()
        self.reaper.close()
        if "sandbox" in vars(self):
            self.sandbox.close()
        shutil.rmtree(self.spill_directory, ignore_errors=True)
