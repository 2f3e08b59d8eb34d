"""Stopping a command: its cleanup traps get a grace period, and no process outlives it."""

import asyncio

import psutil
import pytest

from orchestrator.sandbox.bubblewrap import probe_sandbox
from tests.support.server import make_call
from tests.support.user import wait_until

CLEANUP_SCRIPT = """
trap 'sleep 0.3; echo cleaning; touch cleaned' EXIT
touch started
sleep 60
"""
ESCAPING_SCRIPT = """
timeout 60 sleep 60 &
setsid sleep 60 &
trap '' TERM
touch started
sleep 60
"""
REQUIRES_SANDBOX = pytest.mark.skipif(bool(probe_sandbox()), reason=f"needs the sandbox: {probe_sandbox()}")


@pytest.fixture(params=["none", pytest.param("all", marks=REQUIRES_SANDBOX)])
def tools(tools, request):
    tools.restart_controller(sandbox={"commands": request.param})
    return tools


def list_processes_in(directory):
    processes = psutil.process_iter(["cwd", "name"])
    return [each for each in processes if each.info["cwd"] == str(directory) and each.info["name"] in ("sleep", "bash")]


async def interrupt_script(tools):
    task = asyncio.create_task(tools.run_call_batch(("run_command", {"command": "bash script.sh"})))
    await asyncio.to_thread(wait_until, (tools.root / "started").exists)
    task.cancel()
    await asyncio.wait([task])


def test_an_interrupt_returns_before_the_trap_finishes(tools, user):
    user.write("script.sh", CLEANUP_SCRIPT.replace("sleep 0.3", "until [ -e released ]; do sleep 0.02; done"))
    tools.loop.run(interrupt_script(tools))
    assert not (user.project / "cleaned").exists()
    user.write("released", "")
    tools.loop.run(tools.scope.processes.wait_for_stopping())
    assert (user.project / "cleaned").exists()


@pytest.mark.parametrize("cause", ["timeout", "job_timeout", "stop_job", "close"])
def test_a_trap_finishes_however_the_command_is_stopped(tools, user, cause):
    user.write("script.sh", CLEANUP_SCRIPT)
    timeout = 1 if "timeout" in cause else None
    tools("run_command", command="bash script.sh", timeout=timeout, background=cause != "timeout")
    wait_until((user.project / "started").exists)
    if cause == "stop_job":
        assert "cleaning" in tools("stop_job", job=1).text
    elif cause == "job_timeout":
        tools("read_job", job=1)
        tools.loop.run(tools.scope.processes.wait_for_stopping())
    elif cause == "close":
        tools.restart_controller()
    assert (user.project / "cleaned").exists()


def test_processes_that_ignore_sigterm_or_leave_the_group_are_killed(tools, user):
    user.write("script.sh", ESCAPING_SCRIPT)
    tools.loop.run(interrupt_script(tools))
    assert list_processes_in(user.project)
    tools.loop.run(tools.scope.processes.wait_for_stopping())
    assert not list_processes_in(user.project)


def test_a_trap_finishes_after_orchestrator_is_killed(user):
    user.write("script.sh", CLEANUP_SCRIPT)
    user.server.script = [make_call("run_command", command="bash script.sh > log 2>&1")]
    with user.start("-p", "go", "--yolo") as process:
        wait_until((user.project / "started").exists)
        process.kill()
    wait_until((user.project / "cleaned").exists)
    wait_until(lambda: not list_processes_in(user.project))
