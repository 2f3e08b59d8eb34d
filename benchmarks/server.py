"""A mock model server that returns scripted replies immediately and records request times."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks import responses


@dataclass
class Playback:
    """One turn's scripted replies and recorded requests. Times are `time.perf_counter` values."""

    replies: Sequence[responses.Reply]
    before_last_reply: Callable[[], None] = lambda: None
    request_times: list[float] = field(default_factory=list)
    response_times: list[float] = field(default_factory=list)
    last_request: bytes = b""


class ScriptedServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.playback = Playback([])


@contextmanager
def run_server() -> Iterator[ScriptedServer]:
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # An agent that exits may reset its connection.
            super().handle()

    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self.wfile.write(_build_response(HTTPStatus.OK, responses.MODEL_LIST))
        else:
            self.wfile.write(_build_response(HTTPStatus.NOT_FOUND))

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        now = time.perf_counter()
        playback = self.server.playback
        number = len(playback.request_times)
        if self.path not in responses.STREAM_ENCODERS or number >= len(playback.replies):
            self.wfile.write(_build_response(HTTPStatus.NOT_FOUND))
            return
        playback.request_times.append(now)
        playback.last_request = request
        if number == len(playback.replies) - 1:
            playback.before_last_reply()
        stream = responses.STREAM_ENCODERS[self.path](playback.replies[number], number)
        response = _build_response(HTTPStatus.OK, stream, "text/event-stream")
        playback.response_times.append(time.perf_counter())
        self.wfile.write(response)

    def log_message(self, format: str, *args: object) -> None:
        """Disable request logging."""


def _build_response(status: HTTPStatus, text: str = "{}", content_type: str = "application/json") -> bytes:
    """Serialize the headers and body together, so that they are sent in one write."""
    body = text.encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}"
    return head.encode() + b"\r\n\r\n" + body
