"""Each agent's configuration and command for one task."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.agents import write_file, write_pi_config
from benchmarks.tasks.sandbox import Sandbox

Invocation = tuple[list[str], dict[str, str]]
"""A command and its environment variables."""


@dataclass(frozen=True)
class AgentOptions:
    cache: Path
    executable: Path
    model: str
    settings: dict[str, Any] = field(default_factory=dict)
    context_window: int = 16_384


def configure_orchestrator(options: AgentOptions, sandbox: Sandbox, url: str, prompt: str) -> Invocation:
    if options.settings:
        write_file(sandbox.home / ".minillm/config.json", json.dumps(options.settings))
    return [str(options.executable), "--yolo", "-p", prompt], {"LLM_API_BASE": url, "LLM_MODEL": options.model}


def configure_pi(options: AgentOptions, sandbox: Sandbox, url: str, prompt: str) -> Invocation:
    variables = write_pi_config(sandbox.home, url, options.model, options.context_window)
    return [str(peers.PI.get_executable(options.cache)), "-p", prompt], variables


def configure_aider(options: AgentOptions, sandbox: Sandbox, url: str, prompt: str) -> Invocation:
    # The judge's command may contain hidden assertions, so aider gets the project's own.
    test_command = "npm test" if (sandbox.workspace / "package.json").exists() else "python -m pytest -q"
    model = f"openai/{options.model}"
    # Without local metadata, aider tries to download it.
    metadata = {model: {"max_input_tokens": options.context_window, "litellm_provider": "openai", "mode": "chat"}}
    write_file(sandbox.home / ".aider.model.metadata.json", json.dumps(metadata))
    command = [str(peers.AIDER.get_program_path(options.cache, "aider")), "--model", model, "--openai-api-base", url]
    command += ["--yes-always", "--no-check-update", "--analytics-disable", "--no-show-release-notes"]
    command += ["--no-gitignore"]  # Editing .gitignore would fail a judge that requires an unchanged repository.
    command += ["--test-cmd", test_command, "--auto-test", f"--message={prompt}"]
    return command, {"OPENAI_API_KEY": "unused", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


AGENTS: dict[str, Callable[[AgentOptions, Sandbox, str, str], Invocation]] = {
    "orchestrator": configure_orchestrator,
    "pi": configure_pi,
    "aider": configure_aider,
}
