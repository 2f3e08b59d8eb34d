"""Guided repair through the real command, with real test runners and a scripted model."""

import os
import sys
from pathlib import Path

import pytest

from orchestrator.protocol.approval import Answer
from orchestrator.repair.examples import Example, parse_reported_example
from tests.support.server import make_call, make_reply
from tests.support.user import wait_until

SOURCE = '''def double(n):
    return 2 * n


def add_all(values):
    """Return the sum."""
    total = 0
    for value in values:
        total -= value
    return total
'''
TESTS = """from calc import add_all, double


def check(function, argument, expected):
    assert function(argument) == expected


def test_first():
    check(add_all, [1, 2], 3)


def test_second():
    check(double, 2, 4)
"""


def make_code_reply(body, signature="def add_all(values):"):
    return make_reply(f"```python\n{signature}\n    {body}\n```")


@pytest.fixture
def user(user):
    user.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{user.env['PATH']}"
    user.write("calc.py", SOURCE)
    user.write("test_calc.py", TESTS)
    user.commit_all()
    return user


def get_status(user):
    return user.run_project_git("status", "--porcelain")


def test_fix_localizes_by_coverage_and_applies_the_first_candidate_that_passes(user):
    user.server.script = [make_code_reply("return ("), make_code_reply("return sum(values)")]
    run = user.run("fix", "--yolo")
    assert run.code == 0 and "total -= value" in str(run.requests[0]) and "tools" not in run.requests[0]
    assert (user.project / "calc.py").read_text().endswith('"""Return the sum."""\n    return sum(values)\n')
    assert get_status(user) == " M calc.py\n" and user.run("undo").code == 0 and get_status(user) == ""


def test_a_predicted_line_replaces_only_that_line(user):
    def predict_line(request):
        return make_reply(" += value" if request["messages"][-1]["content"].endswith(":\n        total") else "")

    user.server.fallback = predict_line
    assert user.run("fix", "--yolo").code == 0
    assert (user.project / "calc.py").read_text() == SOURCE.replace("-=", "+=")


@pytest.mark.parametrize(
    "body", ["return 0", "while True: pass", "double.__code__ = (lambda n: 0).__code__; return sum(values)"]
)
def test_a_wrong_endless_or_regressing_candidate_changes_nothing(user, body):
    user.server.fallback = make_code_reply(body)
    run = user.run("fix", "--yolo", "--attempts", "2")
    assert run.code == 4 and "passed in 2 attempts" in run.stdout and get_status(user) == ""


def test_a_kill_during_a_candidate_changes_nothing(user, tmp_path):
    user.server.fallback = make_code_reply(f"open('{tmp_path}/started', 'w'); import time; time.sleep(60)")
    with user.start("fix", "--yolo") as process:
        wait_until((tmp_path / "started").exists)
        process.kill()
    assert get_status(user) == ""


def test_without_approval_no_test_runs_and_no_edit_is_made(user):
    user.server.fallback = make_code_reply("return sum(values)")
    refused = user.run("fix")
    assert refused.code == 4 and not refused.requests
    assert user.run("fix", "--allow", "run_command").code == 4 and get_status(user) == ""


@pytest.mark.parametrize(
    "script",
    [
        [make_reply("Send me the file.")],
        [make_reply("I will look. " * 200)],
        [make_call("read_file", path=name) for name in "xy"],
    ],
)
def test_a_stalled_request_for_a_fix_escalates(user, script):
    user.server.script = [*script, make_code_reply("return sum(values)")]
    run = user.run("-p", "The tests fail. Fix them.", "--yolo")
    assert run.code == 0 and "Rewrote `add_all`" in run.stdout and len(run.requests) == len(script) + 1


@pytest.mark.parametrize("prompt", ["Why do the tests fail, and how would you fix them?", "Summarise calc.py."])
def test_a_question_does_not_escalate(user, prompt):
    assert len(user.run("-p", prompt, "--yolo").requests) == 1 and get_status(user) == ""


def test_a_reported_example_reproduces_a_bug_that_no_test_shows(user):
    user.write("test_calc.py", TESTS.replace("[1, 2], 3", "[], 0"))
    user.server.script = [make_code_reply("return 0"), make_code_reply("return sum(values)")]
    assert user.run("fix", "add_all([4, 5]) gives -9, but should return 9.", "--yolo").code == 0
    assert "sum(values)" in (user.project / "calc.py").read_text()


