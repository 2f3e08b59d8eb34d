"""The task benchmark's command-line options."""

import argparse
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks.tasks.agents import AGENTS, AgentOptions
from benchmarks.tasks.meter import ProxyOptions
from benchmarks.tasks.task import HALVES


def parse_arguments(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.tasks", description="Run agents on coding tasks, each in a sandbox."
    )
    add = parser.add_argument
    add("--url", required=True, help="a running Chat Completions endpoint; its key is read from LLM_API_KEY")
    add("--model", help="the model's name (default: the server's first)")
    add("--tasks", type=Path, metavar="FILE", help="a JSONL task file (default: the built-in tasks)")
    add("--half", "--set", choices=HALVES, help="run only this half")
    add("--kind", nargs="+", action="extend", help="run only these kinds")
    add("--name", "--only", nargs="+", action="extend", help="run only these tasks")
    add("--agents", nargs="+", choices=AGENTS, default=["orchestrator"], help="default: orchestrator")
    add("--seconds", type=float, default=ProxyOptions.seconds, help="timeout per task (default: %(default)s)")
    add(
        "--executable",
        type=_find_executable,
        default=str(Path(sys.executable).with_name("orchestrator")),
        help="the orchestrator executable (default: this environment's)",
    )
    add("--settings", type=_parse_settings, default={}, metavar="JSON", help="Orchestrator's user settings")
    add("--output", type=Path, metavar="DIRECTORY", help="receives each attempt's output, diff and requests")
    add("--context-window", type=int, default=AgentOptions.context_window, help="for peers (default: %(default)s)")
    add("--tokens", type=int, help="prompt and completion token limit per task")
    add("--reply-tokens", type=int, help="override every request's reply token limit")
    add("--temperature", type=float, help="override every request's temperature")
    add("--cache", type=Path, default=Path.home() / ".cache/orchestrator-bench", help="holds peers and corpora")
    arguments = parser.parse_args(argv)
    if not arguments.url.startswith(("http://", "https://")):
        parser.error("--url must be like http://localhost:8080/v1")
    if arguments.seconds <= 0:
        parser.error("--seconds must be positive")
    return arguments


def _find_executable(name: str) -> Path:
    if path := shutil.which(name):
        return Path(path).resolve()
    raise argparse.ArgumentTypeError(f"{name} is not an executable")


def _parse_settings(text: str) -> dict[str, Any]:
    try:
        settings = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"invalid JSON: {error}") from error
    if not isinstance(settings, dict):
        raise argparse.ArgumentTypeError("expected a JSON object")
    return settings
