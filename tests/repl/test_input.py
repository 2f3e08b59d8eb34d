"""Typing in the real REPL: new lines, history, completion, commands, files and the shell."""

import stat

import pytest

from tests.support.server import make_reply, strip_overview
from tests.support.terminal import ALT_ENTER, CTRL_C, CTRL_D, CTRL_G, CTRL_J, CTRL_R, ENTER, TAB, UP, Terminal


def get_last_message(server):
    return strip_overview(server.requests[-1]["messages"][-1]["content"])


def test_typeahead_during_startup_is_preserved(user, server):
    with Terminal(user) as terminal:
        terminal.enter_and_wait("early words", "done")
    assert get_last_message(server) == "early words"
    assert (user.home / ".minillm/history.jsonl").read_text() == '"early words"\n'


def test_typeahead_in_an_ephemeral_session_is_not_stored_in_history(user):
    with Terminal(user, "--ephemeral") as terminal:
        terminal.enter_and_wait("early words", "done")
    assert not (user.home / ".minillm/history.jsonl").exists()


def test_a_paste_and_new_lines_make_one_message(user, server):
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_paste("one\r\ntwo\r\tthree")
        terminal.enter_and_wait(f"{ALT_ENTER}four{CTRL_J}five", "done")
    assert len(server.requests) == 1 and get_last_message(server) == "one\ntwo\n\tthree\nfour\nfive"


def test_multi_swaps_enter_and_alt_enter(user, server):
    with Terminal(user) as terminal:
        terminal.enter_and_wait("/multi", "Alt+Enter sends").send_keys(f"one{ENTER}two{ALT_ENTER}")
        terminal.wait_for("done")
    assert get_last_message(server) == "one\ntwo"


def test_ctrl_c_clears_the_line_and_ctrl_d_exits(user, server):
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_keys("never mind")
        terminal.wait_for("never mind").send_keys(CTRL_C + CTRL_D)
        assert terminal.wait_for_exit_code() == 0
    assert not server.requests


def test_history_is_private_and_can_be_recalled_and_searched(user):
    with Terminal(user) as terminal:
        terminal.enter_and_wait("find the needle", "done").enter_and_wait("/verbose", "in full")
    assert stat.S_IMODE((user.home / ".minillm/history.jsonl").stat().st_mode) == 0o600
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_keys(UP)
        terminal.wait_for("› /verbose").send_keys(CTRL_C)
        terminal.wait_for_prompt().send_keys(CTRL_R + "need")
        terminal.wait_for("› find the needle").send_keys(ENTER)
        terminal.wait_until(lambda: terminal.cursor_row == "› find the needle")


def test_commands_and_their_arguments_complete(user):
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_keys("/hel")
        terminal.wait_for("List commands and keys").send_keys(TAB + "verb")
        terminal.wait_for("  verbose").send_keys(TAB)
        terminal.wait_for("› /help verbose").enter_and_wait("", "Toggle full tool output")


def test_an_unknown_command_suggests_the_nearest_and_a_path_is_a_message(user, server):
    with Terminal(user) as terminal:
        terminal.enter_and_wait("/hlep", "Did you mean /help?").enter_and_wait("/tmp/x is missing", "done").enter_line(
            "/q"
        )
        assert terminal.wait_for_exit_code() == 0
    assert len(server.requests) == 1 and get_last_message(server) == "/tmp/x is missing"


def test_a_mentioned_file_completes_and_is_attached(user, server):
    user.write("src/deep/my notes.txt", "the secret word is plum")
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_keys("ask @someone about @notes")
        terminal.wait_for("src/deep/my notes.txt").send_keys(TAB)
        terminal.wait_for('@"src/deep/my notes.txt"').enter_and_wait("please", "done")
    assert "plum" in str(server.requests[-1]) and get_last_message(server).endswith('notes.txt" please')


def test_a_mentioned_secret_file_requires_approval(user, server):
    user.write(".env", "PASSWORD=plum")
    with Terminal(user) as terminal:
        terminal.enter_line("see @.env.")
        terminal.answer_dialog("n" + ENTER)
        terminal.wait_for("done")
    assert "plum" not in str(server.requests)


def test_a_shell_command_needs_no_approval_and_its_output_is_sent_to_the_model(user, server):
    server.script = [make_reply("Noted.")]
    with Terminal(user) as terminal:
        terminal.enter_and_wait("!echo made$((6*7))", "│ made42")
        assert not server.requests
        terminal.enter_and_wait("see?", "Noted.")
    assert "made42" in str(server.requests[-1])


def test_the_draft_can_be_edited_in_an_external_editor(user, server):
    editor = user.write(user.home / "editor", '#!/bin/sh\necho " and edited" >> "$1"\n')
    editor.chmod(0o755)
    with Terminal(user, EDITOR=str(editor)) as terminal:
        terminal.wait_for_prompt().send_keys("typed" + CTRL_G)
        terminal.wait_for("› typed and edited").enter_and_wait("", "done")
    assert get_last_message(server) == "typed and edited"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({"PATH": "/nonexistent"}, "Set EDITOR to an installed program"), ({"EDITOR": 'vi "'}, "Cannot parse VISUAL")],
)
def test_an_unusable_external_editor_is_reported_and_the_draft_is_kept(user, variables, expected):
    with Terminal(user, **variables) as terminal:
        terminal.wait_for_prompt().send_keys("typed" + CTRL_G)
        terminal.wait_for(expected).wait_until(lambda: terminal.cursor_row == "› typed")


def test_a_large_paste_is_sent_in_full_and_echoed_truncated(user, server):
    text = "\n".join(f"log line {n}" for n in range(5000))
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_paste(text)
        terminal.enter_and_wait("", "done")
        assert "… 4,980 more lines" in terminal.text
    assert get_last_message(server) == text


def test_the_servers_models_are_completed(user, server):
    server.models = ["fake", "granite-large"]
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_keys("/model gra")
        terminal.wait_for("granite-large").send_keys(TAB)
        terminal.wait_until(lambda: terminal.cursor_row == "› /model granite-large")
