"""Render events and text as styled lines, independently of the prompt_toolkit application."""
