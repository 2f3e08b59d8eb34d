from tests.support.server import make_call, make_reply
from tests.support.terminal import Terminal
from tests.support.user import wait_until


def test_undo_asks_about_a_file_that_was_saved_during_a_command(user, tmp_path):
    user.write_user_config(background_index=False)
    file, notes = user.write("a.txt", "old\n"), user.write("notes.txt", "old\n")
    command = f"echo new > a.txt; until [ -e {tmp_path}/saved ]; do sleep 0.05; done"
    user.server.script = [make_call("run_command", command=command), make_reply("Changed.")]
    with Terminal(user, "--yolo", rows=60) as terminal:
        terminal.wait_for_prompt().enter_line("change it")
        wait_until(lambda: file.read_text() == "new\n")
        notes.write_text("saved in the editor\n")
        (tmp_path / "saved").touch()
        terminal.wait_for("Changed.")
        terminal.enter_line("/undo")
        terminal.wait_for("Revert it too?")
        terminal.answer_dialog("n")
        terminal.wait_for("Left notes.txt alone")
    assert (file.read_text(), notes.read_text()) == ("old\n", "saved in the editor\n")
