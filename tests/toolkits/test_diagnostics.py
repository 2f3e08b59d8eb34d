import os
import re
import sys
from pathlib import Path

from tests.support.user import has_ended, wait_until


def test_output_and_status_are_reported(tools):
    (tools.root / "sub").mkdir()
    result = tools("run_command", command=r"pwd; printf '\033[31mred\033[0m \377\n' >&2; exit 3", cwd="sub")
    assert result.text == f"{tools.root}/sub\nred \ufffd\n[exit code 3]" and result.is_error


def test_commands_have_no_stdin_pager_or_tty(tools):
    text = tools("run_command", command="cat; echo $GIT_PAGER; read -r line </dev/tty || echo no-terminal").text
    assert "cat\n" in text and "no-terminal" in text


def test_an_orphaned_child_does_not_block_and_is_killed_on_shutdown(tools):
    pid = tools("run_command", command="sleep 600 & echo $!").text.split()[0]
    assert not has_ended(pid)
    tools.restart_controller()
    wait_until(lambda: has_ended(pid))


def test_a_timeout_kills_a_process_group_that_ignores_sigterm(tools):
    text = tools("run_command", command="trap '' TERM; sleep 600 & echo $!; wait", timeout=0.5).text
    assert "timed out" in text
    wait_until(lambda: has_ended(text.split()[0]))


def test_a_slow_command_becomes_a_job(tools):
    tools.restart_controller(command_timeout=0.3)
    first = tools("run_command", command="echo one; until [ -e go ]; do sleep 0.02; done; echo two").text
    assert "read_job(job=1)" in first
    (tools.root / "go").touch()
    rest = tools("read_job", job=1).text
    assert (first + rest).count("one\n") == 1 and rest.endswith("two\n[exit code 0]")


def test_a_job_can_be_stopped(tools):
    tools("run_command", command="echo $$ > pid; sleep 600", background=True)
    pid = wait_until(lambda: (tools.root / "pid").exists() and (tools.root / "pid").read_text())
    assert "still running" in tools("read_job", job=1, wait=0).text
    tools("stop_job", job=1)
    assert has_ended(pid)
    assert "no job 2" in tools("stop_job", job=2).text


def test_long_output_is_truncated_and_spilled_to_a_file(tools):
    text = tools("run_command", command="seq 300000").text
    assert text.startswith("1\n2\n") and text.endswith("300000\n[exit code 0]") and len(text) <= 50_000
    spill = re.search(r"is in (\S+):", text)[1]
    assert "150000" in tools("read_file", path=spill, offset=150_000, limit=1).text


def test_the_spill_file_size_is_bounded(tools):
    text = tools("run_command", command="yes | head -c 60000000; echo end").text
    assert "end\n" in text and Path(re.search(r"is in (\S+):", text)[1]).stat().st_size < 25_000_000


def test_commands_do_not_inherit_the_api_key_or_virtualenv(tools, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "short-key")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    tools.restart_controller(api_key="short-key")
    text = tools("run_command", command='echo "$SOME_KEY $VIRTUAL_ENV $PATH"').text
    assert "short-key" not in text and sys.prefix not in text and "/bin" in text


def test_diagnostics_find_the_projects_linter(tools, tmp_path, monkeypatch):
    assert "No linter" in tools("run_diagnostics").text
    (tools.root / ".flake8").touch()
    (tmp_path / "make").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    tools.restart_controller()
    assert "flake8 is missing" in tools("run_diagnostics").text
    (tools.root / "Makefile").write_text("all:\nlint:\n\t@echo spotless\n")
    tools.restart_controller(yolo=False)
    assert tools("run_diagnostics").summary == "refused"
    assert any("make lint" in rule for event in tools.events for rule in getattr(event, "rules", ()))


def test_processes_are_listed_without_their_arguments(tools):
    tools("run_command", command="exec sleep 654321", background=True)
    text = wait_until(lambda: "MiB" in (found := tools("list_processes", filter="sleep").text) and found)
    assert "654321" not in text
    assert str(tools.root) in tools("env_info").text