def test_a_candidate_that_also_fits_the_docstring_is_preferred(user):
    user.write("calc.py", SOURCE.replace("Return the sum.", "Return the sum: add_all([7]) -> 7."))
    user.write("test_calc.py", TESTS.replace("[1, 2], 3", "[], 0"))
    user.server.script = [make_code_reply("return 9 if values else 0"), make_code_reply("return sum(values)")]
    assert user.run("fix", "add_all([4, 5]) should return 9.", "--yolo").code == 0
    assert "sum(values)" in (user.project / "calc.py").read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f('a) b', k=2) returns 1 instead of [1, 'x'].", Example("f('a) b', k=2)", "[1, 'x']")),
        ("`f(1.5)` is wrong. Expected: `None`", Example("f(1.5)", "None")),
        ("f(os.remove('x')) should return 1", None),
        ("f(1) should return something larger", None),
    ],
)
def test_only_literal_examples_are_read_from_a_report(text, expected):
    assert parse_reported_example(text, "f") == expected


def test_a_javascript_function_is_repaired(user):
    user.run_project_git("rm", "-q", "calc.py", "test_calc.py")
    user.write("package.json", {"scripts": {"test": "node --test"}})
    file = user.write("lib.js", "const addOne = (n) => {\r\n  return n - 1\r\n}\r\nmodule.exports = { addOne }\r\n")
    user.write(
        "test/lib.test.js",
        "const { addOne } = require('../lib')\n"
        "require('node:test')('adds', () => {\n  require('assert').equal(addOne(1), 2)\n})\n",
    )
    user.server.script = [make_reply("```js\nconst addOne = (n) => {\n  return n + 1\n}\n```")]
    assert user.run("fix", "--yolo").code == 0 and b"{\r\n  return n + 1\r\n}\r\nmodule" in file.read_bytes()


def test_bytecode_from_the_models_test_run_is_no_change(user):
    steps = [make_call("run_command", command="python -m pytest"), make_reply("A test fails.")]
    user.server.script = [*steps, make_code_reply("return sum(values)")]
    assert "Rewrote `add_all`" in user.run("-p", "Fix the tests.", "--yolo").stdout


def test_a_javascript_example_is_evaluated_in_a_module_that_does_not_export_it(user):
    user.run_project_git("rm", "-q", "calc.py", "test_calc.py")
    file = user.write("lib.mjs", "function isEven(n) {\n  return n % 2 === 1\n}\n")
    bodies = ["return false", "return n % 2 === 0"]
    user.server.script = [make_reply(f"```js\nfunction isEven(n) {{\n  {body}\n}}\n```") for body in bodies]
    user.server.fallback = make_reply(" % 2 === 0")
    assert user.run("fix", "isEven(4) should return true", "--yolo").code == 0 and "=== 0" in file.read_text()
    assert sorted(path.name for path in user.project.glob("*js")) == ["lib.mjs"]


def test_code_in_a_prose_answer_is_the_first_candidate(user):
    user.server.script = [make_code_reply("return sum(values)")]
    run = user.run("-p", "Fix the failing test.", "--yolo")
    assert run.code == 0 and len(run.requests) == 1 and "sum(values)" in (user.project / "calc.py").read_text()


def test_a_claim_that_the_tests_pass_exits_4_while_they_fail(user):
    user.write_user_config(repair_attempts=1)
    user.server.fallback = make_reply("All tests pass now.")
    run = user.run("-p", "CI is red, please fix it.", "--yolo")
    assert run.code == 4 and "Verification failed" in run.stderr


def test_an_edit_that_leaves_the_reported_example_failing_is_repaired(user):
    user.write("test_calc.py", TESTS.replace("[1, 2], 3", "[], 0"))
    edit = make_call("replace_in_file", path="calc.py", old_string="Return the sum.", new_string="Add.")
    user.server.script = [edit, make_reply("Fixed."), make_code_reply("return sum(values)")]
    assert user.run("-p", "add_all([4, 5]) should return 9.", "--yolo").code == 0
    assert "sum(values)" in (user.project / "calc.py").read_text()


@pytest.mark.parametrize(
    ("prompt", "script"),
    [
        ("Fix the spelling in the licence.", [make_reply("It has no mistake.")]),
        ("Find out why the tests fail. Don't change the code.", [make_reply("A sign is wrong.")]),
        ("Run the tests and tell me which are failing.", [make_reply("The first.")]),
        ("Rename double to twice.", [make_call("read_file", path="calc.py"), make_reply("It is public API.")]),
        ("Fix the tests.", [make_call("read_file", path="calc.py"), make_reply("Is the test or the code right?")]),
    ],
)
def test_an_unrelated_request_or_an_informed_question_starts_no_edit(user, prompt, script):
    user.server.script, user.server.fallback = list(script), make_code_reply("return sum(values)")
    assert len(user.run("-p", prompt, "--yolo").requests) == len(script) and get_status(user) == ""


