import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from orchestrator.sandbox.bubblewrap import probe_sandbox
from tests.support.server import make_call, make_reply
from tests.support.terminal import Terminal

DONE = make_reply("Done.")
SHAPES = "def get_area(side):\n    return side * side\n\n\ndef get_perimeter(side):\n    return side * 3\n"
BREAK_AREA, REWORD_AREA = ("side * side", "side + side"), ("side * side", "side**2")


@pytest.fixture(autouse=True)
def shapes_project(user):
    """test_perimeter fails from the start."""
    user.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{user.env['PATH']}"
    user.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    user.write("shapes.py", SHAPES)
    user.write("test_area.py", "import shapes\ndef test_area():\n    assert shapes.get_area(3) == 9\n")
    user.write("test_perimeter.py", "import shapes\ndef test_perimeter():\n    assert shapes.get_perimeter(3) == 12\n")
    user.write_user_config(repair_attempts=0)


def make_edit(old, new, path="shapes.py"):
    return make_call("replace_in_file", path=path, old_string=old, new_string=new)


def run_turn(user, *script, flags=("--yolo",), prompt="go", expect=0):
    run = user.run_scripted_turn(*script, flags=[*flags, "--json"], prompt=prompt, expect=expect)
    return run, run.events[-1].get("verification", {}).get("status")


def test_a_regression_is_sent_to_the_model_and_an_earlier_failure_is_only_named(user):
    run, status = run_turn(user, make_edit(*BREAK_AREA), DONE, make_edit("side + side", "side**2"), DONE)
    feedback = run.requests[2]["messages"][-1]["content"]
    assert "assert 6 == 9" in feedback and "test_perimeter" not in feedback
    assert status == "passed" and "Already failing: test_perimeter.py::test_perimeter" in run.stderr


def test_failures_are_sent_at_most_twice(user):
    edits = [make_edit(f"side * {factor}", f"side * {factor + 2}") for factor in (3, 5, 7)]
    run, status = run_turn(user, *(step for edit in edits for step in (edit, DONE)), expect=4)
    assert (status, len(run.requests)) == ("failed", 6)


def test_reverting_a_failed_fix_does_not_pass(user):
    script = make_edit("* 3", "* 5"), DONE, make_edit("* 5", "* 3"), DONE, DONE
    assert run_turn(user, *script, expect=4)[1] == "failed"


def test_an_earlier_collection_error_does_not_hide_a_regression(user):
    user.write("test_broken.py", "import absent_module\n")
    user.write("report.py", "from shapes import get_area\ndef get_total():\n    return get_area(1.5)\n")
    user.write("test_report.py", "import report\ndef test_total():\n    assert str(report.get_total()) == '2.25'\n")
    run, _ = run_turn(user, make_edit("side * side", "int(side * side)"), DONE, DONE, expect=4)
    assert "fails test_report.py::test_total." in run.stderr


def test_a_failing_affected_test_ends_the_run_before_the_other_tests(user):
    user.write("test_other.py", "def test_other():\n    open('other-ran', 'w').close()\n")
    run_turn(user, make_edit(*BREAK_AREA), DONE, DONE, expect=4)
    assert not (user.project / "other-ran").exists()


def test_a_suite_that_times_out_leaves_the_result_of_the_affected_tests(user):
    user.write("test_perimeter.py", "import time\ndef test_slow():\n    time.sleep(600)\n")
    user.write_user_config(verify_timeout=5)
    run, status = run_turn(user, make_edit(*REWORD_AREA), DONE)
    assert status == "passed" and "Only 1 affected test file ran" in run.stderr


def test_a_pass_names_the_changed_tests(user):
    run, status = run_turn(user, make_edit("== 12", "== 9", "test_perimeter.py"), DONE)
    assert status == "passed" and "This turn changed tests: test_perimeter.py" in run.stderr


@pytest.mark.parametrize(
    "steps",
    [
        [make_call("run_command", command="sed -i 's/side . side/side/' shapes.py")],
        [make_call("delegate", task="Edit it"), make_edit(*BREAK_AREA), DONE],
    ],
    ids=["command", "sub-agent"],
)
def test_indirect_changes_are_verified(user, steps):
    assert run_turn(user, *steps, DONE, DONE, expect=4)[1] == "failed"


@pytest.mark.parametrize(
    ("call", "flags"),
    [(make_call("write_file", path="README.md", content="Shapes\n"), []), (make_edit(*BREAK_AREA), ["--no-verify"])],
    ids=["documentation", "disabled"],
)
def test_no_verification(user, call, flags):
    assert run_turn(user, call, DONE, flags=["--yolo", *flags])[1] is None


def test_a_refused_command_is_skipped_with_its_rule(user):
    user.write_user_config(verify_command="touch tests-ran")
    run, status = run_turn(user, make_edit(*BREAK_AREA), DONE, flags=["--allow", "edit"])
    assert status == "skipped" and "--allow" in run.stderr and not (user.project / "tests-ran").exists()


