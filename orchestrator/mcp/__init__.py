"""MCP client. The SDK takes 0.6 s to import, so only `session` and its dependencies may import it."""
