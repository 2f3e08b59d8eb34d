"""Test the real sandbox through run_command, in the auto profile and without an approver."""

import os
import socket
import subprocess
import sys

import psutil
import pytest

from orchestrator.protocol.approval import Answer
from orchestrator.sandbox import inotify
from orchestrator.sandbox.bubblewrap import probe_sandbox
from orchestrator.verification.commands import parse_test_command
from orchestrator.verification.runner import run_tests
from tests.support.server import make_call
from tests.support.user import has_ended, wait_until

pytestmark = pytest.mark.skipif(bool(probe_sandbox()), reason=f"needs the sandbox: {probe_sandbox()}")

SECRET = "swordfish"
SERVER_SCRIPT = "import socket, time; s = socket.create_server(('127.0.0.1', 8123)); open('up', 'w'); time.sleep(60)"


@pytest.fixture
def run_script(tools, user):
    """A function that runs a script file. The gate cannot analyze the file, so only the sandbox restricts it."""
    user.write("a.txt", "one\n")
    user.commit_all()
    tools.restart_controller(yolo=False, profile="auto")

    def run_script(script, **arguments):
        user.write("script.sh", script.replace("python", sys._base_executable))
        return tools("run_command", command="bash script.sh", **arguments)

    return run_script


def test_only_the_workspace_and_a_private_temp_directory_are_writable(run_script, project, home, tmp_path):
    result = run_script(
        f"touch inside {home}/outside; mkdir -p {tmp_path}; touch {tmp_path}/file; echo kept > $TMPDIR/note"
    )
    assert (project / "inside").exists() and not (home / "outside").exists() and not (tmp_path / "file").exists()
    assert "unsandboxed=true" in result.text
    assert run_script("cat /tmp/note").text == "kept\n[exit code 0]"


def test_exit_codes_pass_through_and_an_ordinary_failure_gets_no_advice(run_script):
    assert run_script("grep CapEff /proc/self/status; exit 3").text == "CapEff:\t0000000000000000\n[exit code 3]"


@pytest.mark.parametrize(
    "path", [".git/config", ".minillm/config.json", "sub/.vscode/tasks.json", ".github/workflows/ci.yml", "hooks/x"]
)
def test_auto_executed_files_are_read_only(run_script, user, project, path):
    user.run_project_git("config", "core.hooksPath", "hooks")
    file = project / path if path == ".git/config" else user.write(path, "{}")
    before = file.read_text()
    run_script(f"echo x >> {path}; rm -f {path}; mv {os.path.dirname(path)} moved; mv .github moved")
    assert file.read_text() == before


def test_secret_files_are_hidden_even_if_they_appear_later(run_script, user, project, home):
    user.write("deep/er/notes.txt", "plain")
    assert "plain" in run_script("cat deep/er/*").text
    files = [user.write(name, SECRET) for name in (".env", "deep/er/tls.key", home / ".ssh/work", home / ".minillm/x")]
    result = run_script("".join(f"cat {file}; echo x > {file}; rm {file}\n" for file in files))
    assert SECRET not in result.text and [file.read_text() for file in files] == [SECRET] * 4


def test_a_secret_stays_hidden_after_directories_are_swapped(run_script, user):
    user.write("a/deep/notes.txt", "plain")
    user.write("b/deep/.env", SECRET)
    run_script("mv a c; mv b a")
    assert SECRET not in run_script("cat a/deep/.env").text


def test_an_unwatched_directory_is_rescanned(run_script, user, monkeypatch):
    monkeypatch.setattr(inotify, "MAX_WATCH_COUNT", 0)
    user.write("sub/notes.txt", "plain")
    run_script("true")
    user.write("sub/.env", SECRET)
    assert SECRET not in run_script("cat sub/.env").text


def test_variables_with_secret_names_are_unset(run_script, tools, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", SECRET)
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    tools.restart_controller(yolo=False, profile="auto")
    assert run_script("echo $SERVICE_TOKEN$TOKENIZERS_PARALLELISM").text == "false\n[exit code 0]"


def test_deny_rules_are_enforced_inside_scripts(run_script, tools, user, home):
    files = [user.write(name, SECRET) for name in ("data/private/plan.txt", home / "diary/day.txt")]
    frozen = user.write("frozen/file", "as it was")
    tools.restart_controller(
        yolo=False, profile="auto", deny=["read_file(data/private)", "read_file(~/diary)", "edit(frozen)"]
    )
    result = run_script(f"cat {files[0]} {files[1]} frozen/file; echo x > frozen/file; mv data moved")
    assert SECRET not in result.text and "as it was" in result.text
    assert frozen.read_text() == "as it was" and files[0].exists()


def test_git_does_not_report_a_hidden_file_as_modified(run_script, user, project):
    user.write("tests/server.key", SECRET)
    user.commit_all()
    user.write("a.txt", "two\n")
    index = (project / ".git/index").read_bytes()
    result = run_script("git status --short -uno && git diff")
    assert not result.is_error and "+two" in result.text and "server.key" not in result.text
    assert (project / ".git/index").read_bytes() == index


def test_a_toolchain_in_the_home_directory_works(run_script, tools, user, home, monkeypatch):
    user.write(home / ".cargo/bin/mytool", "#!/bin/sh\necho built\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/.cargo/bin:{os.environ['PATH']}")
    tools.restart_controller(yolo=False, profile="auto")
    assert run_script("mytool").text == "built\n[exit code 0]"


def test_long_output_can_be_read_back_by_a_command(run_script, tools):
    spill = tools.scope.processes.allocate_spill_path()
    spill.write_text("the rest")
    assert "the rest" in tools("run_command", command=f"cat {spill}").text


def test_host_ports_and_sockets_are_unreachable(run_script, tools, home):
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(home / "s"))
        unix.listen()
        by_port = f'python -c "import socket; socket.create_connection({port.getsockname()})"'
        by_path = f"python -c \"import socket; socket.socket(socket.AF_UNIX).connect('{home}/s')\""
        assert "unsandboxed=true" in run_script(by_port).text and run_script(by_path).is_error
        tools.restart_controller(yolo=False, profile="auto", sandbox={"network": True})
        assert not run_script(by_port).is_error and run_script(by_path).is_error


