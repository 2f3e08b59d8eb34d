"""Append-only session logs, and the conversation state derived from them."""
