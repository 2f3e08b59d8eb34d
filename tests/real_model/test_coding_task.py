"""The installed command and a real model fix a real project.

The model is tiny, so the first test tells it exactly what to do: that tests the integration, not the model's ability.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(sys.executable).parent
RUN_TESTS = "pytest -q -k byte2int"


@pytest.fixture
def environment(model_url, tmp_path):
    home = tmp_path / "home"
    settings = home / ".minillm/config.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"temperature": 0, "max_tool_calls": 8, "extra_body": {"max_tokens": 200}}))
    return {
        "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "LLM_API_BASE": model_url,
        "LLM_MODEL": "granite",
        # The edit keeps the file's size, so stale bytecode could be treated as current.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


@pytest.fixture
def six(unpack_project):
    return unpack_project("six", "1.17.0")


@pytest.fixture
def run(six, environment):
    def run(*command, cwd=six):
        return subprocess.run(
            command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
        )

    return run


@pytest.fixture
def run_turn(run):
    def run_turn(prompt, *flags):
        """Run one turn, and return the output of each tool that succeeded, by the tool's name."""
        process = run(SCRIPTS / "orchestrator", "--yolo", "--json", *flags, "-p", prompt)
        print(process.stdout, process.stderr)  # pytest shows the conversation if the test fails.
        assert process.returncode == 0
        *events, result = map(json.loads, process.stdout.splitlines())
        assert (result["type"], result["status"]) == ("result", "done")
        calls = [event for event in events if event["type"] == "tool_call"]
        results = [event for event in events if event["type"] == "tool_result"]
        assert [event["id"] for event in results] == [event["id"] for event in calls]
        return {event["name"]: event["output"] for event in results if not event["is_error"]}

    return run_turn


def test_reads_edits_and_tests_a_real_project(six, run, run_turn, environment):
    # The model must call each tool itself, so it gets no file in advance and no test run of ours.
    settings = Path(environment["HOME"], ".minillm/config.json")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"auto_context": False, "verify": False}))
    source = six / "six.py"
    original = source.read_bytes()
    source.write_bytes(original.replace(b"itemgetter(0)", b"itemgetter(1)"))
    assert "1 failed" in run(*RUN_TESTS.split()).stdout

    outputs = run_turn("Read the file setup.cfg.")
    assert "[tool:pytest]" in outputs["read_file"]

    run_turn(
        'Use replace_in_file on six.py with old_string "itemgetter(1)" and new_string "itemgetter(0)".', "--continue"
    )
    assert source.read_bytes() == original

    outputs = run_turn(f"Run this command: {RUN_TESTS}", "--continue")
    assert "1 passed" in outputs["run_command"]


def test_repairs_a_planted_bug_when_told_only_that_the_tests_fail(unpack_project, run, environment):
    # The model's own calls vary with the temporary path in the prompt. The repair's first, greedy requests do not.
    settings = Path(environment["HOME"], ".minillm/config.json")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"max_tool_calls": 30}))
    project = unpack_project("inflection", "0.5.1")
    source, tests = project / "inflection/__init__.py", (project / "test_inflection.py").read_bytes()
    source.write_text(source.read_text().replace("word.replace('_', '-')", "word.replace('-', '_')"))
    assert run("pytest", cwd=project).returncode == 1

    process = run(SCRIPTS / "orchestrator", "--yolo", "-p", "The tests fail. Fix the code.", cwd=project)
    print(process.stdout, process.stderr)
    assert process.returncode == run("pytest", cwd=project).returncode == 0
    assert (project / "test_inflection.py").read_bytes() == tests
