"""Types shared by all layers: messages, events, effects, approvals and errors."""
