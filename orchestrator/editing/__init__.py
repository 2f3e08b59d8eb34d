"""Text edits, diffs and syntax checks."""
