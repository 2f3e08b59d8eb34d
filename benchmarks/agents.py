"""Per-agent adapters: configuration, launch command and tool call formats."""

import json
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from benchmarks import peers
from benchmarks.responses import CONTEXT_WINDOW, MODEL, Call


@dataclass(frozen=True)
class Agent(ABC):
    cache: Path

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @abstractmethod
    def write_config(self, home: Path, workspace: Path, url: str) -> dict[str, str]:
        """Write the agent's settings under `home`, and return the environment variables that it needs."""

    @abstractmethod
    def build_headless_command(self, prompt: str) -> list[str]:
        """Return the command for one turn, with approvals and the sandbox disabled."""

    @abstractmethod
    def build_read_call(self, path: str) -> Call: ...

    @abstractmethod
    def build_shell_call(self, command: str) -> Call: ...


class Orchestrator(Agent):
    def write_config(self, home: Path, workspace: Path, url: str) -> dict[str, str]:
        return {"LLM_API_BASE": url, "LLM_MODEL": MODEL}

    def build_headless_command(self, prompt: str) -> list[str]:
        return [str(Path(sys.executable).with_name("orchestrator")), "--yolo", "-p", prompt]

    def build_read_call(self, path: str) -> Call:
        return Call("read_file", {"path": path})

    def build_shell_call(self, command: str) -> Call:
        return Call("run_command", {"command": command})


class Pi(Agent):
    def write_config(self, home: Path, workspace: Path, url: str) -> dict[str, str]:
        return write_pi_config(home, url, MODEL, CONTEXT_WINDOW)

    def build_headless_command(self, prompt: str) -> list[str]:
        return [str(peers.PI.get_executable(self.cache)), "-p", prompt]

    def build_read_call(self, path: str) -> Call:
        return Call("read", {"path": path})

    def build_shell_call(self, command: str) -> Call:
        return Call("bash", {"command": command})


class Codex(Agent):
    def write_config(self, home: Path, workspace: Path, url: str) -> dict[str, str]:
        settings = [
            f'model = "{MODEL}"',
            'model_provider = "scripted"',
            'approval_policy = "never"',
            'sandbox_mode = "danger-full-access"',
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            f'projects.{json.dumps(str(workspace))}.trust_level = "trusted"',
            "[model_providers.scripted]",
            'name = "scripted"',
            f'base_url = "{url}"',
            'wire_api = "responses"',
            'env_key = "SCRIPTED_API_KEY"',
        ]
        write_file(home / ".codex/config.toml", "\n".join(settings))
        return {"SCRIPTED_API_KEY": "unused"}

    def build_headless_command(self, prompt: str) -> list[str]:
        return [str(self.get_executable()), "exec", prompt]

    def get_executable(self) -> Path:
        return peers.CODEX.get_executable(self.cache)

    def build_read_call(self, path: str) -> Call:
        return self.build_shell_call(f"cat {path}")  # codex has no read tool.

    def build_shell_call(self, command: str) -> Call:
        return Call("exec_command", {"cmd": command})


class CodexBinary(Codex):
    """The native codex binary, without npm's Node.js launcher."""

    def get_executable(self) -> Path:
        return next(path for path in peers.CODEX.get_directory(self.cache).glob("**/vendor/**/codex") if path.is_file())


def write_pi_config(home: Path, url: str, model: str, context_window: int) -> dict[str, str]:
    """Write pi's settings under `home`, and return the environment variables that it needs."""
    models = [{"id": model, "contextWindow": context_window}]
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "unused", "models": models}
    write_file(home / ".pi/agent/models.json", json.dumps({"providers": {"scripted": provider}}))
    write_file(home / ".pi/agent/settings.json", json.dumps({"defaultProvider": "scripted", "defaultModel": model}))
    return {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
