"""The agent loop: model requests, tool calls and context management."""
