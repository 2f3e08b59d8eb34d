"""The mutation search and the diagnosis before the first request, through the real command and pytest."""

import ast
import inspect
import os
import random
import sqlite3
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.protocol.prompts import Prompt
from orchestrator.repair.mutations import list_mutants
from orchestrator.retrieval.definitions import list_definitions
from tests.support.server import make_call, make_reply

SOURCE = """def count_between(values, low, high):
    count = 0
    for value in values:
        if value > low and value < high:
            count += 1
    return count
"""
CONDITION = "if value > low and value < high:"
TESTS = """from ranges import count_between


def test_bounds():
    assert [count_between([n], 1, 4) for n in range(6)] == [0, 0, 1, 1, 0, 0]
"""
UNITTEST_TESTS = """import unittest
from ranges import count_between


class Bounds(unittest.TestCase):
    def test_bounds(self):
        self.assertEqual([count_between([n], 1, 4) for n in range(6)], [0, 0, 1, 1, 0, 0])
"""
REQUEST = "The tests fail. Fix them."


@pytest.fixture
def user(user):
    user.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{user.env['PATH']}"
    user.write("ranges.py", SOURCE.replace(" and ", " or "))
    user.write("test_ranges.py", TESTS)
    user.write_user_config(repair_attempts=1)
    return user


def get_first_message(run):
    return run.requests[0]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("source", "tests"),
    [
        (SOURCE.replace(" and ", " or ").replace("\n", "\r\n"), TESTS),
        ("\ufeff# é\n" + SOURCE.replace("value < high", "value <= high"), UNITTEST_TESTS),
    ],
)
def test_the_model_writes_the_line_that_a_passing_mutant_suggests(user, source, tests):
    file = user.write("ranges.py", source)
    user.write("test_ranges.py", tests)
    user.server.script = [make_reply(CONDITION.removeprefix("if"))]
    run = user.run("fix", "--yolo")
    assert run.code == 0 and f"changed to:\n{CONDITION}" in run.requests[0]["messages"][1]["content"]
    assert file.read_bytes().decode() == source.replace(" or ", " and ").replace("<=", "<")


def test_a_mutant_that_the_model_does_not_write_is_not_applied(user):
    user.server.fallback = make_reply(" value:")
    assert user.run("fix", "--yolo").code == 4 and " or " in (user.project / "ranges.py").read_text()


def test_the_first_request_has_the_failure_and_its_cause(user):
    edit = make_call("replace_in_file", path="ranges.py", old_string=" or ", new_string=" and ")
    user.server.script = [edit, make_reply("Fixed.")]
    run = user.run("-p", REQUEST, "--yolo")
    message = get_first_message(run)
    assert "fails test_ranges.py::test_bounds" in message and "count += 1" in message
    assert f"with `{CONDITION}`" in message and message.endswith(REQUEST)
    assert run.code == 0 and len(run.requests) == 2


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (["--allow", "edit"], {}),
        (["--yolo", "--no-verify"], {}),
        (["--yolo"], {"auto_context": False}),
        (["--yolo", "--plan"], {}),
    ],
)
def test_no_test_runs_first_without_approval_or_when_it_is_disabled(user, flags, settings):
    user.write_user_config(**settings)
    user.server.script = [make_call("read_file", path="ranges.py"), make_reply("Is the test right?")]
    assert "test_bounds" not in get_first_message(user.run("-p", REQUEST, *flags))


def test_one_failed_call_starts_repair_after_a_diagnosis(user):
    user.server.script = [make_call("read_file", path="missing.py"), make_reply(CONDITION.removeprefix("if"))]
    assert user.run("-p", REQUEST, "--yolo").code == 0 and (user.project / "ranges.py").read_text() == SOURCE


def test_a_mutant_that_breaks_another_test_or_never_ends_is_no_hint(user):
    user.write("ranges.py", "def get_step(n):\n    while n < 0:\n        n += 1\n    return n + 1\n")
    test = "\n\ndef test_{}():\n    assert get_step({}) == {}\n"
    user.write("test_ranges.py", "from ranges import get_step\n" + test.format("a", 5, 7) + test.format("b", 6, 7))
    message = get_first_message(user.run("-p", REQUEST, "--yolo"))
    assert "likeliest cause is in get_step" in message and "passes if" not in message


@pytest.mark.parametrize("statement", ["os.remove(PATH)", "open(PATH, 'w')", "os.system('rm ' + PATH)"])
def test_a_mutant_that_inverts_a_guard_changes_nothing_outside_the_copy(user, tmp_path, statement):
    user.write_user_config(repair_attempts=1, sandbox={"commands": "none"})
    (outside := tmp_path / "outside.txt").write_text("kept")
    source = f"def clean(is_forced):\n    if is_forced:\n        {statement}\n    return 'a'\n"
    user.write("ranges.py", f"import os\nPATH = {str(outside)!r}\n{source}")
    user.write("test_ranges.py", "from ranges import clean\ndef test_clean():\n    assert clean(False) == 'b'\n")
    assert user.run("fix", "--yolo").code == 4 and outside.read_text() == "kept"


