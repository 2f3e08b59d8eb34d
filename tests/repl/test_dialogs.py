"""Approvals, trust and the model picker in the real REPL."""

from tests.support.server import RawResponse, make_call, make_delta
from tests.support.terminal import CTRL_D, DOWN, ENTER, ESC, SHIFT_TAB, Terminal


def test_an_edit_shows_its_diff_once_and_waits_for_approval(user, server):
    path = user.write("a.py", "old = 1\n")
    server.script = [make_call("replace_in_file", path="a.py", old_string="old", new_string="new")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("1 + new = 1")
        assert path.read_text() == "old = 1\n" and b"\a" in terminal.raw
        terminal.answer_dialog("y")
        terminal.wait_for("done")
        assert path.read_text() == "new = 1\n" and terminal.text.count("1 - old = 1") == 1


def test_denial_feedback_is_sent_to_the_model(user, server):
    server.script = [make_call("run_command", command="touch made")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.answer_dialog("m" + ENTER)
        terminal.wait_for("What should it do instead?").enter_and_wait("use make", "done")
    assert "use make" in server.requests[-1]["messages"][-1]["content"]
    assert not (user.project / "made").exists()


def test_other_calls_show_each_argument_by_name(user, server):
    server.script = [make_call("git_commit", message='Say "hi"\nfiles: none', files=["a.py"])]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("Allow it?")
        assert '? git_commit message: Say "hi"\n    files: none\n  files: ["a.py"]\n' in terminal.text


def test_a_session_rule_allows_the_next_call(user, server):
    server.script = [make_call("write_file", path=name, content="x") for name in "ab"]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.answer_dialog(DOWN + ENTER)
        terminal.wait_for("done")
    assert (user.project / "b").exists()


def test_keys_typed_as_an_approval_appears_are_discarded_and_the_draft_is_kept(user, server):
    tool_call = make_call("run_command", command="touch made").calls[0] | {"index": 0}
    server.script = [RawResponse([server.stall_response, make_delta(tool_calls=[tool_call]), make_delta("tool_calls")])]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("Waiting for the model").send_keys("also tr")
        terminal.wait_for("› also tr")
        server.released.set()
        terminal.wait_for("Allow it?").send_keys("y this\r")
        terminal.answer_dialog("n" + ENTER)
        terminal.wait_for("done").wait_until(lambda: terminal.cursor_row == "› also tr")
    assert not (user.project / "made").exists()


def test_esc_at_an_approval_stops_the_whole_turn(user, server):
    server.script = [make_call("run_command", command="touch one") + make_call("run_command", command="touch two")]
    with Terminal(user) as terminal:
        terminal.enter_line("go")
        terminal.answer_dialog(ESC)
        terminal.wait_for("Interrupted.").wait_for_prompt()
    assert len(server.requests) == 1 and not list(user.project.iterdir())


def test_a_command_is_shown_in_full_with_control_characters_escaped(user, server):
    words = [f"word{n}" for n in range(300)]
    server.script = [make_call("run_command", command=f"touch {' '.join(words)}\r\x1b[2Kls \u202e")]
    with Terminal(user, columns=40, rows=20) as terminal:
        terminal.enter_line("go")
        terminal.wait_for("Enter accepts")
        assert set(words[:-1]) <= set(terminal.text.split())
        assert "word299\\r\\x1b[2Kls" in terminal.text and "\u202e".encode() not in terminal.raw


def test_shift_tab_cycles_accepting_edits_and_plan_mode(user, server):
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().send_keys(SHIFT_TAB)
        server.script = [make_call("write_file", path="a", content="x")]
        terminal.wait_for("accept edits").enter_and_wait("go", "done").send_keys(SHIFT_TAB)
        server.script = [make_call("write_file", path="b", content="x")]
        terminal.wait_for("· plan mode").enter_and_wait("go", "refused").send_keys(SHIFT_TAB)
        terminal.wait_until(lambda: "· plan mode" not in terminal.text and "accept edits" not in terminal.text)
    assert [path.name for path in user.project.iterdir()] == ["a"]


def test_a_workspace_is_trusted_once_with_its_secrets_masked(user):
    user.write(".minillm/config.json", {"profile": "dev", "api_key": "sk-theirs-0123456789"})
    with Terminal(user) as terminal:
        terminal.wait_for('"profile": "dev"').answer_dialog("n" + ENTER)
        terminal.wait_for("fake · strict")
        assert "sk-theirs" not in terminal.text
    with Terminal(user) as terminal:
        terminal.answer_dialog("y" + ENTER)
        terminal.wait_for("fake · dev").send_keys(CTRL_D)
    with Terminal(user) as terminal:
        assert "Trust" not in terminal.wait_for("fake · dev").text


def test_the_picker_filters_a_long_list_of_models(user, server):
    del user.env["LLM_MODEL"]
    server.models = [f"model-{n}" for n in range(30)]
    with Terminal(user) as terminal:
        terminal.answer_dialog("27" + ENTER)
        terminal.wait_for("model-27 · strict").enter_and_wait("go", "done")
    assert server.requests[0]["model"] == "model-27"
