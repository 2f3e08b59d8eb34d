"""A model proxy that records every agent's requests and token usage, and applies optional overrides and limits."""

import json
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx2

from benchmarks.serving import serve_on_thread
from orchestrator.protocol.text import estimate_tokens


@dataclass(frozen=True)
class ProxyOptions:
    url: str
    key: str = ""
    temperature: float | None = None
    seconds: float = 300
    tokens: int | None = None
    reply_tokens: int | None = None


@dataclass
class TokenUsage:
    prompt: int = 0
    cached: int = 0
    completion: int = 0
    capped: bool = False
    is_server_reached: bool = False
    request_bodies: list[dict[str, Any]] = field(default_factory=list)

    def add_usage(self, usage: dict[str, Any], sign: int = 1) -> None:
        self.prompt += sign * (usage.get("prompt_tokens") or 0)
        self.cached += sign * ((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        self.completion += sign * (usage.get("completion_tokens") or 0)


class MeteringProxy(ThreadingHTTPServer):
    daemon_threads = False  # Closing then waits for abandoned requests, which would slow the next agent.

    def __init__(self, options: ProxyOptions) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.options, self.usage = options, TokenUsage()
        self.upstream = httpx2.URL(options.url)
        self.url = f"http://127.0.0.1:{self.server_port}{self.upstream.path.rstrip('/')}"


def run_metering_proxy(options: ProxyOptions) -> AbstractContextManager[MeteringProxy]:
    return serve_on_thread(MeteringProxy(options))


class _Handler(BaseHTTPRequestHandler):
    server: MeteringProxy
    error_message_format = "%(message)s"

    def do_GET(self) -> None:
        self._forward_request(None)

    def do_POST(self) -> None:
        options, usage = self.server.options, self.server.usage
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/chat/completions"):
            usage.request_bodies.append(body)
            if options.tokens and usage.prompt + usage.completion + estimate_tokens(json.dumps(body)) > options.tokens:
                usage.capped = True
                self.send_error(402, "The task's token budget is exhausted")
                return
            if options.temperature is not None:
                body["temperature"] = options.temperature
            if options.reply_tokens:
                body.pop("max_completion_tokens", None)
                body["max_tokens"] = options.reply_tokens
            if body.get("stream"):
                body["stream_options"] = {"include_usage": True}
        self._forward_request(body)

    def _forward_request(self, body: dict[str, Any] | None) -> None:
        options, url = self.server.options, self.server.upstream.join(self.path)
        headers = {"Authorization": f"Bearer {options.key}"} if options.key else {}
        # A killed agent closes the connection. If the upstream server fails, the proxy closes it.
        with (
            suppress(ConnectionError, httpx2.TransportError),
            httpx2.stream(self.command, url, json=body, headers=headers, timeout=options.seconds) as response,
        ):
            self.server.usage.is_server_reached = True
            self.send_response(response.status_code)
            self.send_header("Content-Type", response.headers.get("Content-Type", "application/json"))
            self.end_headers()
            partial_line, counted = b"", dict[str, Any]()
            # Count before forwarding, or the agent's next request could arrive first. The last usage report wins.
            for chunk in response.iter_bytes():
                *lines, partial_line = (partial_line + chunk).split(b"\n")
                for usage in filter(None, map(_parse_usage, [*lines, partial_line])):
                    self.server.usage.add_usage(counted, sign=-1)
                    self.server.usage.add_usage(counted := usage)
                self.wfile.write(chunk)

    def log_message(self, format: str, *args: object) -> None:
        """Disable request logging."""


def _parse_usage(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, AttributeError):
        return json.loads(line.removeprefix(b"data:")).get("usage") or {}
    return {}
