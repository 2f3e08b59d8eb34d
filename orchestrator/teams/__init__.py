"""Teams: acyclic graphs of Python nodes that call models and tools, using the agent's loop, gate and log."""
