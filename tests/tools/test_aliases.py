import json

import pytest

from orchestrator.tools.definition import tool
from tests.support.server import make_call, make_reply

SOURCE = "def one():\n    return 0\n\ndef two():\n    return 0\n"
UPDATE = "*** Update File: app.py\n@@ def two():\n-    return 0\n+    return 2\n"
UPDATED = "def one():\n    return 0\n\ndef two():\n    return 2\n"


def format_patch(*sections):
    return f"*** Begin Patch\n{''.join(sections)}*** End Patch\n"


@pytest.fixture
def source(project):
    (project / "app.py").write_text(SOURCE)
    return project / "app.py"


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("Bash", {"command": "echo hi", "description": "Greet", "timeout": 5000}, "hi"),
        ("shell", {"command": ["bash", "-lc", "echo a | tr a z"], "workdir": "."}, "z"),
        ("run_command", {"cmd": ["echo", "a; b"]}, "a; b"),
        ("read", {"filePath": "app.py"}, "def one"),
        ("Grep", {"pattern": "TWO", "-i": True, "glob": "*.py", "output_mode": "content"}, "app.py:4"),
        ("Glob", {"pattern": "**/*.py"}, "app.py"),
        ("LS", {"path": "."}, "app.py"),
        ("Write", {"file_path": "new.txt", "content": "x"}, "Created new.txt"),
        ("str_replace_editor", {"command": "view", "path": "."}, "app.py"),
        ("str_replace_editor", {"command": "view", "path": "app.py", "view_range": [2, 4]}, "Lines 2-4 shown"),
        ("str_replace_editor", {"command": "create", "path": "new.txt", "file_text": "x"}, "Created new.txt"),
    ],
)
def test_an_alias_runs_the_built_in_tool(tools, source, name, arguments, expected):
    result = tools(name, **arguments)
    assert not result.is_error and expected in result.text


def test_the_editor_inserts_and_deletes(tools, source):
    tools("Read", file_path="app.py")
    tools("str_replace_editor", command="insert", path="app.py", insert_line=0, new_str="import os")
    tools("str_replace_editor", command="str_replace", path="app.py", old_str="def one():\n    return 0\n")
    assert source.read_text() == "import os\n\ndef two():\n    return 0\n"


def test_a_registered_tool_takes_precedence_over_an_alias(tools):
    @tool(effects=[])
    def bash(cmd: str, command: str = "default") -> str:
        return f"{cmd} {command}"

    tools.services.registry.add_tool(bash)
    assert tools("bash", cmd="mine").text == "mine default"


def test_an_alias_is_recovered_from_text(user, source):
    text = '<tools>{"name": "Read", "arguments": {"file_path": "app.py"}}</tools>'
    assert "def one" in user.run_scripted_turn(make_reply(text)).results[0]


def test_a_patch_adds_updates_moves_and_deletes(tools, source, project):
    (project / "old.txt").write_text("old\n")
    move = UPDATE.replace("@@", "*** Move to: lib/app.py\n@@")
    patch = format_patch("*** Add File: new.txt\n+new\n", move, "*** Delete File: old.txt\n")
    assert not tools("apply_patch", input=patch).is_error
    files = {path.relative_to(project).as_posix(): path.read_text() for path in project.rglob("*.*")}
    assert files == {"new.txt": "new\n", "lib/app.py": UPDATED}


def test_a_patch_preserves_line_endings(tools, source):
    source.write_bytes(SOURCE.replace("\n", "\r\n").encode())
    tools("apply_patch", input=format_patch(UPDATE))
    assert source.read_bytes() == UPDATED.replace("\n", "\r\n").encode()


@pytest.mark.parametrize("section", ["*** Delete File: absent\n", "*** Update File: b.txt\n-x\n+y\n", "junk\n", UPDATE])
def test_a_patch_with_an_invalid_section_changes_nothing(tools, source, project, section):
    (project / "b.txt").write_text("b\n")
    assert tools("apply_patch", input=format_patch(UPDATE, section)).is_error
    assert source.read_text() == SOURCE


@pytest.mark.parametrize("rule", ["edit", "replace_in_file", "write_file(app.py)"])
def test_a_deny_rule_applies_to_a_patch(user, source, rule):
    user.write_user_config(deny=[rule])
    user.run_scripted_turn(make_call("apply_patch", input=format_patch(UPDATE)), expect=4)
    assert source.read_text() == SOURCE


def test_a_before_tool_hook_receives_a_patch_as_built_in_calls(user, source, project):
    user.write_user_config(hooks={"before_tool": [{"command": "cat > call.json; exit 1", "match": "replace_in_file"}]})
    user.run_scripted_turn(make_call("apply_patch", input=format_patch(UPDATE)), expect=4)
    assert json.loads((project / "call.json").read_text())["arguments"]["path"] == "app.py"
    assert source.read_text() == SOURCE


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("str_replace_editor", {"command": "undo_edit"}, "view, create, str_replace, insert"),
        ("update_checklist", {"steps": [{"text": "a", "status": "pending"}]}, "Valid values: doing, done, todo"),
        ("patch_file", {"path": "a", "edits": ["x"]}, "Valid fields: start_line, end_line, new_text"),
        ("read_file", {"path": "parser.py"}, "Did you mean src/core/parser.py?"),
        ("read_file", {"path": "parsers.py"}, "Did you mean src/core/parser.py?"),
        ("list_directory", {"path": "src/cor"}, "Did you mean src/core?"),
        ("read_file", {"path": "src/x/y.js"}, "src has: core"),
    ],
)
def test_an_error_gives_the_valid_values_or_the_nearest_path(tools, project, name, arguments, expected):
    (project / "src/core").mkdir(parents=True)
    (project / "src/core/parser.py").touch()
    assert expected in tools(name, **arguments).text


def test_a_denied_path_is_not_suggested(user):
    user.write("private/plan.txt", "x")
    user.write_user_config(deny=["read_file(private/**)"])
    run = user.run_scripted_turn(make_call("read_file", path="plan.txt"))
    assert "private/plan" not in run.results[0]
