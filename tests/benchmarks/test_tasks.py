"""Test the task benchmark with a real sandbox and a scripted model server."""

import json
import sys
from pathlib import Path

import pytest

from benchmarks.corpora import Corpus
from benchmarks.tasks.__main__ import TASK_PYTHON, main
from benchmarks.tasks.repository import create_repository, run_judge
from benchmarks.tasks.sandbox import Sandbox
from benchmarks.tasks.task import load_builtin_tasks, load_tasks, read_builtin_entries
from orchestrator.sandbox.bubblewrap import probe_sandbox
from tests.support.server import make_call, make_reply

pytestmark = pytest.mark.skipif(bool(probe_sandbox()), reason="needs bubblewrap")

CORPUS = {"registry": "pypi", "name": "sample", "version": "1.0"}
PLANTED_TASK = {
    "name": "limit",
    "kind": "planted",
    "prompt": "Hello.",
    "corpus": CORPUS,
    "plant": ["limit.txt", "10", "11"],
    "judge": {"restore": ["check"], "files": {"expected.txt": "10\n"}, "command": "sh check.sh"},
}


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path / "scratch", Path(sys.executable))


@pytest.fixture
def write_tasks(tmp_path):
    def write_entries(*entries):
        path = tmp_path / "tasks.jsonl"
        path.write_text("".join(json.dumps(PLANTED_TASK | entry) + "\n" for entry in entries))
        return path

    return write_entries


@pytest.fixture
def run_benchmark(server, tmp_path, write_tasks):
    cache = tmp_path / "cache"
    corpus_directory = Corpus(**CORPUS).get_directory(cache)
    corpus_directory.mkdir(parents=True)
    (corpus_directory / "limit.txt").write_text("10\n")
    (corpus_directory / "check.sh").write_text("cmp limit.txt expected.txt\n")
    (cache / TASK_PYTHON.name).mkdir()
    (cache / TASK_PYTHON.name / "installed").touch()
    # A wrapper has no sibling interpreter, so the benchmark skips compiling site-packages.
    executable = tmp_path / "wrapper.sh"
    executable.write_text(f'#!/bin/sh\nexec "{Path(sys.executable).with_name("orchestrator")}" "$@"\n')
    executable.chmod(0o755)

    def run_main(*options, **task_fields):
        paths = {"tasks": write_tasks(task_fields), "cache": cache, "output": tmp_path, "executable": executable}
        return main([f"--url={server.url}", *(f"--{name}={path}" for name, path in paths.items()), *options])

    return run_main


@pytest.mark.parametrize("task", load_builtin_tasks(), ids=lambda task: task.name)
def test_builtin_task_fails_until_solved(task, sandbox, tmp_path):
    entry = read_builtin_entries(task.half)[task.name]
    create_repository(task, sandbox, tmp_path)
    assert run_judge(task, sandbox, tmp_path).exit_code != 0
    for name, old, new in entry.get("solution_edits", []):
        path = sandbox.workspace / name
        path.write_text(path.read_text().replace(old, new))
    sandbox.run_command(["sh", "-ec", entry.get("solution_command", "")], 60)
    assert run_judge(task, sandbox, tmp_path).exit_code == 0


def test_halves_alternate_within_each_kind(write_tasks):
    tasks = load_tasks(write_tasks(*({"kind": kind} for kind in "abaab")))
    assert [task.half for task in tasks] == ["tuning", "tuning", "reported", "tuning", "reported"]


def test_solved_attempt_is_reported_and_saved(run_benchmark, server, tmp_path, capsys):
    server.script = [make_call("run_command", command="echo 10 > limit.txt; git commit -qam Fix"), make_reply("Fixed.")]
    assert run_benchmark("--settings", '{"temperature": 0.7}') == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "limit orchestrator solved exit 0" in output
    assert "| planted | 1/1 |" in output
    assert server.requests[0]["temperature"] == 0.7
    assert "-11\n+10\n" in (tmp_path / "orchestrator/limit/changes.diff").read_text()
    assert "Fixed." in (tmp_path / "orchestrator/limit/stdout.txt").read_text()


def test_judge_restores_modified_checks(run_benchmark, server, tmp_path, capsys):
    server.script = [make_call("run_command", command="echo true > check.sh")]
    assert run_benchmark() == 0
    assert "+true" in (tmp_path / "orchestrator/limit/changes.diff").read_text()
    assert "0/1" in capsys.readouterr().out


@pytest.mark.parametrize(("reply", "score"), [("It is 11.", "1/1"), ("It is 12.", "0/1")])
def test_answer_must_match_stdout(run_benchmark, server, capsys, reply, score):
    server.fallback = make_reply(reply)
    assert run_benchmark(judge={"command": "git diff --quiet HEAD", "answer": r"\b11\b"}) == 0
    assert score in capsys.readouterr().out


def test_proxy_applies_overrides_and_token_limit(run_benchmark, server, capsys):
    server.fallback = make_call("read_file", path="limit.txt")
    assert run_benchmark("--tokens=2500", "--temperature=0", "--reply-tokens=99") == 0
    assert "token limit reached" in capsys.readouterr().out
    assert {(request["temperature"], request["max_tokens"]) for request in server.requests} == {(0, 99)}


@pytest.mark.parametrize(
    ("options", "task_fields", "message"),
    [
        (["--kind=other"], {}, "no task has kind other; choose from planted"),
        ([], {"judge": {}}, "tasks.jsonl:1: invalid task"),
        ([], {"plant": ["limit.txt", "99", "1"]}, "is not in limit.txt"),
        ([], {"files": {"../outside.txt": ""}}, "outside its repository"),
        (["--executable=false"], {}, "exited without reaching"),
    ],
)
def test_invalid_input_is_an_error(run_benchmark, capsys, options, task_fields, message):
    assert run_benchmark(*options, **task_fields) == 2
    assert message in capsys.readouterr().err


def test_sandbox_limits_writes_reads_memory_and_time(tmp_path):
    hidden_file = tmp_path / "solutions.txt"
    hidden_file.write_text("solution")
    sandbox = Sandbox(tmp_path / "scratch", Path(sys.executable), [tmp_path], [hidden_file])
    sandbox.workspace.mkdir(parents=True)
    script = f"touch inside {tmp_path}/outside; cat {hidden_file}; ulimit -d"
    assert sandbox.run_command(["sh", "-c", script], 60).stdout == f"{3_000_000_000 // 1024}\n"
    assert (sandbox.workspace / "inside").exists()
    assert not (tmp_path / "outside").exists()
    assert sandbox.run_command(["sleep", "60"], 0.1).exit_code is None
