"""Run scripted turns of an agent with a temporary home directory, workspace and model server."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.agents import Agent
from benchmarks.bench import BenchmarkError
from benchmarks.responses import Call
from benchmarks.server import Playback, ScriptedServer, run_server

TURN_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Step:
    """A tool call, and text that appears in the next request only if the call succeeded."""

    call: Call
    expected_text: str


@dataclass(frozen=True)
class TurnResult:
    launch_ms: float
    steps_ms: list[float]
    last_request: bytes


class AgentHarness:
    def __init__(self, agent: Agent, root: Path, server: ScriptedServer) -> None:
        self.agent, self.server = agent, server
        self.workspace, home = root / "work", root / "home"
        self.workspace.mkdir()
        home.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        self.environment |= agent.write_config(home, self.workspace, server.url)
        subprocess.run(["git", "init", "--quiet"], cwd=self.workspace, env=self.environment, check=True)

    def create_read_step(self, number: int) -> Step:
        """Create a distinct call for each `number`, because an agent may abort on repeated calls."""
        name, expected_text = f"note_{number}.txt", f"Contents of note {number}."
        (self.workspace / name).write_text(f"{expected_text}\n" + "A line of an ordinary text file.\n" * 9)
        return Step(self.agent.build_read_call(name), expected_text)

    def create_command_step(self, number: int) -> Step:
        # The quotes keep the output from also appearing in the call.
        return Step(self.agent.build_shell_call(f"echo Output of 'command' {number}."), f"Output of command {number}.")

    def run_turn(self, steps: Sequence[Step] = (), inspect: Callable[[int], None] = lambda pid: None) -> TurnResult:
        """Run one headless turn. `inspect` is called with the agent's pid while it waits for the final reply."""
        playback = self.server.playback = Playback([*(step.call for step in steps), "Done."])
        playback.before_last_reply = lambda: inspect(process.pid)
        # A file, because draining a pipe would compete with the server's thread.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            started = time.perf_counter()
            with self._start_agent(output.fileno()) as process:
                try:
                    process.wait(TURN_TIMEOUT_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
            if failure := _find_turn_failure(process.returncode, playback, steps):
                output.seek(0)
                raise BenchmarkError(f"{self.agent.name} {failure}. Last output:\n{output.read()[-2000:]}")
        gaps = zip(playback.response_times, playback.request_times[1:], strict=False)
        steps_ms = [(received - answered) * 1000 for answered, received in gaps]
        return TurnResult((playback.request_times[0] - started) * 1000, steps_ms, playback.last_request)

    def _start_agent(self, output: int) -> subprocess.Popen[bytes]:
        command = self.agent.build_headless_command("go")
        try:
            return subprocess.Popen(
                command,
                cwd=self.workspace,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        except FileNotFoundError:
            raise BenchmarkError(f"{command[0]} is not installed") from None


@contextmanager
def create_harnesses(*agents: Agent) -> Iterator[list[AgentHarness]]:
    """Yield a harness per agent, after an untimed turn that compiles bytecode and runs first-run setup."""
    with ExitStack() as stack:
        harnesses = []
        for agent in agents:
            root = stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True))
            harness = AgentHarness(agent, Path(root), stack.enter_context(run_server()))
            harness.run_turn([harness.create_read_step(0), harness.create_command_step(0)])
            harnesses.append(harness)
        yield harnesses


def _find_turn_failure(exit_code: int, playback: Playback, steps: Sequence[Step]) -> str | None:
    """Return why the turn is invalid, or None. A failed turn is often faster and would skew the results."""
    if exit_code:
        return f"exited with {exit_code}"
    if len(playback.request_times) != len(playback.replies):
        return f"made {len(playback.request_times)} of {len(playback.replies)} requests"
    for step in steps:
        if step.expected_text.encode() not in playback.last_request:
            return f"omitted the result of {step.call} from its last request"
    return None
