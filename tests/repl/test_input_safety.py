"""Protection against unintended input: approvals, entry order, pastes and restored text."""

import signal
import termios

import pytest

from tests.support.server import RawResponse, make_call, make_delta, strip_overview
from tests.support.terminal import CTRL_C, CTRL_G, DOWN, ENTER, ESC, TAB, Terminal

BACKSPACE, LEFT, CTRL_W = "\x7f", "\x1b[D", "\x17"
NOTEBOOK_CELL = "Why does this fail?\r!touch marker\rimport os"


def get_last_message(server):
    return strip_overview(server.requests[-1]["messages"][-1]["content"])


def start_stalled_turn(terminal, server, *later_replies):
    server.script = [
        RawResponse([make_delta(content="Thinking aloud"), server.stall_response, make_delta("stop")]),
        *later_replies,
    ]
    terminal.wait_for_prompt().enter_line("go")
    terminal.wait_for("Thinking aloud")


def queue_entries(terminal, *entries):
    for entry in entries:
        terminal.enter_line(entry)
        terminal.wait_for(f"↳ {entry[:40]}")


def send_rejected_keys(terminal, keys):
    """Send `keys` to a dialog that accepts input, and wait until its guard has started and expired."""
    terminal.answer_dialog(keys)
    terminal.wait_until(lambda: "Enter accepts" not in terminal.text).wait_for("Enter accepts")


