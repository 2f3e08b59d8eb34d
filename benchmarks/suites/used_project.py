"""A repository and a home directory as after long use, in two sizes, for the suites that time commands."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

from PIL import Image

from benchmarks.agents import Orchestrator, write_file
from benchmarks.bench import BenchmarkContext, BenchmarkError
from benchmarks.corpora import DJANGO, Corpus
from benchmarks.harness import AgentHarness
from benchmarks.report import Row
from benchmarks.responses import MODEL
from benchmarks.suites.sessions import _write_session
from benchmarks.suites.teams import ADD, COMMAND, _import_team
from orchestrator.sessions.entries import SessionNamed
from orchestrator.sessions.store import SessionStore
from orchestrator.workspace.paths import Workspace
from tests.mcp.fake_server import build_server_settings
from tests.support.server import FakeServer, Reply, make_call, make_reply

ANSWER = "Ωmega"
"""The reply to every request that has no scripted one."""
EDIT_REPLY = make_call("run_command", command="sh edit_parts.sh")
"""Adds 10 lines to each of `Size.item_count` files."""
REPAIR_REPLY = make_reply("```python\ndef add_numbers(a, b):\n    return a + b\n```")
TIMEOUT_SECONDS = 100


class Size(NamedTuple):
    corpus: Corpus | None
    session_count: int
    message_count: int
    """Of the session named `long`."""
    item_count: int
    """Of edited files, of nodes in the team named `chain`, and of allow rules."""
    extension_count: int
    """Of skills, of Markdown commands, of recipes, and of MCP tools. There are half as many deny rules."""


SMALL, LARGE = Size(None, 5, 40, 5, 2), Size(DJANGO, 5000, 10_000, 1000, 100)


class UsedProject(AgentHarness):
    server: FakeServer

    def run_command(self, line: str, *replies: Reply) -> str:
        """Run `orchestrator` with the arguments in `line`, and return its stdout."""
        self.server.script = list(replies)
        return self.run_program(COMMAND, *shlex.split(line))

    def insert_run_id(self, line: str) -> str:
        """Replace `{run}` with the id of the latest team run."""
        return line.replace("{run}", self.run_command("team runs").split()[0]) if "{run}" in line else line

    def run_program(self, *argv: str) -> str:
        options = {"cwd": self.workspace, "env": self.environment, "timeout": TIMEOUT_SECONDS}
        result = subprocess.run(argv, input="", capture_output=True, text=True, check=False, **options)
        if result.returncode:
            output = (result.stdout + result.stderr)[-2000:]
            raise BenchmarkError(f"{shlex.join(argv)} exited with {result.returncode}. Last output:\n{output}")
        return result.stdout


def compare_sizes(bench: BenchmarkContext, measure: Callable[[UsedProject], dict[str, float]]) -> list[Row]:
    """Return a row for each key that `measure` returns, the slowest first. Each run gets a new project."""

    def take_sample(size: Size) -> dict[str, float]:
        with create_project(bench.cache, size) as project:
            return measure(project)

    small, large = (
        {name: median(sample[name] for sample in samples) for name in samples[0]}
        for samples in bench.collect_samples(take_sample, [SMALL, LARGE], runs=3)
    )
    names = sorted(large, key=large.__getitem__, reverse=True)
    return [Row(f"{name}, large", "ms", large[name], "small", small[name]) for name in names]


@contextmanager
def create_project(cache: Path, size: Size) -> Iterator[UsedProject]:
    with tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as root:
        server = FakeServer()
        try:
            server.models, server.window, server.fallback = [MODEL], 10**7, make_reply(ANSWER)
            project = UsedProject(Orchestrator(cache), Path(root), server)
            _write_repository(project, size, cache)
            _write_configuration(Path(project.environment["HOME"]), size)
            with mock.patch.dict(os.environ, project.environment):
                _write_sessions(SessionStore(Workspace(project.workspace), print), size)
            _import_team(project, "chain", ADD, size.item_count, chained=True)
            yield project
        finally:
            server.stop()


def _write_repository(project: UsedProject, size: Size, cache: Path) -> None:
    root = project.workspace
    if size.corpus:
        shutil.copytree(size.corpus.get_directory(cache), root, dirs_exist_ok=True)
    for number in range(size.item_count):
        write_file(root / f"parts/part_{number}.py", f"def get_part_{number}():\n    return {number}\n")
    write_file(root / "adder.py", "def add_numbers(a, b):\n    return a - b\n")
    write_file(root / "check_adder.py", "from adder import add_numbers\n\nassert add_numbers(1, 2) == 3\n")
    write_file(root / "edit_parts.sh", "for f in parts/*.py; do printf 'X%s = 1\\n' 0 1 2 3 4 5 6 7 8 9 >>$f; done")
    side = int(size.item_count**0.5) * 100
    Image.effect_mandelbrot((side, side), (-2, -1.5, 1, 1.5), 20).save(root / "picture.png")
    write_file(
        Path(project.environment["HOME"], ".gitconfig"),
        "[user]\nname = Benchmark\nemail = benchmark@example.invalid\n[gc]\nauto = 0\n",
    )
    project.run_program("git", "add", "-A")
    project.run_program("git", "commit", "-qm", "Start")


def _write_configuration(home: Path, size: Size) -> None:
    numbers = range(size.extension_count)
    for number in numbers:
        text = f"---\ndescription: Carry out procedure {number}.\n---\n" + "One step of the procedure.\n" * 50
        write_file(home / f".agents/skills/skill-{number}/SKILL.md", text)
        write_file(home / f".minillm/commands/command-{number}.md", text)
        write_file(home / f".minillm/recipes/recipe-{number}.json", json.dumps({"prompt": text}))
    tools = [{"name": f"tool_{n}", "description": f"Tool {n}.", "inputSchema": {"type": "object"}} for n in numbers]
    settings = {
        "allow": [f"run_command(program-{number} *)" for number in range(size.item_count)],
        "deny": [f"read_file(private-{number}/**)" for number in range(size.extension_count // 2)],
        "mcp_servers": {"fake": build_server_settings({"tools": tools, "only": True})},
        "embedding_model": None,
        "verify": False,
        "verify_command": "python3 -B check_adder.py",
    }
    write_file(home / ".minillm/config.json", json.dumps(settings))


def _write_sessions(store: SessionStore, size: Size) -> None:
    _write_session(store, 40)
    original = store.get_latest_log()
    for number in range(size.session_count - 1):
        shutil.copy(original, original.with_stem(f"{original.stem}-{number}"))
    _write_session(store, size.message_count)
    session = store.resume_session(store.get_latest_log())
    session.add_entry(SessionNamed("long"))
    session.close()
