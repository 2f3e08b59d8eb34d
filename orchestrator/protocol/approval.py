"""Approval requests for tool calls, and the user's responses."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct


class ApprovalRequest(Struct, frozen=True):
    tool: str
    subject: str
    """The full text to approve, such as a shell command. Never truncate it for display."""
    reason: str
    """Why approval is required, such as "writes outside the workspace"."""
    diff: str = ""
    rules: tuple[str, ...] = ()
    """The minimal permission rules that together would allow similar calls."""


class Answer(Struct, frozen=True):
    allow: bool
    remember: Literal["session", "workspace"] | None = None
    """The scope in which the request's `rules` are saved."""
    feedback: str = ""
    """Instructions for the model, if `allow` is false."""


Approver = Callable[[ApprovalRequest], Awaitable[Answer]]