def test_no_mutant_runs_while_an_import_holds_a_database_open(user, tmp_path):
    user.write_user_config(repair_attempts=1, sandbox={"commands": "none"})
    with closing(sqlite3.connect(database := tmp_path / "orders.db")) as connection:
        connection.execute("create table orders (id)")
        source = "def clean(is_forced):\n    if is_forced:\n        DB.execute('drop table orders')\n    return 'a'\n"
        user.write("ranges.py", f"import sqlite3\nDB = sqlite3.connect({str(database)!r})\n{source}")
        user.write("test_ranges.py", "from ranges import clean\ndef test_clean():\n    assert clean(False) == 'b'\n")
        assert user.run("fix", "--yolo").code == 4 and connection.execute("select * from orders").fetchall() == []


def test_the_diagnosis_runs_no_example_and_no_command_that_follows_a_pass(user, tmp_path):
    user.write_user_config(verify_command=f"python -m pytest && touch {tmp_path}/next", sandbox={"commands": "none"})
    example = f'    """count_between([], 0, 99) -> 0"""\n    if high == 99: open(\'{tmp_path}/example\', \'w\')\n'
    user.write("ranges.py", SOURCE.replace(" and ", " or ").replace("    count = 0", example + "    count = 0"))
    user.server.script = [make_call("read_file", path="ranges.py"), make_reply("Is the test right?")]
    assert "passes if" in get_first_message(user.run("-p", REQUEST, "--yolo"))
    assert not (tmp_path / "next").exists() and not (tmp_path / "example").exists()


def test_a_suite_that_runs_under_xdist_gets_a_hint(user):
    user.write_user_config(repair_attempts=1, verify_command="python -m pytest -p xdist.plugin -n 1")
    assert "passes if" in get_first_message(user.run("-p", REQUEST, "--yolo"))


def test_tests_that_use_temporary_files_get_a_hint(user):
    setup = "(tmp_path):\n    (tmp_path / 'a/b').mkdir(parents=True)\n    shutil.rmtree(tmp_path / 'a')"
    user.write("test_ranges.py", "import shutil\n" + TESTS.replace("():", setup))
    assert "passes if" in get_first_message(user.run("-p", REQUEST, "--yolo"))


@pytest.mark.parametrize(
    "reply",
    [
        make_reply("The loop counts. " * 80) + make_call("read_file", path="test_ranges.py"),
        make_call("write_file", path="notes.txt", content="The loop counts. " * 100),
    ],
)
def test_a_slow_long_reply_after_reading_starts_repair(user, tools, monkeypatch, reply):
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("orchestrator.repair.hooks.MAX_REPLY_SECONDS", -1)
    user.server.script = [make_call("read_file", path="ranges.py"), reply, make_reply(CONDITION.removeprefix("if"))]
    tools.restart_controller(yolo=True)
    tools.loop.run(tools.controller.submit_prompt(Prompt(REQUEST)))
    assert (user.project / "ranges.py").read_text() == SOURCE and not (user.project / "notes.txt").exists()


def list_mutated_lines(source):
    return [each.line.strip() for each in list_mutants(list_definitions("a.py", source)[0], source)]


@pytest.mark.parametrize(
    ("faulty", "correct"),
    [
        ("a is not None", "a is None"),
        ("a in b", "a not in b"),
        ("not a", "a"),
        ("a[1] + 'é'", "a[0] + 'é'"),
        ("max(a, b)", "min(a, b)"),
        ("a.startswith(b)", "a.endswith(b)"),
        ("divmod(b, a)", "divmod(a, b)"),
        ("a * b * 2", "a * b"),
        ("range(len(a))", "range(len(a) + 1)"),
        ("a + a", "a + b"),
    ],
)
def test_common_slips_are_among_the_mutants(faulty, correct):
    assert f"return {correct}" in list_mutated_lines(f"def f(a, b=1):\n    return {faulty}\n")


def test_strings_comments_and_a_sole_read_of_a_variable_are_not_mutated():
    assert list_mutated_lines("def f(a, b):\n    return a  # 1 + 2\n    'x == 1'\n") == []


def test_each_mutant_changes_one_line_of_its_function():
    text = inspect.getsource(textwrap)
    lines, functions = text.split("\n"), [each for each in list_definitions("a.py", text) if each.kind == "function"]
    mutants = [(function, each) for function in functions for each in list_mutants(function, text)]
    for function, mutant in random.Random(1).sample(mutants, 40):
        assert mutant.is_in(function) and mutant.line != lines[mutant.line_number - 1]
        ast.parse("\n".join([*lines[: mutant.line_number - 1], mutant.line, *lines[mutant.line_number :]]))
