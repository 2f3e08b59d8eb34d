"""Watch the workspace for file changes."""
