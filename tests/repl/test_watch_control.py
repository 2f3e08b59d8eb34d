"""Background activity in the REPL: jobs, sub-agents and the file watcher."""

import time

import psutil
import pytest

from tests.support.server import make_call, make_reply
from tests.support.terminal import Terminal

JOB = make_call("run_command", command="sleep 300", background=True)


@pytest.fixture(autouse=True)
def disabled_index(user):
    user.write_user_config(background_index=False)


def test_closing_the_terminal_ends_every_job(user):
    user.server.script = [JOB]
    with Terminal(user, "--yolo") as terminal:
        terminal.wait_for_prompt().enter_and_wait("go", "done").wait_for("1 job")
        children = psutil.Process(terminal.child.pid).children(recursive=True)
        terminal.child.ptyproc.fileobj.close()
        terminal.child.wait()
        survivors = [each for each in children if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
        for each in survivors:
            each.kill()
    assert children and not survivors


def test_no_output_is_printed_between_an_approval_request_and_its_dialog(user):
    def create_reply(request):
        last = request["messages"][-1]
        if last["content"].endswith("ask"):
            return make_call("run_command", command="touch made")
        if last["content"].endswith("answer"):
            user.server.stall_response()
        return make_reply("done")

    user.server.script, user.server.fallback = (
        [make_call("delegate", task="ask") + make_call("delegate", task="answer")],
        create_reply,
    )
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().enter_line("go")
        terminal.wait_for("Enter accepts")
        user.server.released.set()
        start_time = time.monotonic()
        terminal.wait_until(lambda: time.monotonic() > start_time + 0.5)
        assert "? run_command touch made\n\nThis " in terminal.text
        terminal.send_keys("y")
        terminal.wait_for("✓ delegate answer").wait_for("✓ delegate ask")


@pytest.mark.parametrize("cause", ["/undo", "/export", "!touch made", "job", "hook"])
def test_changes_made_by_the_session_do_not_start_a_turn(user, cause):
    hooks = {"turn_end": [{"command": "echo x >> made"}]} if cause == "hook" else {}
    user.write_user_config(background_index=False, hooks=hooks)
    job = make_call("run_command", command="until [ -e ~/go ]; do sleep 0.05; done; touch made", background=True)
    user.server.script = [job if cause == "job" else make_call("append_to_file", path="a", content="more")]
    user.write("a", "some")
    with Terminal(user, "--yolo", "--watch-mode", "auto", rows=60) as terminal:
        terminal.wait_for_prompt().poll_command("/watch", "by events").enter_and_wait("go", "done")
        (user.home / "go").touch()
        if cause[0] in "/!":
            terminal.enter_line(cause)
        start_time = time.monotonic()
        terminal.wait_until(lambda: time.monotonic() > start_time + 1.5)
        assert len(user.server.requests) == 2
        user.write("theirs", "x")
        terminal.wait_for("Reporting 2 changed files")
