"""Tool definitions, and the validation, authorization and execution of tool calls."""
