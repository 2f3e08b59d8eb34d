"""A proxy that has a real llama.cpp server process every prompt, but answers with scripted replies."""

import json
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from benchmarks.responses import encode_chat_completions_stream
from benchmarks.server import Playback
from benchmarks.serving import serve_on_thread


@dataclass(frozen=True)
class PromptSample:
    seconds: float
    """From the request's arrival to its first token, including any wait behind a warming request."""
    cached_tokens: int
    processed_tokens: int


class RelayServer(ThreadingHTTPServer):
    def __init__(self, upstream: httpx2.Client) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}/v1"
        self.playback = Playback([])
        self.samples: list[PromptSample] = []


def run_relay(upstream: httpx2.Client) -> AbstractContextManager[RelayServer]:
    return serve_on_thread(RelayServer(upstream))


def compute_hit_rate(samples: Sequence[PromptSample]) -> float:
    cached_tokens = sum(sample.cached_tokens for sample in samples)
    return cached_tokens / (cached_tokens + sum(sample.processed_tokens for sample in samples))


class _Handler(BaseHTTPRequestHandler):
    server: RelayServer

    def do_GET(self) -> None:
        self._relay_response(self.server.upstream.get(self.path))

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        started, body, playback = time.perf_counter(), json.loads(request), self.server.playback
        overrides = {"max_tokens": 1, "max_completion_tokens": 1, "stream": False}
        response = self.server.upstream.post(self.path, json=body | overrides)
        if not response.is_success:
            self._relay_response(response)
            return
        number, reply = len(playback.request_times), None
        if body.get("max_tokens") != 1 and number < len(playback.replies):  # A warming request asks for one token.
            timings, reply = response.json()["timings"], playback.replies[number]
            sample = PromptSample(time.perf_counter() - started, timings["cache_n"], timings["prompt_n"])
            self.server.samples.append(sample)
            playback.request_times.append(started)
            playback.last_request = request
        self._write_response(200, "text/event-stream", encode_chat_completions_stream(reply or ".", number).encode())

    def _relay_response(self, response: httpx2.Response) -> None:
        self._write_response(response.status_code, "application/json", response.content)

    def _write_response(self, status: int, content_type: str, content: bytes) -> None:
        with suppress(ConnectionError):  # An agent closes the connection to cancel a warming request.
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """Disable request logging."""
