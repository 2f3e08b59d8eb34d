"""Start a node worker process, exchange messages with it, and kill it on timeout."""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.permissions.sandbox_policy import build_sandbox_limits
from orchestrator.process.child import Process
from orchestrator.process.manager import Processes
from orchestrator.protocol.errors import OrchestratorError, UsageError, describe_error
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import mask_secrets, strip_escapes
from orchestrator.teams.graph import Node
from orchestrator.tools.context import ToolContext
from orchestrator.workspace import platform
from orchestrator.workspace.threads import run_in_thread

MAX_MESSAGE_BYTES = 128 * 2**20
MAX_STDERR_BYTES = 200_000
STARTUP_TIMEOUT_SECONDS = 30
# Remove the run's directory from sys.path: models write there without approval, so it must not be importable.
_BOOTSTRAP_CODE = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop())"

CallHandler = Callable[[Node, str, Json], Awaitable[Any]]
LogHandler = Callable[[Node, str], None]

attempt_commands: ContextVar[list[Process]] = ContextVar("attempt_commands")
"""The commands that the current node attempt started. Set in each task that handles a `ctx` call."""


class RunProcesses(Processes):
    """Records which node attempt started each command, so that a timeout can kill it."""

    async def start(self, *args: Any, **kwargs: Any) -> Process:
        process = await super().start(*args, **kwargs)
        attempt_commands.get([]).append(process)
        return process


class NodeError(OrchestratorError):
    pass


class _Attempt:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.outcome: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.calls: set[asyncio.Task[None]] = set()
        self.commands: list[Process] = []


