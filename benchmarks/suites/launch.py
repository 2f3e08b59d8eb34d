"""Time from launch to the first request to the model."""

import subprocess
import sys
import time
from statistics import median

from benchmarks import peers
from benchmarks.agents import Codex, CodexBinary, Orchestrator
from benchmarks.bench import BenchmarkContext
from benchmarks.harness import create_harnesses
from benchmarks.report import Row, Target

PEERS = [peers.CODEX]
LIBRARIES = ("argparse, asyncio, h11, msgspec", "argparse, msgspec, prompt_toolkit")
"""What the first request and the full input import. Their time is a lower bound that no change to our code moves."""


def run_suite(bench: BenchmarkContext) -> list[Row]:
    with create_harnesses(Orchestrator(bench.cache), Codex(bench.cache), CodexBinary(bench.cache)) as harnesses:
        orchestrator, codex, binary = map(
            median, bench.collect_samples(lambda harness: harness.run_turn().launch_ms, harnesses, runs=11)
        )
    import_times = map(median, bench.collect_samples(_time_imports, LIBRARIES, runs=11))
    return [
        Row("launch to first request", "ms", orchestrator, "codex", codex, Target(0.5)),
        Row("launch to first request", "ms", orchestrator, "codex binary", binary),
        *(Row(f"Python importing {names}", "ms", ms) for names, ms in zip(LIBRARIES, import_times, strict=True)),
    ]


def _time_imports(names: str) -> float:
    # As in the command, garbage collection is deferred. `_exit` skips the interpreter's shutdown.
    code = f"import gc, os; gc.disable(); import {names}; os._exit(0)"
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], env={}, check=True)
    return (time.perf_counter() - started) * 1000
