"""The worker process that runs node code. It needs only the Python 3.9 standard library, and has no API key.

It exchanges JSON lines over stdin and stdout. Node code can access neither: its printed output goes to its log.
"""

from __future__ import annotations

import _thread
import io
import itertools
import json
import os
import sys
import threading
import types
from queue import SimpleQueue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_OUTPUT_BYTES = 64 * 2**20
NESTING_MARGIN = 100
PR_SET_CHILD_SUBREAPER = 36
NODE_THREAD = "node"
MAX_LOG_LINE_CHARS, MAX_LOG_LINE_COUNT = 10_000, 5000


class CallFailed(RuntimeError):
    """A `ctx.agent` or `ctx.tools` call could not be made, or failed."""


class ParentConnection:
    def __init__(self) -> None:
        self.incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.pending_calls: dict[int, SimpleQueue[dict[str, Any]]] = {}
        self.is_exclusive = False
        self._lock, self._call_ids = threading.Lock(), itertools.count()

    def send_line(self, line: bytes) -> None:
        with self._lock:
            self._outgoing.write(line + b"\n")
            self._outgoing.flush()

    def send_request(self, attempt: int, kind: str, arguments: dict[str, Any]) -> Any:
        number = next(self._call_ids)
        responses = self.pending_calls[number] = SimpleQueue()
        self.send_line(
            encode_json({"type": "call", "attempt": attempt, "number": number, "kind": kind, "arguments": arguments})
        )
        response = responses.get()
        if "error" in response:
            raise CallFailed(response["error"])
        return response["value"]


class ToolProxy:
    """A proxy that forwards `ctx.tools.name(...)` and `ctx.tools.server.tool(...)` to the parent process."""

    def __init__(self, ctx: Context, name: str = "") -> None:
        self._ctx, self._name = ctx, name

    def __getattr__(self, name: str) -> ToolProxy:
        if name.startswith("_"):
            raise AttributeError(name)
        return ToolProxy(self._ctx, f"{self._name}__{name}" if self._name else name)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        return self._ctx.call_parent("tool", {"name": self._name, "positional": positional, "named": named})


class Context:
    def __init__(self, parent: ParentConnection, request: dict[str, Any]) -> None:
        self._parent, self._request = parent, request
        self._line_counter, self._partial_line = itertools.count(), ""
        self.tools = ToolProxy(self)

    def __getattr__(self, name: str) -> Any:
        if name not in ("workdir", "workspace"):
            raise AttributeError(f"ctx has no {name}. It has agent, tools, log, workdir and workspace.")
        from pathlib import Path

        return Path(self._request[name])

    def agent(self, model: Any = None, prompt: Any = None, tools: Any = None, label: Any = None, **options: Any) -> Any:
        return self.call_parent(
            "agent", {"model": model, "prompt": prompt, "tools": tools, "label": label, "options": options}
        )

    def log(self, text: object = "") -> None:
        if (count := next(self._line_counter)) <= MAX_LOG_LINE_COUNT:
            line = (
                str(text)[:MAX_LOG_LINE_CHARS] if count < MAX_LOG_LINE_COUNT else "[The rest of this log is omitted.]"
            )
            self._parent.send_line(encode_json({"type": "log", "attempt": self._request["attempt"], "text": line}))

    def call_parent(self, kind: str, arguments: dict[str, Any]) -> Any:
        return self._parent.send_request(self._request["attempt"], kind, arguments)

    def write_output(self, text: str) -> None:
        *lines, rest = (self._partial_line + text).split("\n")
        self._partial_line = rest[:MAX_LOG_LINE_CHARS]
        for line in lines:
            self.log(line)

    def run(self) -> None:
        threading.current_thread().node = self  # type: ignore[attr-defined]
        request, filename = self._request, f"<node {self._request['name']}>"
        try:
            module = sys.modules[f"node_{request['attempt']}"] = types.ModuleType(f"node_{request['attempt']}")
            exec(compile(request["code"], filename, "exec", dont_inherit=True), vars(module))
            outputs = module.run(request["inputs"], self)
            if isinstance(outputs, types.CoroutineType):
                import asyncio

                outputs = asyncio.run(outputs)
            outcome = b'"outputs":' + self._encode_outputs({} if outputs is None else outputs)
        except BaseException as error:
            outcome = b'"error":' + encode_json(format_error(error, filename, request["code"]))
        if self._partial_line:
            self.write_output("\n")
        if self._parent.is_exclusive:
            outcome += b',"background":' + encode_json(has_background_threads() or has_child_processes())
        self._parent.send_line(b'{"type":"done","attempt":%d,%s}' % (request["attempt"], outcome))

    def _encode_outputs(self, outputs: object) -> bytes:
        if not isinstance(outputs, dict):
            ports = ", ".join(self._request["outputs"]) or "its outputs"
            raise CallFailed(f"run() returned {type(outputs).__name__}, not a dict of {ports}.")
        fields = []
        for port, value in outputs.items():
            if self._request["outputs"] and port not in self._request["outputs"]:
                self.log(f"warning: the output {port} is not declared, so it is dropped.")
                continue
            try:
                fields.append(encode_json(str(port)) + b":" + encode_output(value))
            except (TypeError, ValueError, RecursionError) as error:
                raise CallFailed(f"The output {port} cannot be stored as JSON: {error}.") from None
            if sum(map(len, fields)) > MAX_OUTPUT_BYTES:
                raise CallFailed(f"The output {port} exceeds the limit of 64 MB. Write it to a file in ctx.workdir.")
        return b"{" + b",".join(fields) + b"}"


