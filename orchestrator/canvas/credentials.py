"""The canvas's credentials. None is a cookie, because a browser sends cookies to every port of a host."""

import hmac
import secrets
import time
from urllib.parse import urlencode

from starlette.requests import HTTPConnection

from orchestrator.workspace.paths import get_user_directory
from orchestrator.workspace.writes import write_atomically

TICKET_LIFETIME_SECONDS = 120


class Credentials:
    """The token authorizes any request, a signature reads one URL, and a ticket is exchanged once for the token."""

    def __init__(self, *, keep_token: bool) -> None:
        self.token = _load_or_create_token() if keep_token else secrets.token_urlsafe(24)
        self._ticket, self._ticket_deadline = "", 0.0

    def issue_ticket(self) -> str:
        """Return a single-use substitute for the token in the browser's argv, which other users can read."""
        self._ticket, self._ticket_deadline = secrets.token_urlsafe(24), time.monotonic() + TICKET_LIFETIME_SECONDS
        return self._ticket

    def redeem_ticket(self, ticket: str) -> bool:
        if is_valid := time.monotonic() < self._ticket_deadline and is_same_secret(ticket, self._ticket):
            self._ticket_deadline = 0.0
        return is_valid

    def sign_url(self, path: str, /, **parameters: str) -> str:
        """Return a signed URL for a link or iframe. It omits the token, which viewed HTML could leak by referrer."""
        query = urlencode(parameters)
        return f"{path}?{query}&signature={self._compute_signature(path, query)}"

    def is_authorized(self, request: HTTPConnection) -> bool:
        parameters = request.query_params
        if is_same_secret(parameters.get("token", ""), self.token):
            return True
        query = urlencode([(name, value) for name, value in parameters.multi_items() if name != "signature"])
        return is_same_secret(parameters.get("signature", ""), self._compute_signature(request.scope["path"], query))

    def _compute_signature(self, path: str, query: str) -> str:
        return hmac.new(self.token.encode(), f"{path}?{query}".encode(), "sha256").hexdigest()


def is_same_secret(actual: str, expected: str) -> bool:
    return hmac.compare_digest(actual.encode(), expected.encode())


def _load_or_create_token() -> str:
    path = get_user_directory() / "canvas-token"
    if not path.exists() or not path.read_text().strip():
        write_atomically(path, secrets.token_urlsafe(24).encode(), private=True)
    return path.read_text().strip()
