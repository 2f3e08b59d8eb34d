"""Time to resume a long session and to search many, and undo overhead per turn in Django's repository."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

from benchmarks.agents import Orchestrator
from benchmarks.bench import BenchmarkContext
from benchmarks.corpora import DJANGO
from benchmarks.harness import AgentHarness, create_harnesses
from benchmarks.report import Row, Target
from orchestrator.protocol.effects import Run, Write
from orchestrator.protocol.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.options import LaunchOptions
from orchestrator.sessions.entries import MessagesPruned, TurnStarted
from orchestrator.sessions.store import SessionStore
from orchestrator.workspace.paths import Workspace

PEERS = [DJANGO]
MESSAGE_COUNT = 10_000
SESSION_COUNT = 5000
SEARCHED_MESSAGE_COUNT = 40
WORKSPACE_COUNT = 20
EDITED_PATHS = ("django/urls/base.py", "django/db/models/query.py", "tests/runtests.py")


class ResumingOrchestrator(Orchestrator):
    def write_config(self, home: Path, workspace: Path, url: str) -> dict[str, str]:
        (home / ".minillm").mkdir()
        (home / ".minillm/config.json").write_text('{"context_window": 10000000}')  # Prevents compaction.
        with mock.patch.dict(os.environ, HOME=str(home)):
            _write_session(SessionStore(Workspace(workspace), print), MESSAGE_COUNT)
        return super().write_config(home, workspace, url)

    def build_headless_command(self, prompt: str) -> list[str]:
        return [*super().build_headless_command(prompt), "--continue"]


def run_suite(bench: BenchmarkContext) -> list[Row]:
    with create_harnesses(ResumingOrchestrator(bench.cache)) as (harness,):
        resume = median(harness.run_turn().launch_ms for _ in range(bench.runs or 5))
        with mock.patch.dict(os.environ, harness.environment):
            _commit_django(bench, harness)
            undo = median(asyncio.run(_measure_undo_overhead_ms(harness.workspace)) for _ in range(bench.runs or 9))
            cold_undo = median(_measure_cold_undo_overhead_ms(harness.workspace) for _ in range(bench.runs or 5))
    return [
        Row(f"resume {MESSAGE_COUNT:,} messages, to first request", "ms", resume, target=Target(1000, relative=False)),
        Row("undo's bookkeeping for a turn in Django", "ms", undo, target=Target(100, relative=False)),
        Row("undo's bookkeeping for a turn in Django, after git's index changed", "ms", cold_undo),
        *measure_search(bench.runs or 5),
    ]


def measure_search(run_count: int) -> list[Row]:
    """Time the whole `sessions --all --grep` process, with a warm page cache."""
    rows = []
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home):
        stores = [SessionStore(Workspace(tempfile.mkdtemp(dir=home)), print) for _ in range(WORKSPACE_COUNT)]
        for index in range(SESSION_COUNT):
            _write_session(stores[index % WORKSPACE_COUNT], SEARCHED_MESSAGE_COUNT, f"Ticket {index} is closed.")
        for label, query, match_count in (
            ("one matches", "ticket 77 is", 1),
            ("all match", "is closed", SESSION_COUNT),
        ):
            elapsed_ms = median(_time_search_ms(home, query, match_count) for _ in range(run_count))
            name = f"search {SESSION_COUNT:,} sessions, {label}"
            rows.append(Row(name, "ms", elapsed_ms, target=Target(1000, relative=False)))
    return rows


def _time_search_ms(directory: str, query: str, expected_count: int) -> float:
    started = time.perf_counter()
    argv = [sys.executable, "-m", "orchestrator", "sessions", "--all", "--grep", query]
    output = subprocess.check_output(argv, cwd=directory, text=True)
    elapsed_ms = (time.perf_counter() - started) * 1000
    if (match_count := output.lower().count(query)) != expected_count:
        raise RuntimeError(f"Searching for {query!r} found {match_count} sessions, expected {expected_count}.")
    return elapsed_ms


def _write_session(store: SessionStore, message_count: int, last_prompt: str = "") -> None:
    session = store.create_session()
    for turn in range(1, message_count // 4 + 1):
        session.add_entry(TurnStarted(turn))
        session.add_entry(UserMessage(f"Look at file {turn}."))
        session.add_entry(AssistantMessage(calls=(ToolCall(f"c{turn}", "read_file", f'{{"path": "{turn}.py"}}'),)))
        session.add_entry(
            ToolMessage(f"c{turn}", "read_file", "a line of ordinary source code\n" * 40, seen={f"/{turn}": ""})
        )
        session.add_entry(AssistantMessage("It is in good order. " * 10))
        if turn % 250 == 0:
            session.add_entry(MessagesPruned(20))
    if last_prompt:
        session.add_entry(UserMessage(last_prompt))
    session.close()


def _commit_django(bench: BenchmarkContext, harness: AgentHarness) -> None:
    shutil.copytree(DJANGO.get_directory(bench.cache), harness.workspace, dirs_exist_ok=True)
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
    for arguments in (["add", "."], [*identity, "commit", "-qm", "Django"]):
        subprocess.run(["git", *arguments], cwd=harness.workspace, check=True)


def _measure_cold_undo_overhead_ms(root: Path) -> float:
    (root / ".git/index").touch()  # The snapshot of the previous turn cannot be reused.
    return asyncio.run(_measure_undo_overhead_ms(root))


async def _measure_undo_overhead_ms(root: Path) -> float:
    """Time only the undo recording for three edits, each followed by a command."""
    async with SessionController(LaunchOptions(Workspace(root)), print) as controller:
        controller.session.add_entry(TurnStarted(1))
        started = time.perf_counter()
        for name in EDITED_PATHS:
            for effect in Write(name), Run("a command"):
                async with controller.undo.record_turn_call(controller.session, [effect]):
                    with (root / name).open("a") as file:
                        file.write("# Edited.\n")
        await controller.undo.flush()
        return (time.perf_counter() - started) * 1000