class NodeLogStream(io.TextIOBase):
    encoding = "utf-8"

    @property
    def buffer(self) -> object:
        return types.SimpleNamespace(write=lambda data: self.write(str(data, "utf-8", "replace")), flush=self.flush)

    def reconfigure(self, **options: object) -> None:
        """Ignore `options`: scripts request UTF-8 or line buffering, and both are already in effect."""

    def write(self, text: str) -> int:
        if ctx := getattr(threading.current_thread(), "node", None):
            ctx.write_output(text)
        return len(text)

    def fileno(self) -> int:
        return 2


def encode_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=to_json_value).encode("utf-8", "replace")


def encode_output(value: object) -> bytes:
    """Encode `value`, failing NESTING_MARGIN levels below Python's depth limit, because readers nest it further."""
    for _ in range(NESTING_MARGIN):
        value = [value]
    return encode_json(value)[NESTING_MARGIN:-NESTING_MARGIN]


def to_json_value(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    for method in ("isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"it contains a {type(value).__name__}")


def format_error(error: BaseException, filename: str, code: str) -> str:
    import traceback

    lines = code.split("\n")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == filename]
    locations = [f"\n  line {frame.lineno}: {lines[(frame.lineno or 1) - 1].strip()}" for frame in frames[-5:]]
    cause = str(error) if isinstance(error, CallFailed) else f"{type(error).__name__}: {error}"
    return cause[:4000] + "".join(locations)


def patch_thread_start() -> None:
    start = threading.Thread.start

    def start_with_node(thread: threading.Thread) -> None:
        vars(thread).setdefault("node", getattr(threading.current_thread(), "node", None))
        start(thread)

    threading.Thread.start = start_with_node  # type: ignore[assignment, method-assign]


def has_background_threads() -> bool:
    return any(thread is not threading.main_thread() and thread.name != NODE_THREAD for thread in threading.enumerate())


def has_child_processes() -> bool:
    if sys.platform == "win32":
        return False  # The standard library cannot list them there.
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def adopt_orphans() -> None:
    """Keep daemons in this process's tree when their parent exits, so that a timeout finds them."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def main() -> None:
    parent = ParentConnection()
    sys.stdout = sys.stderr = NodeLogStream()
    start = threading.Thread.start
    patch_thread_start()
    for line in parent.incoming:
        message = json.loads(line)
        if "exclusive" in message:
            parent.is_exclusive = True
            adopt_orphans()
            parent.send_line(b'{"type":"ready"}')
            continue
        if "code" not in message:
            parent.pending_calls.pop(message["number"]).put(message)
            continue
        thread = threading.Thread(target=Context(parent, message).run, name=NODE_THREAD, daemon=True)
        if threading.active_count() == 1:
            start(thread)
        else:  # Thread.start blocks until the thread runs. On a busy machine, those delays add up for a wide graph.
            _thread.start_new_thread(start, (thread,))
    os._exit(0)


if __name__ == "__main__":
    main()
