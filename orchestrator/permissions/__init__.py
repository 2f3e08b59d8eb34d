"""Authorize tool calls from their declared effects."""
