"""The remedy that ends an error message, worded for the front end that this process runs.

It is selected when the error is created, because events and run logs carry only the error's text.
"""

from enum import Enum

_is_canvas = False


def enable_canvas_advice() -> None:
    global _is_canvas
    _is_canvas = True


class Advice(Enum):
    """Each value is the terminal's text and the canvas's text. `str` returns the one that applies."""

    ADD_SERVER = (
        "Set LLM_API_BASE to its URL (such as http://localhost:8080/v1), "
        "or type /setup in `orchestrator` for interactive setup.",
        "Add a provider in Settings.",
    )
    ADD_PROVIDER = (
        "Add it to `providers` in the settings, or choose another model.",
        "Add the provider in Settings, or choose another model.",
    )
    CHECK_ADDRESS = "Check LLM_API_BASE.", "Check the provider's address."
    CHECK_KEY = "Check LLM_API_KEY.", "Check the provider's key."
    CHECK_KEY_ACCESS = (
        "Check LLM_API_KEY, and that it may use this model.",
        "Check the provider's key, and that it may use this model.",
    )
    CHECK_MODEL_AND_ADDRESS = (
        "Check the model's name and LLM_API_BASE, which usually ends in /v1.",
        "Check the model's name and the provider's address, which usually ends in /v1.",
    )
    CHOOSE_MODEL = (
        "Choose a model with --model or LLM_MODEL.",
        "Choose a model above the chat, or for the designer and the nodes in Settings.",
    )
    LOAD_MODEL = "Load one there, or name it with --model or LLM_MODEL.", "Load one there, or name it in Settings."
    MATCH_REDIRECT = "Set LLM_API_BASE to match.", "Change the provider's address to match."
    SIGN_IN_PROVIDER = (
        "Sign in: type /login {name} in `orchestrator`, or use the canvas's Settings.",
        "Sign in to {name} in Settings.",
    )
    SIGN_IN_SERVER = "type /mcp login {name}, or use the canvas's Settings", "sign in to it in Settings"

    def __str__(self) -> str:
        terminal_text, canvas_text = self.value
        return canvas_text if _is_canvas else terminal_text

    def format_text(self, name: str) -> str:
        return str(self).format(name=name)
