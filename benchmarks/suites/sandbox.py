"""Sandbox overhead per command, in an empty workspace and in Django's source tree."""

import asyncio
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.bench import BenchmarkContext, BenchmarkError
from benchmarks.corpora import DJANGO
from benchmarks.report import Row, Target
from orchestrator.process.manager import Processes
from orchestrator.sandbox.bubblewrap import probe_sandbox
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.platform import get_shell_command

PEERS = [DJANGO]


def run_suite(bench: BenchmarkContext) -> list[Row]:
    if problem := probe_sandbox():
        raise BenchmarkError(problem)
    with TemporaryDirectory() as home, TemporaryDirectory() as empty, patch.dict("os.environ", HOME=home):
        return [
            *_measure_overhead(bench, "empty workspace", Path(empty)),
            *_measure_overhead(bench, "Django", DJANGO.get_directory(bench.cache)),
        ]


def _measure_overhead(bench: BenchmarkContext, name: str, root: Path) -> list[Row]:
    workspace = Workspace(root)
    processes = Processes(workspace, ())

    async def time_command(sandboxed: bool) -> float:
        started = time.perf_counter()
        process = await processes.start([*get_shell_command(), "true"], workspace.root, sandboxed=sandboxed)
        await process.wait()
        if process.exit_code:
            raise BenchmarkError(process.output.take(1000))
        return (time.perf_counter() - started) * 1000

    with asyncio.Runner() as loop:
        try:
            first = loop.run(time_command(True))
            inside, outside = bench.collect_samples(lambda side: loop.run(time_command(side)), [True, False], runs=100)
        finally:
            loop.run(processes.close())
    return [
        Row(f"added to a command, {name}", "ms", median(inside) - median(outside), target=Target(15, relative=False)),
        Row(f"added to the first command, {name}", "ms", first - median(outside)),
    ]
