"""The REPL entry point. Start-up has three stages, all of which accept keyboard input.

A minimal prompt is shown while prompt_toolkit loads, and the full editor while rich and the controller load.
"""

import sys
from importlib import import_module

from orchestrator.protocol.errors import UsageError
from orchestrator.repl.startup_prompt import show_startup_prompt
from orchestrator.runtime.options import LaunchOptions


def run_repl(launch: LaunchOptions) -> int:
    if sys.stdin is None or not sys.stdin.isatty():
        raise UsageError('The REPL needs a terminal, and stdin is not one. For piped input, use -p "PROMPT".')
    with show_startup_prompt(lambda: import_module("orchestrator.repl.application")) as startup_state:
        from orchestrator.repl.application import run_application

        return run_application(launch, startup_state)
