"""Qualified names for MCP tools."""

import re


def qualify_tool_name(server: str, tool: str) -> str:
    """Return `server__tool`, with underscores replacing characters that are invalid in a permission rule."""
    return re.sub(r"[^\w.-]", "_", f"{server}__{tool}")
