"""Print progress to stderr, and the answer or JSON events to stdout."""

import json
import os
import shlex
import sys

import msgspec
from msgspec.structs import replace

from orchestrator.agent.outcome import ChangeTracker
from orchestrator.headless.output import print_json, print_stderr
from orchestrator.protocol import events
from orchestrator.protocol.events import Event, TurnEnded
from orchestrator.protocol.messages import Json
from orchestrator.protocol.text import escape_control_characters
from orchestrator.workspace.paths import Workspace

MAX_SUBJECT_CHARS = 120
EXIT_CODES = {"done": 0, "error": 1, "limit": 3, "incomplete": 4, "interrupted": 130}


def build_result(ended: TurnEnded) -> Json:
    """Build the final `--json` line, with `session` and `refused` empty."""
    result = {"type": "result", "status": ended.status, "text": ended.text, "session": None}
    details = {"usage": msgspec.to_builtins(ended.usage), "refused": []}
    return result | details | ({"error": ended.error} if ended.error else {})


class Reporter:
    def __init__(self, *, as_json: bool) -> None:
        self.ended: TurnEnded | None = None
        self.is_unfinished = False
        """Set by a command whose turn ended normally without reaching its goal."""
        self.expects_json = False
        """Whether an output schema applies, so that only a validated answer may be printed."""
        self._as_json = as_json
        self._changes = ChangeTracker()
        self._refused: list[Json] = []
        self._subjects: dict[tuple[str | None, str], str] = {}

    def __call__(self, event: Event) -> None:
        self._changes.record_event(event)
        if isinstance(event, TurnEnded) and event.parent is None:
            self.ended = event
        elif isinstance(event, events.Refusal):
            self._refused.append({"tool": event.name, "reason": event.reason, "allow": event.rules})
        if self._as_json and (line := to_json_event(event)):
            print_json(line | {"parent": event.parent} if event.parent else line)
        if progress := self._format_progress(event):
            print_stderr(f"  {progress}" if event.parent else progress)

    def print_result(self, ended: TurnEnded, session: str, workspace: Workspace | None = None) -> int:
        """Print the result and return its exit code. `workspace` is None if the turn never started."""
        is_incomplete = ended.status == "done" and workspace and self._changes.is_incomplete(workspace)
        is_unfinished = self.is_unfinished or self._changes.has_failed_verification
        status = "incomplete" if is_incomplete or (ended.status == "done" and is_unfinished) else ended.status
        if self.expects_json and ended.status != "done":
            ended = replace(ended, text="")
        if is_incomplete:
            print_stderr("Incomplete: a change was refused, and no change succeeded.")
        elif ended.status != "done":
            origin = workspace.worktree_origin if workspace else None
            flags = f"--worktree {origin.name} --continue" if origin else "--continue"
            hint = f" Resume with {flags}." if session and ended.status != "error" else ""
            print_stderr((f"error: {ended.error}" if ended.error else "Interrupted.") + hint)
        if ended.usage.cost and not self._as_json:
            print_stderr(f"Cost: ${ended.usage.cost:.4f}")
        if self._as_json:
            details: Json = {"status": status, "session": session or None, "refused": self._refused}
            if verification := self._changes.verification:
                details["verification"] = {"status": verification.status, "command": verification.command}
            if self.expects_json and ended.text:
                details["output"] = json.loads(ended.text)
            print_json(build_result(ended) | details)
        elif ended.text:
            print(
                escape_control_characters(ended.text) if os.isatty(1) else ended.text, file=sys.__stdout__, flush=True
            )
        return EXIT_CODES[status]

    def _format_progress(self, event: Event) -> str | None:
        match event:
            case events.Notice(text, level):
                return f"warning: {text}" if level == "warning" else text
            case events.StillWaiting(seconds):
                return f"Still waiting for the model, after {seconds:.0f} s."
            case events.Compacting():
                return "Summarising the conversation to make room."
            case events.Retrying(reason, attempt, attempts, seconds):
                return f"{reason} Retry {attempt} of {attempts}" + (f" in {seconds:.0f} s." if seconds else ".")
            case events.Refusal(_, name, _, rules) if rules:
                return f"Refused {name}. To allow it: {' '.join(f'--allow {shlex.quote(rule)}' for rule in rules)}"
            case events.Refusal(_, name, reason):
                return f"Refused {name}: {reason}"
            case _ if self._as_json:
                return None
            case events.ReplyFinished(message) if message.calls:
                return message.text.strip()
            case events.ToolStarted(call_id, _, _, subject):
                self._subjects[event.parent, call_id] = _truncate_to_line(subject)
            case events.ToolFinished(result):
                outcome = result.summary or (_truncate_to_line(result.text) if result.is_error else "done")
                return f"> {result.name} {self._subjects.pop((event.parent, result.call_id))}".rstrip() + f": {outcome}"
        return None


def to_json_event(event: Event) -> Json | None:
    """Convert `event` to the stable `--json` schema, which is independent of the internal event types."""
    match event:
        case events.TextDelta(text):
            return {"type": "text", "text": text}
        case events.ReasoningDelta(text):
            return {"type": "reasoning", "text": text}
        case events.ToolStarted(call_id, name, arguments):
            return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
        case events.ToolFinished(result):
            fields = {"id": result.call_id, "name": result.name, "is_error": result.is_error, "output": result.text}
            return {"type": "tool_result", **fields}
        case events.Retrying(reason, attempt, _, seconds):
            return {"type": "retry", "reason": reason, "attempt": attempt, "seconds": seconds}
        case events.Notice(text, level):
            return {"type": "notice", "level": level, "text": text}
    return None


def _truncate_to_line(text: str) -> str:
    line = " ".join(text[: MAX_SUBJECT_CHARS * 4].split())
    return line if len(line) <= MAX_SUBJECT_CHARS else line[: MAX_SUBJECT_CHARS - 3] + "..."
