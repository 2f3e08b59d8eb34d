"""Print a subcommand's diagnostics and JSON."""

import json
import sys

from orchestrator.protocol.text import escape_control_characters


def print_stderr(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value), file=sys.__stdout__, flush=True)
