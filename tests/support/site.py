"""A web site on the loopback interface, with pages configured by the test."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class SiteRequest:
    path: str
    headers: object
    body: object


class Site:
    def __init__(self, host="127.0.0.1"):
        self.received_requests, self._pages, self._stopping = [], {}, threading.Event()
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                site.received_requests.append(SiteRequest(self.path, self.headers, json.loads(body or "null")))
                status, headers, content = site._pages.get(self.path, (404, {}, b""))
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name.replace("_", "-"), str(value))
                    self.end_headers()
                    for piece in content() if callable(content) else [content]:
                        self.wfile.write(piece)

            do_POST = do_GET

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://{host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def add_page(self, path, content=b"", kind="text/plain", status=200, **headers):
        """Set a page and return its URL. `content` is text, bytes, a dict, or a function that yields bytes."""
        if isinstance(content, dict):
            content, kind = json.dumps(content), "application/json"
        content = content.encode() if isinstance(content, str) else content
        length = {} if callable(content) else {"Content_Length": len(content)}
        self._pages[path] = (status, {"Content_Type": kind} | length | headers, content)
        return self.url + path

    def add_redirect(self, path, location, **headers):
        return self.add_page(path, status=302, Location=location, **headers)

    def generate_endless_body(self):
        while not self._stopping.wait(0.02):
            yield b"x"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()
