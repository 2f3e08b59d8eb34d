"""Run a server on a background thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import BaseServer
from typing import TypeVar

Server = TypeVar("Server", bound=BaseServer)
SHUTDOWN_POLL_SECONDS = 0.02


@contextmanager
def serve_on_thread(server: Server) -> Iterator[Server]:
    """Handle requests until the block ends, then close `server`."""
    with server:
        threading.Thread(target=server.serve_forever, args=[SHUTDOWN_POLL_SECONDS], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
