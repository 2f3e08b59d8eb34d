"""Turns in the real REPL: streaming, interrupting, steering and exiting."""

import signal

import pytest

from tests.support.server import RawResponse, make_call, make_delta, make_failure, make_reply, strip_overview
from tests.support.terminal import CTRL_C, CTRL_D, ESC, Terminal
from tests.support.user import has_ended, wait_until


def create_stalled_reply(server, text, remaining_text=""):
    return RawResponse(
        [make_delta(content=text), server.stall_response, make_delta(content=remaining_text), make_delta("stop")]
    )


def get_message_contents(request):
    return [strip_overview(message["content"]) for message in request["messages"][1:]]


def test_a_reply_shows_as_it_streams_and_is_printed_once(user, server):
    items = "".join(f"- item {n}.\n" for n in range(80))
    server.script = [create_stalled_reply(server, f"# Plan\n{items}\nSo **far**", " and no further.")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("So far")
        server.released.set()
        terminal.wait_for("So far and no further.").wait_for_prompt()
        assert [line for line in terminal.lines if "item" in line] == [f"• item {n}." for n in range(80)]
        assert terminal.text.count("› go") == terminal.text.count("So far") == 1
        assert terminal.raw.count(b"item 3.") == 1


@pytest.mark.parametrize("key", [ESC, CTRL_C])
def test_an_interrupt_preserves_the_partial_reply(user, server, key):
    server.script = [create_stalled_reply(server, "Half an answer")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("Half an answer").send_keys(key)
        terminal.wait_for("Interrupted.").wait_for_prompt().enter_and_wait("again", "done")
        assert "Half an answer" in terminal.text
    assert "Half an answer" in get_message_contents(server.requests[-1])[1]


def test_an_interrupt_ends_a_command_whose_output_was_live(user, server):
    server.script = [make_call("run_command", command="echo $$ > pid; echo part$((1+1)); sleep 60")]
    with Terminal(user, "--yolo") as terminal:
        terminal.enter_line("go")
        terminal.wait_for("│ part2").send_keys(ESC)
        terminal.wait_for("· interrupted").wait_for_prompt()
        assert "│ part2" in terminal.text
        wait_until(lambda: has_ended((user.project / "pid").read_text()))


def test_a_message_typed_during_a_turn_steers_it(user, server):
    server.script = [create_stalled_reply(server, "Using tabs."), make_reply("Spaces it is.")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("Using tabs.").enter_line("use spaces")
        terminal.wait_for("↳ use spaces")
        server.released.set()
        terminal.wait_for("Spaces it is.").wait_for_prompt()
        assert "› use spaces" in terminal.lines and "↳" not in terminal.text
    assert get_message_contents(server.requests[-1]) == ["go", "Using tabs.", "use spaces"]


def test_undelivered_steering_is_restored_to_the_draft(user, server):
    server.script = [create_stalled_reply(server, "Thinking aloud")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("Thinking aloud").send_keys("wait\rand more")
        terminal.wait_for("↳ wait").send_keys(ESC)
        terminal.wait_for("› wait\n  and more").send_keys(CTRL_C)
        terminal.wait_for_prompt().enter_and_wait("other", "done")
    assert "wait" not in str(get_message_contents(server.requests[-1]))


def test_retries_and_failures_are_shown_and_the_repl_continues(user, server):
    server.script = [make_failure(503, "busy", Retry_After="0"), make_failure(401, "wrong key")]
    with Terminal(user) as terminal:
        terminal.enter_and_wait("go", "wrong key")
        assert "Retry 1 of 3" in " ".join(terminal.text.split())
        terminal.enter_and_wait("again", "done")


def test_the_status_line_shows_the_context_used(user, server):
    server.window = 20_000
    with Terminal(user) as terminal:
        terminal.enter_and_wait("go", "done").wait_for("% of 20k")
        assert "fake · strict" in terminal.text


def test_a_resumed_session_shows_its_last_exchanges(user, server):
    with Terminal(user) as terminal:
        for number in range(4):
            server.script = [make_reply(f"answer {number}")]
            terminal.enter_and_wait(f"question {number}", f"answer {number}")
        terminal.send_keys(CTRL_D)
        assert terminal.wait_for_exit_code() == 0
        session = terminal.text.split()[-1]
    with Terminal(user, "--resume", session) as terminal:
        terminal.wait_for("answer 3")
        assert "› question 1" in terminal.text and "question 0" not in terminal.text


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stop_signal_ends_the_turn_and_its_command(user, server, signal_number):
    server.script = [make_call("run_command", command="echo $$ > pid; echo part$((1+1)); sleep 60")]
    with Terminal(user, "--yolo") as terminal:
        terminal.enter_line("go")
        terminal.wait_for("│ part2").child.kill(signal_number)
        assert terminal.wait_for_exit_code() == 130
        assert terminal.raw.rfind(b"\x1b[?2004l") > terminal.raw.rfind(b"\x1b[?2004h")
    wait_until(lambda: has_ended((user.project / "pid").read_text()))


def test_piped_stdin_fails_with_a_headless_mode_hint(user):
    run = user.run(stdin="hello")
    assert run.code == 2 and "-p" in run.stderr


def test_invalid_settings_exit_2_with_the_parse_error(user):
    user.write(user.home / ".minillm/config.json", "{broken")
    with Terminal(user) as terminal:
        assert terminal.wait_for_exit_code() == 2
        assert "is not valid JSON" in terminal.text.replace("\n", "")


def test_closing_the_terminal_ends_the_program_and_its_command(user, server):
    server.script = [make_call("run_command", command="echo $$ > pid; echo part$((1+1)); sleep 60")]
    with Terminal(user, "--yolo") as terminal:
        terminal.enter_line("go")
        terminal.wait_for("│ part2").child.ptyproc.fileobj.close()
        wait_until(lambda: has_ended(terminal.child.pid) and has_ended((user.project / "pid").read_text()))


def test_the_window_is_shown_after_a_resume_and_follows_the_model(user, server):
    server.pages["/v1/models"] = {
        "data": [{"id": "fake", "max_model_len": 20_000}, {"id": "big", "max_model_len": 64_000}]
    }
    user.run_scripted_turn()
    with Terminal(user, "-c") as terminal:
        terminal.wait_for("% of 20k").enter_and_wait("/model big", "The model is big").wait_for("% of 64k")
    assert len(server.requests) == 1
