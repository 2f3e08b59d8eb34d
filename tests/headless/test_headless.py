import json
import signal
import subprocess

import pytest

from tests.support.server import RawResponse, make_call, make_delta, make_failure, make_reply, strip_overview
from tests.support.user import KEY, has_ended, wait_until


def test_json_events_cover_the_entire_turn(user):
    script = make_reply("Trying.") + make_call("run_command", command="make"), make_reply("No luck.")
    events = user.run_scripted_turn(*script, flags=["--json"], expect=4).events
    assert [event["type"] for event in events] == ["text", "tool_call", "tool_result", "text", "result"]
    result = events[-1]
    assert (result["status"], result["text"], result["usage"]["completion_tokens"]) == ("incomplete", "No luck.", 14)
    assert result["refused"][0]["tool"] == "run_command"
    assert "No luck." in user.run_scripted_turn(flags=["--resume", result["session"]]).requests_json


def test_json_ends_with_a_result_even_when_nothing_started(user):
    del user.env["LLM_API_BASE"]
    (result,) = user.run_scripted_turn(flags=["--json"], expect=2).events
    assert result["status"] == "error" and "LLM_API_BASE" in result["error"]


WRITE = make_call("write_file", path="a.txt", content="x")
ALLOWED_WRITE = make_call("write_file", path="allowed.txt", content="x")
FAILED_EDIT = make_call("replace_in_file", path="allowed.txt", old_string="absent", new_string="x")
DELEGATE = make_call("delegate", task="Write the file")
TURN_OUTCOMES = {
    "refused write": ([WRITE], 4),
    "refused write, read-only command": ([make_call("run_command", command="ls | wc -l"), WRITE], 4),
    "refused write, failed edit": ([WRITE, FAILED_EDIT], 4),
    "refused write, allowed write": ([WRITE, ALLOWED_WRITE], 0),
    "refused write, allowed command": ([WRITE, make_call("run_command", command="touch b")], 0),
    "refused reads": ([make_call("read_file", path=".env"), make_call("run_command", command="cat .env")], 0),
    "refused in a sub-agent": ([DELEGATE, WRITE, make_reply("Refused.")], 4),
    "allowed in a sub-agent": ([WRITE, DELEGATE, ALLOWED_WRITE, make_reply("Written.")], 0),
}


@pytest.mark.parametrize(("script", "exit_code"), TURN_OUTCOMES.values(), ids=TURN_OUTCOMES)
def test_a_turn_is_incomplete_if_a_change_was_refused_and_none_succeeded(user, script, exit_code):
    user.write(".env", "A=1\n")
    flags = ["--json", "--profile", "dev", "--allow", "edit(allowed.txt)", "--allow", "run_command(touch b)"]
    result = user.run_scripted_turn(*script, flags=flags, expect=exit_code).events[-1]
    assert result["refused"] and result["status"] == ("incomplete" if exit_code else "done")


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["-p", "x", "--unknown"], "--unknown"),
        (["sessions", "--profile", "loose"], "loose"),
        (["search"], "query"),
        (["team", "run", "absent"], "absent"),
        (["tools", "--config", "absent.json"], "absent.json"),
    ],
)
def test_json_ends_with_a_result_after_a_usage_error(user, argv, cause):
    run = user.run(*argv, "--json")
    (result,) = run.events
    assert (run.code, result["type"], result["status"]) == (2, "result", "error")
    assert cause in result["error"] and cause in run.stderr


@pytest.mark.parametrize("exception", ["OSError", "ZeroDivisionError"])
def test_json_ends_with_a_result_after_an_uncaught_exception(user, exception):
    plugin = f"import sys\nclass BrokenInput:\n    def isatty(self):\n        raise {exception}('injected')\n"
    user.write(user.home / ".minillm/tools/broken.py", plugin + "sys.stdin = BrokenInput()\n")
    with user.start("-p", "go", "--json") as process:
        result = json.loads(process.communicate(timeout=60)[0].splitlines()[-1])
    assert (process.returncode, result["status"]) == (1, "error") and "injected" in result["error"]