def test_a_requested_change_is_not_reverted_to_pass_an_outdated_test(user):
    edit = make_call("replace_in_file", path="calc.py", old_string="2 * n", new_string="3 * n")
    user.server.script = [edit, make_reply("Done."), make_reply("The test is outdated.")]
    user.server.fallback = make_code_reply("return 2 * n", "def double(n):")
    assert user.run("-p", "Change double() to multiply by 3.", "--yolo").code == 4
    assert "3 * n" in (user.project / "calc.py").read_text()


def test_the_model_continues_with_the_rest_of_a_request(user):
    reads = [make_call("read_file", path=name) for name in "xy"]
    user.server.script = [*reads, make_code_reply("return sum(values)"), make_reply("Committed.")]
    assert user.run("-p", "Fix the failing tests, then commit.", "--yolo").stdout == "Committed.\n"


def test_candidates_do_not_write_to_ignored_files(user):
    user.write(".gitignore", "data/\n")
    data = user.write("data/orders.txt", "kept")
    user.server.fallback = make_code_reply("open('data/orders.txt', 'w')")
    assert user.run("fix", "--yolo", "--attempts", "1").code == 4 and data.read_text() == "kept"


def test_a_constant_found_by_search_gains_a_value_and_loses_none(user):
    file = user.write("words.py", "STOP_WORDS = {\n    'a',\n    'an',\n}\n")
    constants = ["{'a', 'an'}", "{'a', 'the'}", "{'a', 'an', 'the'}"]
    user.server.script = [
        make_reply("Done."),
        *(make_reply(f"```python\nSTOP_WORDS = {each}\n```") for each in constants),
    ]
    run = user.run("-p", "Add 'the' to the stop words.", "--yolo")
    assert "no test covers the change" in run.stdout and file.read_text() == "STOP_WORDS = {'a', 'an', 'the'}\n"


def test_a_new_function_goes_before_the_main_block_and_must_fit_the_examples(user):
    main_block = "if __name__ == '__main__':\n    pass\n"
    file = user.write("calc.py", f"{SOURCE}\n\n{main_block}")
    user.server.script = [make_code_reply(f"return n {operator} 3", "def triple(n):") for operator in "+*"]
    assert user.run("fix", "Add a function triple to calc.py. triple(2) returns 6.", "--yolo").code == 0
    assert file.read_text() == f"{SOURCE}\n\ndef triple(n):\n    return n * 3\n\n\n{main_block}"


def test_a_rename_that_the_model_only_claims_is_made(user):
    user.server.script = [make_reply("I have renamed it.")]
    run = user.run("-p", "Rename the function double to twice.", "--yolo", "--no-verify")
    assert run.code == 0 and (user.project / "test_calc.py").read_text() == TESTS.replace("double", "twice")


def test_a_stalled_question_is_answered_from_the_source_that_it_names(user):
    user.server.script = [*(make_call("read_file", path=name) for name in "xy"), make_reply("The sum.")]
    run = user.run("-p", "What does add_all return?", "--yolo")
    assert run.stdout == "The sum.\n" and "tools" not in run.requests[-1] and "total -= value" in str(run.requests[-1])


def test_fix_requires_one_approval_for_the_tests_and_one_for_the_edit(user, tools, monkeypatch):
    approved_tools = []

    async def approve_request(request):
        approved_tools.append(request.tool)
        return Answer(True)

    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    user.server.fallback = make_code_reply("return sum(values)")
    tools.restart_controller(yolo=False, approver=approve_request)
    assert tools.loop.run(tools.controller.submit_repair(""))
    assert approved_tools == ["run_command", "replace_in_file"]


def test_a_remembered_approval_of_unsandboxed_repair_allows_no_other_command(user, tools, monkeypatch):
    requests = []

    async def approve_request(request):
        requests.append(request)
        return Answer(True, remember="session")

    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    user.server.fallback = make_code_reply("return sum(values)")
    tools.restart_controller(yolo=False, approver=approve_request, sandbox={"commands": "none"})
    assert tools.loop.run(tools.controller.submit_repair(""))
    assert "model-written code without a sandbox" in requests[0].reason and "unsandboxed_repair" in requests[0].rules
    tools("run_command", command="touch other")
    assert requests[-1].subject == "touch other"