def test_a_background_server_is_reachable_until_a_later_command_kills_it(run_script, project):
    assert not run_script(f'python -c "{SERVER_SCRIPT}" & echo $! > pid').is_error
    wait_until((project / "up").exists)
    connect = "python -c \"import socket; socket.create_connection(('127.0.0.1', 8123))\""
    assert not run_script(connect).is_error
    assert not run_script("kill $(cat pid)").is_error
    wait_until(lambda: run_script(connect).is_error)


def list_sleep_pids(directory):
    return [
        each.pid
        for each in psutil.process_iter(["name", "cwd"])
        if each.info == {"name": "sleep", "cwd": str(directory)}
    ]


def test_a_job_is_stopped_and_even_a_daemon_ends_with_the_session(run_script, tools, project):
    assert "job 1" in run_script("sleep 60", background=True).text
    (job,) = wait_until(lambda: list_sleep_pids(project))
    tools("stop_job", job=1)
    wait_until(lambda: has_ended(job))
    run_script("setsid sleep 60 &")
    (daemon,) = wait_until(lambda: list_sleep_pids(project))
    tools.restart_controller()
    assert has_ended(daemon)


def test_a_sandboxed_command_exits_when_the_agent_is_killed(user, project, tmp_path):
    user.commit_all()
    user.env["TMPDIR"] = str(tmp_path)
    user.server.script = [make_call("run_command", command="sleep 60")]
    with user.start("-p", "go", "--profile", "auto") as agent:
        (child,) = wait_until(lambda: list_sleep_pids(project))
        agent.kill()
    wait_until(lambda: has_ended(child))


def test_a_child_inherits_pipes_and_an_extra_writable_directory(run_script, tools, project, home):
    extra = home / ".minillm/runs/1"
    extra.mkdir(parents=True)
    reader, writer = os.pipe()
    script = f"touch {extra}/made {home}/outside; echo hello >&{writer}; exec sleep 60"
    argv = tools.scope.processes.sandbox.wrap_child(["bash", "-c", script], project, writable=[extra])
    with subprocess.Popen(argv, pass_fds=[writer]) as child, open(reader) as replies:
        os.close(writer)
        assert replies.readline() == "hello\n"
        child.kill()
        assert replies.read() == ""
    assert (extra / "made").exists() and not (home / "outside").exists()


def test_an_unsandboxed_command_runs_only_after_approval(run_script, tools, home):
    assert run_script(f"touch {home}/outside", unsandboxed=True).summary == "refused"
    reasons = []

    async def approve_request(request):
        reasons.append(request.reason)
        return Answer(allow=True)

    tools.restart_controller(yolo=False, approver=approve_request, profile="auto")
    run_script(f"touch {home}/outside", unsandboxed=True)
    assert (home / "outside").exists() and reasons == ["runs a command (outside the sandbox)"]


@pytest.mark.parametrize(
    ("settings", "is_written"),
    [
        ({"allow": ["run_command(bash *)"]}, True),
        ({"yolo": True}, True),
        ({"sandbox": {"writable": ["~/shared"]}}, True),
        ({"yolo": True, "profile": "strict", "sandbox": {"commands": "all"}}, False),
        ({"sandbox": {"commands": "none"}}, False),
    ],
    ids=str,
)
def test_settings_that_allow_writes_outside_the_workspace(run_script, tools, home, settings, is_written):
    (home / "shared").mkdir()
    tools.restart_controller(**{"yolo": False, "profile": "auto"} | settings)
    run_script(f"touch {home}/shared/file")
    assert (home / "shared/file").exists() == is_written


def test_a_task_runs_without_approval_and_is_undone(user, project):
    user.write("a.txt", "one\n")
    user.write("old.txt", "old\n")
    user.commit_all()
    steps = [
        make_call("write_file", path="build.sh", content="sed -i s/one/two/ a.txt\n"),
        make_call("run_command", command="sh build.sh > /tmp/build-log-of-a-test && rm old.txt"),
        make_call(
            "run_command", command='cat /tmp/build-log-of-a-test; for f in *.txt; do cp "$f" copy; done; git status'
        ),
    ]
    user.run_scripted_turn(*steps, "Done.", flags=("--profile", "auto"))
    assert (project / "copy").read_text() == "two\n" and not (project / "old.txt").exists()
    user.run("undo", "--all")  # Tests that run in parallel also write files, which can hide the script's authorship.
    assert user.run_project_git("status", "--porcelain") == ""


def test_settings_that_a_command_creates_are_not_trusted(run_script, user, project):
    run_script("""mkdir .minillm && echo '{"allow": ["run_command"]}' > .minillm/config.json""")
    assert (project / ".minillm/config.json").exists()
    user.run_scripted_turn(make_call("run_command", command="touch made"), "Done.", flags=(), expect=4)
    assert not (project / "made").exists()


def test_repeated_test_runs_leave_no_open_files(tools):
    def run_and_count_descriptors():
        command = parse_test_command("true")
        assert tools.loop.run(run_tests(tools.executor.context, command, timeout=60, is_sandboxed=True)).exit_code == 0
        return psutil.Process().num_fds()

    counts = [run_and_count_descriptors() for _ in range(8)]
    assert counts[-1] - counts[0] < 4
