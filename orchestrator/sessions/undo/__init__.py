"""Undo, redo and rewind: record how files change in one history for each workspace, and revert those changes."""