@pytest.mark.parametrize(
    ("command", "expected", "exit_code"), [("! grep -q + shapes.py", "failed", 4), ("exit 3", "skipped", 0)]
)
def test_a_command_without_test_names_is_compared_by_exit_code(user, command, expected, exit_code):
    user.write_user_config(verify_command=command, repair_attempts=0)
    assert run_turn(user, make_edit(*BREAK_AREA), DONE, DONE, expect=exit_code)[1] == expected


def test_the_verify_option_is_approved_and_must_pass_without_any_change(user):
    run, status = run_turn(user, DONE, DONE, flags=["--verify", "echo $((6 * 7)); touch ran; false"], expect=4)
    assert status == "failed" and "\n42\n" in run.requests[1]["messages"][-1]["content"]
    assert (user.project / "ran").exists()


def test_a_denied_verify_option_fails(user):
    user.write_user_config(deny=["run_command(touch *)"])
    assert run_turn(user, DONE, flags=["--verify", "touch ran"], expect=4)[1] == "failed"
    assert not (user.project / "ran").exists()


def test_guided_repair_follows_a_retry_that_changed_nothing(user):
    user.write_user_config(repair_attempts=1)
    candidate = make_reply("```python\ndef get_perimeter(side):\n    return side * 4\n```")
    run, status = run_turn(user, make_edit("* 3", "* 5"), DONE, DONE, candidate, prompt="Fix the tests.")
    assert (status, len(run.requests)) == ("passed", 4)


def test_deleting_every_test_does_not_clear_a_failure(user):
    script = make_edit(*BREAK_AREA), DONE, make_call("run_command", command="truncate -s 0 test_*.py"), DONE
    assert run_turn(user, *script, expect=4)[1] == "failed"


@pytest.mark.skipif(bool(probe_sandbox()), reason="needs the sandbox")
def test_the_auto_profile_runs_the_tests_and_the_baseline_in_the_sandbox(user):
    marker = user.home / "escaped"
    user.write("conftest.py", f"import os\nos.system('touch {marker}')\n")
    user.commit_all()
    run, status = run_turn(user, make_edit(*REWORD_AREA), DONE, flags=["--profile", "auto"])
    assert status == "passed" and "Already failing" in run.stderr and not marker.exists()


def test_the_repl_shows_the_result_and_a_later_question_runs_no_test(user):
    user.server.script = [make_edit(*REWORD_AREA), DONE, make_reply("Its square.")]
    with Terminal(user, "--yolo") as terminal:
        terminal.wait_for_prompt()
        terminal.enter_and_wait("Reword it", "Verification passed")
        terminal.enter_and_wait("What is the area?", "Its square.")
        terminal.wait_for_prompt()
        assert terminal.text.count("Verification") == 1


def test_unittest_failures_are_compared_by_name(user):
    user.write_user_config(verify_command="python -m unittest", repair_attempts=0)
    for name, expected in (("area", 9), ("perimeter", 12)):
        test = f"    def test_{name}(self):\n        self.assertEqual(shapes.get_{name}(3), {expected})\n"
        user.write(f"test_{name}.py", f"import shapes, unittest\nclass Case(unittest.TestCase):\n{test}")
    user.write("test_other.py", "")
    run, status = run_turn(user, make_edit(*BREAK_AREA), DONE, make_edit("side + side", "side**2"), DONE)
    assert status == "passed" and "6 != 9" in run.requests_json and "Already failing: test_perimeter" in run.stderr


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_node_failures_are_compared_by_name(user):
    for path in user.project.glob("*.py"):
        path.unlink()
    user.write("package.json", json.dumps({"scripts": {"test": "node --test"}}))
    user.write("shapes.js", "function getArea(side) {\n  return side * side;\n}\nmodule.exports = { getArea };\n")
    test = "require('node:test')('{}', () => require('assert').equal({}, 9));\n"
    user.write("area.test.js", test.format("area", "require('./shapes').getArea(3)"))
    user.write("other.test.js", test.format("other", "1"))
    script = make_edit(*BREAK_AREA, "shapes.js"), DONE, make_edit("side + side", "side ** 2", "shapes.js"), DONE
    run, status = run_turn(user, *script)
    assert status == "passed" and "fails area." in run.stderr and "Already failing: other." in run.stderr


def test_a_regression_in_an_npm_workspace_package_is_not_taken_for_an_earlier_failure(user):
    for path in user.project.glob("*.py"):
        path.unlink()
    user.write(".gitignore", "node_modules\n")
    user.write("package.json", {"scripts": {"test": "node --test"}})
    user.write("packages/calc/index.js", "const factor = 2\nexports.scale = (n) => n * factor\n")
    check = "require('assert').equal(require('calc').scale(1), 2)"
    user.write("test/app.test.js", f"require('node:test')('totals', () => {check})\n")
    (user.project / "node_modules").mkdir()
    (user.project / "node_modules/calc").symlink_to("../packages/calc")
    assert run_turn(user, make_edit("= 2", "= 3", "packages/calc/index.js"), DONE, DONE, expect=4)[1] == "failed"
