"""The task format, and the loaders for a JSONL file and for the built-in tasks."""

import json
import shlex
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.bench import BenchmarkError
from benchmarks.corpora import Corpus

HALVES = ("tuning", "reported")
_BUILTIN_TEST_PRELUDE = """\
import json, os, subprocess, sys
from pathlib import Path
def read(path): return Path(path).read_text()
def output(*command): return subprocess.check_output(command, text=True).strip()
"""


@dataclass(frozen=True)
class Judge:
    """The hidden check. docs/task-benchmark.md describes the fields."""

    command: str
    files: dict[str, str] = field(default_factory=dict)
    restore: list[str] = field(default_factory=list)
    answer: str = ""


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    half: str
    prompt: str
    judge: Judge
    files: dict[str, str] = field(default_factory=dict)
    corpus: Corpus | None = None
    plant: list[str] | None = None
    setup: str = ""
    """Shell commands that follow the first commit."""


def load_tasks(path: Path) -> list[Task]:
    """Read a JSONL file. Within each kind, tasks alternate between the halves, starting with `tuning`."""
    tasks, kind_counts, name_counts = [], Counter[str](), Counter[str]()
    for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            name_counts[name := entry["name"]] += 1
            if name_counts[name] > 1:  # Artifacts are saved by name.
                entry["name"] = f"{name}.{name_counts[name]}"
            tasks.append(_parse_task(entry, HALVES[kind_counts[entry["kind"]] % 2]))
        except (ValueError, TypeError, KeyError) as error:
            raise BenchmarkError(f"{path}:{line_number}: invalid task: {error!r}") from error
        kind_counts[entry["kind"]] += 1
    return tasks


def _parse_task(entry: dict[str, Any], half: str) -> Task:
    corpus = Corpus(**entry["corpus"]) if entry.get("corpus") else None
    optional_fields = {key: entry[key] for key in ("files", "plant", "setup") if key in entry}
    judge = Judge(**entry["judge"])
    return Task(entry["name"], entry["kind"], half, entry["prompt"], judge, corpus=corpus, **optional_fields)


def read_builtin_entries(half: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{half}.toml").read_text())


def load_builtin_tasks() -> list[Task]:
    tasks = []
    for half in HALVES:
        for name, entry in read_builtin_entries(half).items():
            judge = Judge(shlex.join(["python", "-c", _BUILTIN_TEST_PRELUDE + entry["test"]]))
            setup = entry.get("setup", "")
            tasks.append(Task(name, entry["kind"], half, entry["prompt"], judge, entry["files"], setup=setup))
    return tasks
