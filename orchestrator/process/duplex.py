"""A long-lived child process that exchanges messages on stdin and stdout."""

import asyncio
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import cast

from orchestrator.process.child import Process
from orchestrator.process.output_buffer import OutputBuffer
from orchestrator.protocol.text import mask_secrets, strip_escapes
from orchestrator.workspace import platform

MAX_MESSAGE_MB = 64
MAX_STDERR_BYTES = 4000
MAX_STDERR_TAIL_CHARS = 300
EXIT_TIMEOUT_SECONDS = 0.1
"""Grace period for a server to exit after its stdin closes."""


class DuplexProcess(Process):
    """A subclass implements the framing in `receive_bytes`."""

    def __init__(self, secrets: Collection[str]) -> None:
        super().__init__(OutputBuffer(lambda: Path(os.devnull)), None)
        self._secrets, self._stderr, self._protocol_error = secrets, b"", ""

    def receive_bytes(self, data: bytes) -> None:
        raise NotImplementedError

    def end_output(self) -> None:
        """Called at least once when no more messages can arrive."""
        raise NotImplementedError

    async def spawn(self, argv: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> None:
        loop = asyncio.get_running_loop()
        await loop.subprocess_exec(lambda: self, *argv, cwd=cwd, env=environment, **platform.DETACHED)

    async def close(self) -> None:
        self.stdin.close()
        try:
            await self.wait(EXIT_TIMEOUT_SECONDS)
        finally:
            await self.request_stop()  # Unlike `stop`, this waits even in a cancelled task.

    def abort(self, reason: str) -> None:
        """Kill a process that violates its protocol. `describe_exit` then returns `reason`."""
        self._protocol_error = self._protocol_error or reason
        self.kill()

    async def describe_exit(self) -> str:
        """Return the reason that the process stopped responding, with the tail of its stderr."""
        await self.wait(EXIT_TIMEOUT_SECONDS)
        code = self.exit_code
        if code is None:
            reason = "it closed its output"
        else:
            reason = f"it exited with code {code}" if code >= 0 else f"it was killed by signal {-code}"
        text = mask_secrets(strip_escapes(self._stderr.decode(errors="replace")), self._secrets)
        stderr_tail = " ".join(text.split())[-MAX_STDERR_TAIL_CHARS:]
        return (self._protocol_error or reason) + (f" (stderr: {stderr_tail})" if stderr_tail else "")

    @property
    def stdin(self) -> asyncio.WriteTransport:
        return cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self._stderr = (self._stderr + data)[-MAX_STDERR_BYTES:]
        elif not self._protocol_error:
            self.receive_bytes(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.end_output()
        elif fd == 2:
            super().pipe_connection_lost(fd, exc)

    def process_exited(self) -> None:
        super().process_exited()
        # A child of the process may keep its stdout open.
        asyncio.get_running_loop().call_later(EXIT_TIMEOUT_SECONDS, self.end_output)