@pytest.mark.parametrize("keys", ["wait\r", "stop", "yes\r", BACKSPACE + LEFT + CTRL_W + ENTER, TAB + ENTER])
def test_typing_at_an_approval_approves_nothing(user, server, keys):
    server.script = [make_call("run_command", command="touch marker")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        send_rejected_keys(terminal, keys)
        assert "› 1. Yes" not in terminal.text
        terminal.answer_dialog("n" + ENTER)
        terminal.wait_for("done").wait_for_prompt().enter_and_wait("/permissions", "There are no rules")
    assert not (user.project / "marker").exists()


def test_enter_after_a_pause_does_not_approve_while_there_is_a_draft(user, server):
    server.script = [make_call("run_command", command="touch marker")]
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_keys("go\rdo not run")
        send_rejected_keys(terminal, ENTER)
        assert not (user.project / "marker").exists()
        terminal.answer_dialog(DOWN + ENTER)
        terminal.wait_for("done").wait_until(lambda: terminal.cursor_row == "› do not run")
    assert (user.project / "marker").exists()


def test_a_permanent_rule_is_saved_only_by_enter(user, server):
    server.script = [make_call("run_command", command="touch marker")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.answer_dialog("w")
        terminal.wait_for("› 3. Yes, and always").read_for(1.3)
        assert not (user.project / "marker").exists()
        terminal.enter_and_wait("", "done").enter_and_wait("/permissions", "drop NUMBER removes")


def test_typing_does_not_trust_a_workspace(user):
    user.write(".minillm/config.json", {"profile": "dev"})
    with Terminal(user) as terminal:
        terminal.answer_dialog("y")
        send_rejected_keys(terminal.read_for(1.3), "you there?\r")
        terminal.answer_dialog(ESC)
        terminal.wait_for("fake · strict")


def test_entries_after_a_queued_command_keep_their_order(user, server, tmp_path):
    old_file, new_file = user.write("log.txt", "old"), user.write(tmp_path / "log.txt", "new")
    with Terminal(user, "--allow", "edit") as terminal:
        start_stalled_turn(terminal, server, make_call("delete_file", path="log.txt"))
        queue_entries(terminal, f"/workspace {tmp_path}", "delete log.txt", "/save second")
        server.released.set()
        terminal.wait_for("Saved as second")
    assert old_file.exists() and not new_file.exists()
    assert "Thinking aloud" not in str(server.requests[-1])


def test_safe_applies_at_once_and_after_a_queued_yolo(user, server):
    with Terminal(user) as terminal:
        start_stalled_turn(terminal, server)
        queue_entries(terminal, "/clear", "/yolo", "/safe")
        terminal.wait_for("Approvals are on")
        server.released.set()
        terminal.wait_until(lambda: terminal.text.count("Approvals are on") == 2).wait_for_prompt()
        assert "YOLO" not in terminal.text


def test_a_message_is_not_sent_after_the_command_before_it_fails(user, server):
    with Terminal(user) as terminal:
        start_stalled_turn(terminal, server)
        queue_entries(terminal, "/workspace missing", "delete log.txt")
        server.released.set()
        terminal.wait_until(lambda: terminal.cursor_row == "› delete log.txt")
    assert len(server.requests) == 1


def test_workspace_keeps_the_chosen_profile_model_and_effort(user, server, tmp_path):
    server.models = ["fake", "large"]
    with Terminal(user, "--profile", "auto") as terminal:
        terminal.enter_and_wait("/profile strict", "The profile is").enter_and_wait("/model large", "The model is")
        terminal.enter_and_wait("/effort high", "effort is high").enter_and_wait(
            f"/workspace {tmp_path}", "The workspace is"
        )
        terminal.wait_for("large high · strict").enter_and_wait("go", "done")
    assert server.requests[-1]["model"] == "large"


def test_an_interrupt_returns_entries_separately_and_in_order(user, server):
    notes = user.write("notes.txt", "content")
    with Terminal(user) as terminal:
        start_stalled_turn(terminal, server)
        queue_entries(terminal, "first", "!echo ran$((6*7))", "rm is wrong, keep notes.txt")
        terminal.send_keys(ESC)
        terminal.wait_until(lambda: terminal.cursor_row == "› first").send_keys(CTRL_C)
        terminal.wait_for("Enter submits").send_keys(ENTER)
        terminal.wait_for("│ ran42").wait_until(lambda: terminal.cursor_row == "› rm is wrong, keep notes.txt")
        terminal.enter_and_wait("", "done")
    assert notes.exists() and get_last_message(server).endswith("\n\nrm is wrong, keep notes.txt")


def test_ctrl_c_discards_the_returned_commands(user, server):
    with Terminal(user) as terminal:
        start_stalled_turn(terminal, server)
        queue_entries(terminal, "!touch marker")
        terminal.send_keys(ESC)
        terminal.wait_for("Ctrl+C discards").send_keys(CTRL_C)
        terminal.wait_for_prompt().enter_and_wait("\rnext", "done")
    assert not (user.project / "marker").exists()


def test_pasted_or_rewound_text_that_starts_with_an_exclamation_mark_is_a_message(user, server):
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_paste("!touch marker")
        terminal.enter_and_wait("", "done").enter_line("/rewind")
        terminal.answer_dialog(ENTER)
        terminal.wait_until(lambda: terminal.cursor_row == "›  !touch marker").send_keys(ENTER)
        terminal.wait_until(lambda: len(server.requests) == 2)
    assert get_last_message(server) == "!touch marker" and not (user.project / "marker").exists()


def test_a_paste_after_a_typed_exclamation_mark_runs(user):
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_keys("!")
        terminal.send_paste("echo ran$((6*7))")
        terminal.enter_and_wait("", "│ ran42")


@pytest.mark.parametrize("terminal_type", ["dumb", "xterm-256color"])
@pytest.mark.parametrize("during_startup", [False, True])
def test_a_paste_without_markers_is_one_message(user, server, terminal_type, during_startup):
    with Terminal(user, TERM=terminal_type) as terminal:
        if not during_startup:
            terminal.enter_line("/verbose")
            terminal.wait_for("in full")
        terminal.enter_line(NOTEBOOK_CELL)
        terminal.wait_for("done")
    assert len(server.requests) == 1 and get_last_message(server) == NOTEBOOK_CELL.replace("\r", "\n")
    assert not (user.project / "marker").exists()


def test_a_very_long_line_can_be_edited_at_both_ends(user, server):
    text = "0123456789" * 40_000
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_paste(text)
        terminal.send_keys("Ω")
        terminal.wait_for("9Ω").send_keys("\x01Ψ")
        terminal.wait_for("› Ψ012").enter_and_wait("", "done")
    assert get_last_message(server) == f"Ψ{text}Ω"


def test_raw_mode_is_restored_when_the_process_continues(user):
    with Terminal(user) as terminal:
        descriptor = terminal.wait_for_prompt().child.child_fd
        attributes = termios.tcgetattr(descriptor)
        attributes[3] |= termios.ICANON  # As a shell does when its foreground job stops.
        termios.tcsetattr(descriptor, termios.TCSANOW, attributes)
        terminal.child.kill(signal.SIGCONT)
        terminal.wait_until(lambda: not termios.tcgetattr(descriptor)[3] & termios.ICANON).enter_and_wait("go", "done")


def test_a_hang_up_exits_with_the_interrupt_code(user):
    with Terminal(user) as terminal:
        terminal.enter_and_wait("go", "done").child.ptyproc.fileobj.close()
        assert terminal.child.wait() == 130


def test_the_external_editor_does_not_inherit_the_api_key(user):
    editor = user.write(user.home / "editor", '#!/bin/sh\necho "key=${LLM_API_KEY-unset} $TERM" > "$1"\n')
    editor.chmod(0o755)
    with Terminal(user, EDITOR=str(editor), LLM_API_KEY="sk-test-0123456789") as terminal:
        terminal.wait_for_prompt().send_keys(CTRL_G)
        terminal.wait_for("› key=unset xterm-256color")
