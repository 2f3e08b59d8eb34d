"""Kill or cancel a turn at each of its events, and check that the session is always resumable."""

import asyncio
import os
import random
import signal
import subprocess
import sys

import pytest

from orchestrator.protocol.prompts import Prompt
from orchestrator.runtime.controller import SessionController
from orchestrator.runtime.options import LaunchOptions
from orchestrator.workspace.paths import Workspace
from tests.support.server import make_call, make_reply, strip_overview

OLD, NEW = "old\n" * 500, "new\n" * 500


def create_script(seed):
    steps = [
        make_reply("Reading.") + make_call("read_file", path="a") + make_call("list_directory"),
        make_call("replace_in_file", path="a", old_string="old", new_string="new", replace_all=True),
        make_call("run_command", command="echo ran >> runs") + make_call("write_file", path="b", content=NEW),
    ]
    random.Random(seed).shuffle(steps)
    return steps


async def run_turn(root, url, *, stop_at=None, stop=None, resume=False):
    """Return whether the turn finished before event number `stop_at`."""
    count = 0

    def emit(event):
        nonlocal count
        if (count := count + 1) == stop_at:
            stop(turn)

    launch = LaunchOptions(Workspace(root), {"api_base": url, "model": "fake"}, yolo=True, continue_latest=resume)
    async with SessionController(launch, emit) as controller:
        turn = asyncio.create_task(controller.submit_prompt(Prompt("go on" if resume else "the task")))
        await asyncio.wait([turn])
        assert turn.cancelled() or turn.result().status == "done"
    return stop_at is None or count < stop_at


def cancel_at_event(root, url, number):
    return asyncio.run(run_turn(root, url, stop_at=number, stop=asyncio.Task.cancel))


def kill_at_event(root, url, number):
    repository = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    command = [sys.executable, "-m", "tests.sessions.test_interruptions", root, url, str(number)]
    code = subprocess.run(command, cwd=repository).returncode
    assert code in (0, -signal.SIGKILL)
    return code == 0


@pytest.mark.parametrize(
    ("interrupt", "seed"), [(cancel_at_event, 1), (cancel_at_event, 2), (cancel_at_event, 5), (kill_at_event, 3)]
)
def test_interruption_at_any_event_leaves_a_valid_history_and_no_partial_files(home, project, server, interrupt, seed):
    for number in range(1, 100):
        root = project / str(number)
        root.mkdir()
        (root / "a").write_text(OLD)
        server.script = create_script(seed)
        finished = interrupt(root, server.url, number)

        server.script = []
        asyncio.run(run_turn(root, server.url, resume=True))
        assert strip_overview(server.requests[-1]["messages"][1]["content"]) == "the task"
        files = {path.name: path.read_text() for path in root.iterdir()}
        assert files.pop("a") in (OLD, NEW) and files.pop("b", NEW) == NEW and files.pop("runs", "") in ("", "ran\n")
        assert not files
        if finished:
            break
    assert 20 < number < 99


if __name__ == "__main__":
    directory, address, boundary = sys.argv[1:]
    asyncio.run(
        run_turn(directory, address, stop_at=int(boundary), stop=lambda _: os.kill(os.getpid(), signal.SIGKILL))
    )
