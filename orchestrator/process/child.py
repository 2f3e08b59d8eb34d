"""One running child process."""

import asyncio
import time
from collections.abc import Callable

from orchestrator.process.output_buffer import OutputBuffer
from orchestrator.process.reaper import GRACE_SECONDS
from orchestrator.workspace import platform

DRAIN_SECONDS = 0.05


class Process(asyncio.SubprocessProtocol):
    """A child process and its process group. Stdout and stderr are merged into one stream."""

    _transport: asyncio.SubprocessTransport

    def __init__(self, output: OutputBuffer, on_output: Callable[[str], None] | None, sandboxed: bool = False) -> None:
        self.output = output
        self.count_output: Callable[[int], None] = lambda _: None
        self.sandboxed = sandboxed
        self.was_released = False
        """Whether the user moved it to the background."""
        self.on_output = on_output
        self.on_end: Callable[[], None] = lambda: None
        self.start_time = time.monotonic()
        self.stop_task: asyncio.Task[None] | None = None
        self.stop_reason = ""
        self._exited = asyncio.get_running_loop().create_future()
        self._drained = asyncio.get_running_loop().create_future()

    @property
    def exit_code(self) -> int | None:
        return self._transport.get_returncode()

    @property
    def status(self) -> str:
        if (code := self.exit_code) is None:
            return "running"
        return self.stop_reason or (f"killed by signal {-code}" if code < 0 else f"exit code {code}")

    @property
    def group_id(self) -> int:
        return self._transport.get_pid()

    @property
    def is_alive(self) -> bool:
        """Whether the process, or any other member of its process group, is running."""
        return self.exit_code is None or platform.is_group_alive(self.group_id)

    @property
    def is_stopping(self) -> bool:
        return self.stop_task is not None and not self.stop_task.done()

    async def wait(self, seconds: float | None = None) -> bool:
        """Wait for the process to exit, ignoring children that hold its pipe open. Return False on timeout."""
        await asyncio.wait([self._exited], timeout=seconds)
        if self._exited.done() and not self._drained.done():
            await asyncio.wait([self._drained], timeout=DRAIN_SECONDS)
        return self._exited.done()

    async def wait_or_stop(self, seconds: float) -> bool:
        """Like `wait`, but stop the process on timeout or cancellation."""
        try:
            return await self.wait(seconds)
        finally:
            if self.exit_code is None:
                await self.stop()

    def kill(self) -> None:
        if self.is_alive:
            platform.signal_group(self.group_id, force=True)

    def request_stop(self, reason: str = "stopped") -> asyncio.Task[None]:
        """Start terminating the process tree in the background. Later calls return the same task."""
        if not self.stop_task:
            self.stop_reason = reason if self.exit_code is None else ""
            self.stop_task = asyncio.create_task(self._terminate_tree())
            self.stop_task.add_done_callback(lambda _: self.on_end())
        return self.stop_task

    async def stop(self) -> None:
        """Terminate the process tree. A cancelled caller returns at once, and the grace period continues."""
        stop_task, caller = self.request_stop(), asyncio.current_task()
        if not (caller and caller.cancelling()):
            await asyncio.shield(stop_task)

    async def _terminate_tree(self) -> None:
        from orchestrator.process.termination import terminate_tree  # It loads psutil.

        try:
            if self.is_alive:
                await terminate_tree(self.group_id, GRACE_SECONDS)
            await self.wait(1)
        finally:
            self._transport.close()  # Not earlier: a trap that prints would get SIGPIPE.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self.count_output(len(data))
        text = self.output.append_bytes(data)
        if self.on_output:
            self.on_output(text)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._drained.set_result(None)

    def process_exited(self) -> None:
        self._exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport.close()
        self.on_end()
