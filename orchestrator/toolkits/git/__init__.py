"""The git tools, and GitHub through `gh`."""