class NodeProcess:
    """A worker process with one thread per node. A timeout kills it, so a node with a timeout must run alone."""

    _process: asyncio.subprocess.Process

    def __init__(
        self, context: ToolContext, workdir: Path, handle_call: CallHandler, log: LogHandler, sandboxed: bool
    ) -> None:
        self._context, self._workdir, self._handle_call, self._log = context, workdir, handle_call, log
        self._attempts: dict[int, _Attempt] = {}
        self._attempt_ids = itertools.count()
        self._readers: list[asyncio.Task[None]] = []
        self._latest_node: Node | None = None
        self._stderr_tail = self.exit_reason = ""
        self._sandboxed = sandboxed
        self._ready = asyncio.Event()
        self.has_background_work = False

    async def start(self, *, exclusive: bool = False) -> None:
        """Start the process. With `exclusive`, wait until it is ready, so that node timeouts exclude start-up."""
        context, argv = self._context, _build_worker_argv(self._context)
        if self._sandboxed:
            limits, sandbox = build_sandbox_limits(context.workspace, context.settings), context.processes.sandbox
            argv = await run_in_thread(
                lambda: sandbox.wrap_child(argv, self._workdir, limits, writable=[self._workdir])
            )
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        try:
            self._process = await asyncio.create_subprocess_exec(
                argv[0],
                *argv[1:],
                cwd=self._workdir,
                env=context.processes.environment,
                limit=MAX_MESSAGE_BYTES,
                **pipes,
                **platform.DETACHED,
            )
        except OSError as error:
            raise UsageError(f"Cannot start node_python: {describe_error(error)}.") from None
        context.processes.reaper.register_group(self._process.pid)
        self._readers = [asyncio.create_task(self._read_messages()), asyncio.create_task(self._read_stderr())]
        if exclusive:
            self._send_message({"exclusive": True})
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ready.wait(), STARTUP_TIMEOUT_SECONDS)

    async def run(self, node: Node, inputs: Json) -> Json:
        """Run `node` and return its outputs, or raise NodeError."""
        if self.exit_reason:
            raise NodeError(self.exit_reason)
        attempt_id, self._latest_node = next(self._attempt_ids), node
        attempt = self._attempts[attempt_id] = _Attempt(node)
        directories = {"workdir": str(self._workdir), "workspace": str(self._context.workspace.root)}
        ports = [port.name for port in node.outputs]
        self._send_message(
            {"attempt": attempt_id, "name": node.name, "code": node.code, "inputs": inputs, "outputs": ports}
            | directories
        )
        try:
            async with asyncio.timeout(node.timeout):
                return await attempt.outcome
        except TimeoutError:
            self.exit_reason = f"It exceeded its timeout of {node.timeout:g} s."
            self._kill_tree()
            for command in attempt.commands:
                command.request_stop()
            raise NodeError(self.exit_reason) from None
        finally:
            del self._attempts[attempt_id]
            for call in attempt.calls:
                call.cancel()
            if attempt.calls:
                await asyncio.wait(attempt.calls)

    async def close(self, *, whole_tree: bool) -> None:
        """Kill the process group. With `whole_tree`, also kill descendants outside the group, which is slower."""
        if not self._readers:
            return
        if whole_tree:
            self._kill_tree()
        self.kill_group()
        await asyncio.wait(self._readers, timeout=1)
        for reader in self._readers:
            reader.cancel()
        self._process._transport.close()  # type: ignore[attr-defined]  # A daemon may still hold its pipes.
        self._context.processes.reaper.unregister_group(self._process.pid)

    def kill_group(self) -> None:
        platform.signal_group(self._process.pid, force=True)

    def _kill_tree(self) -> None:
        """Kill the process and its descendants, parents first: a parent would continue if its child exited."""
        import psutil

        descendants = []
        if self._process.returncode is None:
            with suppress(psutil.Error):
                root = psutil.Process(self._process.pid)
                root.suspend()
                descendants = root.children(recursive=True)
        self.kill_group()
        for descendant in descendants:
            with suppress(psutil.Error):
                descendant.kill()

    def _send_message(self, message: Json) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(msgspec.json.encode(message) + b"\n")

    async def _read_messages(self) -> None:
        assert self._process.stdout
        with suppress(Exception):  # Pending attempts must fail below, whatever ends the loop.
            while line := await self._process.stdout.readline():
                self._handle_message(msgspec.json.decode(mask_secrets(line.decode(), self._context.settings.secrets)))
        self.kill_group()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), 1)
        code = self._process.returncode
        reason = "sent an invalid message" if code is None or line else f"exited with code {code}"
        self.exit_reason = f"The node process {reason}. {self._stderr_tail}".strip()
        self._ready.set()
        for attempt in self._attempts.values():
            if not attempt.outcome.done():
                attempt.outcome.set_exception(NodeError(self.exit_reason))

    def _handle_message(self, message: Json) -> None:
        if message["type"] == "ready":
            self._ready.set()
            return
        self.has_background_work = message.get("background", self.has_background_work)
        attempt = self._attempts.get(message["attempt"])
        if not attempt or attempt.outcome.done():
            return
        if message["type"] == "log":
            self._log(attempt.node, str(message["text"]))
        elif message["type"] == "call":
            attempt.calls.add(call := asyncio.create_task(self._respond_to_call(attempt, message)))
            call.add_done_callback(attempt.calls.discard)
        elif "error" in message:
            attempt.outcome.set_exception(NodeError(message["error"]))
        else:
            attempt.outcome.set_result(dict(message["outputs"]))

    async def _respond_to_call(self, attempt: _Attempt, call: Json) -> None:
        attempt_commands.set(attempt.commands)
        try:
            value = await self._handle_call(attempt.node, call["kind"], call["arguments"])
            self._send_message({"number": call["number"], "value": value})
        except Exception as error:
            self._send_message({"number": call["number"], "error": describe_error(error)})

    async def _read_stderr(self) -> None:
        """Log child processes' output under the most recently started node, because its origin is unknown."""
        assert self._process.stderr
        remaining_bytes = MAX_STDERR_BYTES
        while data := await self._process.stderr.read(2**16):
            text = mask_secrets(
                strip_escapes(data[: max(remaining_bytes, 0)].decode(errors="replace")), self._context.settings.secrets
            )
            remaining_bytes -= len(data)
            if text.strip() and self._latest_node:
                self._stderr_tail = text.strip()[-300:]
                self._log(self._latest_node, text.rstrip())


def _build_worker_argv(context: ToolContext) -> list[str]:
    """Return the worker's argv. It includes the source, so any interpreter can run it, even in the sandbox."""
    configured_python = context.settings.node_python
    if not configured_python and getattr(sys, "frozen", False):
        return platform.build_self_command("_node")
    python = (
        str(context.workspace.root / Path(configured_python).expanduser())
        if configured_python and Path(configured_python).name != configured_python
        else configured_python
    )
    return [python or sys.executable, "-c", _BOOTSTRAP_CODE, Path(__file__).with_name("worker.py").read_text("utf-8")]
