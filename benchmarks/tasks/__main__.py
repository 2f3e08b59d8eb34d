"""The command line: `python -m benchmarks.tasks --url URL --tasks FILE`."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import httpx2

from benchmarks import peers
from benchmarks.bench import BenchmarkError
from benchmarks.tasks.agents import AgentOptions
from benchmarks.tasks.arguments import parse_arguments
from benchmarks.tasks.attempt import Attempt, run_attempt
from benchmarks.tasks.meter import ProxyOptions
from benchmarks.tasks.results import format_attempt, render_summary
from benchmarks.tasks.sandbox import Sandbox
from benchmarks.tasks.task import Task, load_builtin_tasks, load_tasks

TASK_PYTHON = peers.PythonPeer("task-python", ("pytest", "pytest-cov", "pytz", "whatever", "pyyaml"))
_COMPILE_SCRIPT = """\
import compileall, orchestrator, sysconfig
for directory in (*orchestrator.__path__, sysconfig.get_path("purelib")):
    compileall.compile_dir(directory, quiet=2)
"""


def select_tasks(arguments: argparse.Namespace) -> list[Task]:
    tasks = selected = load_tasks(arguments.tasks) if arguments.tasks else load_builtin_tasks()
    filters = {"half": arguments.half and [arguments.half], "kind": arguments.kind, "name": arguments.name}
    for attribute, values in filters.items():
        if values:
            choices = dict.fromkeys(getattr(task, attribute) for task in tasks)
            if unknown := [value for value in values if value not in choices]:
                raise BenchmarkError(f"no task has {attribute} {', '.join(unknown)}; choose from {', '.join(choices)}")
            selected = [task for task in selected if getattr(task, attribute) in values]
    if not selected:
        raise BenchmarkError("no task matches --half, --kind and --name together")
    return selected


def fetch_model_name(url: str, key: str) -> str:
    try:
        response = httpx2.get(f"{url.rstrip('/')}/models", headers={"Authorization": f"Bearer {key}"} if key else {})
        return str(response.raise_for_status().json()["data"][0]["id"])
    except (httpx2.HTTPError, ValueError, LookupError) as error:
        raise BenchmarkError(f"could not list the models at {url}: {error}") from error


def install_dependencies(tasks: list[Task], agents: list[str], options: AgentOptions) -> None:
    if missing := [name for name in ("bwrap", "prlimit", "git") if not shutil.which(name)]:
        raise BenchmarkError(f"the task benchmark needs {', '.join(missing)} on PATH")
    options.cache.mkdir(parents=True, exist_ok=True)
    selected_peers = [peer for name, peer in (("pi", peers.PI), ("aider", peers.AIDER)) if name in agents]
    for dependency in (TASK_PYTHON, *selected_peers, *(task.corpus for task in tasks if task.corpus)):
        dependency.ensure_installed(options.cache)
    # Python cannot cache bytecode on a read-only mount, so every attempt would otherwise compile its imports.
    if "orchestrator" in agents and (python := options.executable.with_name("python")).exists():
        subprocess.run([python, "-I", "-c", _COMPILE_SCRIPT], capture_output=True, check=False)


def run_attempts(arguments: argparse.Namespace) -> Iterator[Attempt]:
    """Run each task with each agent, interleaved so that changes in system load affect all agents equally."""
    tasks, key, cache = select_tasks(arguments), os.environ.get("LLM_API_KEY", ""), arguments.cache.resolve()
    model = arguments.model or fetch_model_name(arguments.url, key)
    options = AgentOptions(cache, arguments.executable, model, arguments.settings, arguments.context_window)
    limits = arguments.seconds, arguments.tokens, arguments.reply_tokens
    proxy_options = ProxyOptions(arguments.url, key, arguments.temperature, *limits)
    install_dependencies(tasks, arguments.agents, options)
    # Task files contain the judges and the solutions.
    task_files = [arguments.tasks.resolve()] if arguments.tasks else list(Path(__file__).parent.glob("*.toml"))
    for task in tasks:
        for agent in arguments.agents:
            with tempfile.TemporaryDirectory(prefix="task-", ignore_cleanup_errors=True) as directory:
                sandbox = Sandbox(
                    Path(directory), TASK_PYTHON.get_program_path(cache), [options.executable], task_files
                )
                yield run_attempt(agent, task, sandbox, options, proxy_options)


def main(argv: list[str] | None = None) -> int:
    arguments, attempts = parse_arguments(argv), []
    try:
        for attempt in run_attempts(arguments):
            attempts.append(attempt)
            print(format_attempt(attempt), flush=True)
            if arguments.output:
                attempt.save_artifacts(arguments.output)
            # A start-up failure or an unreachable server must not be reported as a score.
            if attempt.agent_result.exit_code is not None and not attempt.usage.is_server_reached:
                output = attempt.agent_result.stdout + attempt.agent_result.stderr
                raise BenchmarkError(f"{attempt.agent} exited without reaching {arguments.url}. Output:\n{output}")
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"\n{render_summary(attempts)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