def test_a_deleted_workspace_is_reported_and_not_recreated(user):
    delete = make_call("run_command", command='rmdir "$PWD"')
    results = user.run_scripted_turn(
        delete, make_call("run_command", command="ls"), WRITE, make_call("create_directory", path="d")
    ).results
    assert all(f"{user.project} no longer exists" in result for result in results[1:])
    assert not user.project.exists()


def test_a_server_failure_exits_1_and_keeps_the_prompt(user):
    run = user.run_scripted_turn(make_failure(401, "who are you"), prompt="remember me", expect=1)
    assert "who are you" in run.stderr and not run.stdout
    assert user.server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert "remember me" in user.run_scripted_turn(flags=["-c"]).requests_json


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["nowhere", "-p", "x"], "nowhere is not a directory"),
        (["-p", "x", "--var", "a=b"], "--var needs a recipe"),
        (["-p", " "], "empty"),
        (["-p", "x", "-c"], "no session"),
        (["-p", "x", "--resume", "lost"], "no session lost"),
        (["-p", "x", "--config", "absent.json"], "absent.json"),
        (["--json"], "-p"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(user, argv, cause):
    run = user.run(*argv)
    assert run.code == 2 and cause in run.stderr and not run.requests


def test_a_model_is_auto_selected_only_if_the_server_has_exactly_one(user):
    del user.env["LLM_MODEL"]
    assert user.run_scripted_turn().requests[0]["model"] == "fake"
    user.server.models = ["first", "second"]
    assert "first, second" in user.run_scripted_turn(expect=2).stderr
    assert user.run_scripted_turn(flags=["--skip-model-prompt"]).requests[0]["model"] == "first"


def test_idle_stdin_prints_a_reminder_and_is_then_read(user):
    with user.start("-p", "explain", stdin=subprocess.PIPE) as process:
        assert "--no-stdin" in process.stderr.readline()
        process.communicate("a late log")
    assert strip_overview(user.server.requests[0]["messages"][-1]["content"]) == "explain\n\na late log"
    assert "ignored" not in user.run("-p", "go", "--no-stdin", stdin="ignored").requests_json


def test_json_ends_with_a_result_when_the_wait_for_stdin_is_interrupted(user):
    with user.start("-p", "go", "--json", stdin=subprocess.PIPE) as process:
        assert "--no-stdin" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
        assert '"type": "result", "status": "interrupted"' in process.stdout.read()


def test_an_interrupted_subcommand_prints_one_result(user):
    user.write("app.py", "value = 1\n")
    user.commit_all()
    user.write("app.py", "value = 2\n")
    user.server.script = [RawResponse([make_delta(content="Reviewing"), user.server.stall_response])]
    with user.start("review", "--json") as process:
        wait_until(lambda: user.server.requests)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
        events = [json.loads(line) for line in process.stdout]
    assert [event["status"] for event in events if event["type"] == "result"] == ["interrupted"]


def test_escape_codes_from_the_model_do_not_reach_stderr(user):
    run = user.run_scripted_turn(make_reply("\x1b[2Jgone") + make_call("read_file", path="\x1b]0;title\x07"))
    assert "\x1b" not in run.stderr and "gone" in run.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_command_and_the_session_resumes(user, signal_number):
    user.server.script = [make_call("run_command", command="sleep 600 & echo $! > p; mv p pid; wait")]
    with user.start("-p", "go", "--yolo") as process:
        wait_until((user.project / "pid").exists)
        process.send_signal(signal_number)
        assert process.wait(20) == 130
    wait_until(lambda: has_ended((user.project / "pid").read_text()))
    assert "partly run" in user.run_scripted_turn(flags=["-c"]).results[0]


def test_a_partial_reply_survives_sigkill(user):
    user.server.script = [RawResponse([make_delta(content="I was about to"), user.server.stall_response])]
    with user.start("-p", "go") as process:
        wait_until(lambda: any("about to" in log.read_text() for log in user.home.rglob("*.jsonl")))
        process.kill()
    assert user.run_scripted_turn(flags=["-c"]).requests[0]["messages"][2] == {
        "role": "assistant",
        "content": "I was about to",
    }


def test_bare_resume_is_a_usage_error_in_headless_mode(user):
    run = user.run_scripted_turn(flags=["--resume"], expect=2)
    assert "--resume needs a SESSION" in run.stderr and not run.requests
