"""Approvals for a command that has a terminal but no REPL."""

import asyncio
import sys

from orchestrator.headless.output import print_stderr
from orchestrator.protocol.approval import Answer, ApprovalRequest, Approver
from orchestrator.workspace.platform import discard_type_ahead
from orchestrator.workspace.threads import run_in_thread


def create_terminal_approver() -> Approver | None:
    return _TerminalApprover() if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None


class _TerminalApprover:
    _read_task: asyncio.Task[str] | None = None

    async def __call__(self, request: ApprovalRequest) -> Answer:
        session_hint = f", s for this session ({', '.join(request.rules)})" if request.rules else ""
        print_stderr("\n".join(filter(None, [f"? {request.tool} {request.subject}", request.diff])))
        discard_type_ahead()  # Before the question, so that no answer to it is discarded.
        print_stderr(
            f"This call {request.reason}. Type y to allow it{session_hint}, or anything else as a no with a message."
        )
        if not self._read_task or self._read_task.done():  # A cancelled request leaves its read pending.
            self._read_task = asyncio.create_task(run_in_thread(sys.stdin.readline))
        return _parse_answer((await asyncio.shield(self._read_task)).strip())


def _parse_answer(text: str) -> Answer:
    if text.lower() in ("y", "yes", "s"):
        return Answer(True, "session" if text.lower() == "s" else None)
    return Answer(False, feedback="" if text.lower() in ("n", "no") else text)
