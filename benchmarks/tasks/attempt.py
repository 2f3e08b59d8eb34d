"""Run one agent on one task."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.tasks.agents import AGENTS, AgentOptions
from benchmarks.tasks.meter import ProxyOptions, TokenUsage, run_metering_proxy
from benchmarks.tasks.repository import create_repository, read_diff, run_judge
from benchmarks.tasks.sandbox import CommandResult, Sandbox
from benchmarks.tasks.task import Task


@dataclass(frozen=True)
class Attempt:
    agent: str
    task: Task
    agent_result: CommandResult
    judge_result: CommandResult
    diff: str
    usage: TokenUsage

    @property
    def is_solved(self) -> bool:
        return self.judge_result.exit_code == 0 and bool(re.search(self.task.judge.answer, self.agent_result.stdout))

    def save_artifacts(self, output_directory: Path) -> None:
        directory = output_directory / self.agent / self.task.name
        directory.mkdir(parents=True, exist_ok=True)
        summary: dict[str, object] = {"solved": self.is_solved, "exit_code": self.agent_result.exit_code}
        summary |= {"seconds": round(self.agent_result.seconds, 1), "kind": self.task.kind, "prompt": self.task.prompt}
        artifacts = {
            "stdout.txt": self.agent_result.stdout,
            "stderr.txt": self.agent_result.stderr,
            "changes.diff": self.diff,
            "judge.txt": self.judge_result.stdout + self.judge_result.stderr,
            "requests.jsonl": "".join(json.dumps(body) + "\n" for body in self.usage.request_bodies),
            "result.json": json.dumps(summary) + "\n",
        }
        for name, text in artifacts.items():
            (directory / name).write_bytes(text.encode())


def run_attempt(
    agent: str, task: Task, sandbox: Sandbox, options: AgentOptions, proxy_options: ProxyOptions
) -> Attempt:
    base_commit = create_repository(task, sandbox, options.cache)
    with run_metering_proxy(proxy_options) as proxy:
        command, variables = AGENTS[agent](options, sandbox, proxy.url, task.prompt)
        agent_result = sandbox.run_command(command, proxy_options.seconds, variables)
    diff = read_diff(sandbox, base_commit)
    return Attempt(agent, task, agent_result, run_judge(task, sandbox, options.cache), diff, proxy.usage)
