"""Static analysis of shell commands. Imported only when a command must be analyzed."""
