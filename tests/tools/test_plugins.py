import json
import re
from pathlib import Path

import pytest

from orchestrator.sandbox.bubblewrap import probe_sandbox
from tests.support.server import make_call

DOCUMENTATION = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
EXAMPLE, COMMAND_EXAMPLE = re.findall(r"```python\n(.*?)```", DOCUMENTATION, re.DOTALL)


def test_the_documented_example_is_gated_by_its_effects(user):
    user.write(user.home / ".minillm/tools/words.py", EXAMPLE)
    user.write("a.txt", "to be or not to be")
    outside = user.write(user.home / "b.txt", "private")
    run = user.run_scripted_turn(
        make_call("count_words", path="a.txt", word="be"), make_call("count_words", path=str(outside)), flags=[]
    )
    assert run.results[0] == "2" and "Refused" in run.results[1]
    assert "count_words" in json.dumps(run.requests[0]["tools"])


@pytest.mark.skipif(bool(probe_sandbox()), reason=f"needs the sandbox: {probe_sandbox()}")
def test_the_documented_command_example_uses_the_sandbox_settings(user):
    writable_directory = user.write(user.home / "cache/existing", "").parent
    user.write_user_config(
        profile="auto", deny=["read_file(denied.txt)"], sandbox={"writable": [str(writable_directory)]}
    )
    user.write(user.home / ".minillm/tools/checks.py", COMMAND_EXAMPLE)
    user.write("denied.txt", "confidential")
    user.write("check.sh", f"cat denied.txt; touch inside {user.home}/outside {writable_directory}/allowed; exit 3")
    user.commit_all()
    [result] = user.run_scripted_turn(make_call("run_checks"), flags=[]).results
    assert result.endswith("[exit code 3]") and "confidential" not in result
    assert (user.project / "inside").exists() and (writable_directory / "allowed").exists()
    assert not (user.home / "outside").exists()


def test_a_workspaces_plugin_runs_only_once_trusted(user):
    user.write(".minillm/tools/words.py", f"open('loaded', 'w')\n{EXAMPLE}")
    assert "count_words" not in user.run("tools").stdout and not (user.project / "loaded").exists()
    assert "count_words" in user.run("tools", "--trust").stdout


def test_a_package_offers_tools_through_its_entry_point(user, tmp_path):
    user.write(tmp_path / "wordy.py", EXAMPLE)
    user.write(tmp_path / "wordy-1.0.dist-info/METADATA", "Name: wordy\nVersion: 1.0\n")
    user.write(
        tmp_path / "wordy-1.0.dist-info/entry_points.txt", "[orchestrator.tools]\nwords = wordy\nlost = absent\n"
    )
    user.env["PYTHONPATH"] = str(tmp_path)
    run = user.run("tools")
    assert "count_words" in run.stdout and "absent" in run.stderr


@pytest.mark.parametrize(
    "source",
    [
        "raise SystemExit(1)",
        "import absent_module",
        "from orchestrator import tool\n@tool\ndef read_file(path: str): ...",
        "from orchestrator import tool\n@tool\ndef odd(x: 'Missing'): ...",
    ],
)
def test_a_broken_plugin_is_reported_and_skipped(user, source):
    user.write(user.home / ".minillm/tools/bad.py", source)
    run = user.run_scripted_turn()
    assert run.stderr.count("bad.py") == 1 and run.stdout == "done\n"


def test_plugin_output_is_excluded_from_stdout(user):
    noisy = "from orchestrator import tool\nprint('loading')\n@tool(effects=[])\ndef noisy(): print('running')"
    user.write(user.home / ".minillm/tools/noisy.py", noisy)
    assert user.run_scripted_turn(make_call("noisy")).stdout == "done\n"


def test_before_tool_after_edit_and_turn_end_hooks_run(user):
    hooks = {
        "before_tool": [{"match": "run_*", "command": "if grep -q forbidden; then echo not here; exit 1; fi"}],
        "after_edit": [{"match": "*.py", "command": 'echo formatted >> "$ORCHESTRATOR_FILE"; echo untidy; exit 2'}],
        "turn_end": [{"command": "cat > ended"}, {"command": "sleep 60", "timeout": 0.1}],
    }
    user.write_user_config(hooks=hooks)
    name = "$(touch injected) it's.py"
    commands = make_call("run_command", command="touch forbidden") + make_call("run_command", command="touch fine")
    run = user.run_scripted_turn(
        commands, make_call("write_file", path=name, content="x\n") + make_call("write_file", path="b.txt", content="")
    )
    assert "not here" in run.results[0] and "untidy" in run.results[2] and "timed out after" in run.stderr
    assert sorted(path.name for path in user.project.iterdir()) == [name, "b.txt", "ended", "fine"]
    assert (user.project / name).read_text() == "x\nformatted\n" and "done" in (user.project / "ended").read_text()


def test_hook_payloads_do_not_evict_a_spill_file(tools):
    tools.restart_controller(hooks={"before_tool": [{"command": "cat"}]})
    result = tools("run_command", command="seq 100000")
    for _ in range(12):
        tools("list_directory")
    assert Path(result.spill_path).read_text().endswith("100000\n")


def test_a_file_that_a_plugin_leaves_open_is_flushed_at_exit(user):
    plugin = "from orchestrator import tool\nlog = open('log', 'w')\n@tool(effects=[])\ndef note(): log.write('kept')"
    user.write(user.home / ".minillm/tools/note.py", plugin)
    user.run_scripted_turn(make_call("note"))
    assert (user.project / "log").read_text() == "kept"
