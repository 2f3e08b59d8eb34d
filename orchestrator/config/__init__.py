"""Settings, their sources, and workspace trust."""
