"""Orchestrator: a coding agent for the terminal."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Imported on first access, so that CLI start-up loads neither the plugin API nor the Python API.
_PUBLIC = {
    "tool": "tools.definition",
    "command": "tools.plugins",
    "ToolContext": "tools.context",
    "ToolResult": "tools.definition",
    **dict.fromkeys(("Agent", "Result"), "runtime.api"),
    **dict.fromkeys(("Answer", "ApprovalRequest"), "protocol.approval"),
    **dict.fromkeys(("OrchestratorError", "UsageError", "ModelError", "LimitReached", "ToolError"), "protocol.errors"),
    **dict.fromkeys(("Read", "Write", "Remove", "Run", "Fetch", "GitChange"), "protocol.effects"),
}

if TYPE_CHECKING:
    from orchestrator.protocol.approval import Answer as Answer
    from orchestrator.protocol.approval import ApprovalRequest as ApprovalRequest
    from orchestrator.protocol.effects import Fetch as Fetch
    from orchestrator.protocol.effects import GitChange as GitChange
    from orchestrator.protocol.effects import Read as Read
    from orchestrator.protocol.effects import Remove as Remove
    from orchestrator.protocol.effects import Run as Run
    from orchestrator.protocol.effects import Write as Write
    from orchestrator.protocol.errors import LimitReached as LimitReached
    from orchestrator.protocol.errors import ModelError as ModelError
    from orchestrator.protocol.errors import OrchestratorError as OrchestratorError
    from orchestrator.protocol.errors import ToolError as ToolError
    from orchestrator.protocol.errors import UsageError as UsageError
    from orchestrator.runtime.api import Agent as Agent
    from orchestrator.runtime.api import Result as Result
    from orchestrator.tools.context import ToolContext as ToolContext
    from orchestrator.tools.definition import ToolResult as ToolResult
    from orchestrator.tools.definition import tool as tool
    from orchestrator.tools.plugins import command as command
else:

    def __getattr__(name: str) -> object:
        if name not in _PUBLIC:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
