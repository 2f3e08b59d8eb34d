import json

import PIL.Image
import pytest

from tests.support.server import make_call, make_reply
from tests.support.terminal import CTRL_D, ENTER, Terminal
from tests.tools.test_plugins import EXAMPLE


@pytest.fixture
def terminal(user):
    user.write_user_config(background_index=False)
    with Terminal(user, "--yolo", rows=60) as terminal:
        yield terminal.wait_for_prompt()


def dump_last_messages(user):
    return json.dumps(user.server.requests[-1]["messages"][1:])


def test_undo_redo_diff_and_rewind(user, terminal):
    file = user.write("a.txt", "one\n")
    user.server.script = [make_call("run_command", command="echo two > a.txt"), make_reply("Changed.")]
    terminal.enter_and_wait("change it", "Changed.").enter_and_wait("!touch mine", "touch mine ·").enter_and_wait(
        "/diff", "two"
    )
    terminal.enter_and_wait("/undo", "Restored a.txt.")
    assert file.read_text() == "one\n" and (user.project / "mine").exists()
    terminal.enter_and_wait("/redo", "/redo\n\nRestored")
    assert file.read_text() == "two\n"
    terminal.enter_line("/rewind")
    terminal.answer_dialog("1")
    terminal.wait_until(lambda: terminal.cursor_row == "› change it")
    terminal.enter_and_wait(" again", "done")
    assert file.read_text() == "one\n" and "Changed." not in dump_last_messages(user)


def test_sessions_are_saved_cleared_loaded_and_exported(user, terminal):
    terminal.enter_and_wait("remember the heron", "done").enter_and_wait(
        "/save birds", "Saved as birds"
    ).enter_and_wait("/clear", "new session")
    terminal.enter_and_wait("/load bird", "Did you mean birds?").enter_and_wait("/load birds", "Resumed")
    terminal.enter_and_wait("/export out.json", "Exported").enter_and_wait("/export notes.md", "notes.md.")
    assert "heron" in (user.project / "notes.md").read_text() and "birds" in user.run("sessions").stdout
    assert "heron" in user.run_scripted_turn(flags=["--resume", "out.json"]).requests_json
    assert "open in another" in user.run_scripted_turn(flags=["--resume", "birds"], expect=2).stderr


def test_context_and_compact(user, terminal):
    user.server.script = [
        make_reply("A long answer. " * 50),
        make_reply("Second."),
        make_reply("Herons were discussed at length."),
    ]
    terminal.enter_and_wait("first", "long answer").enter_and_wait("second", "Second.").enter_and_wait(
        "/context", "from the server's count"
    )
    terminal.enter_and_wait("/compact the herons", "Compacted").enter_and_wait("third", "done")
    assert "Herons were discussed" in dump_last_messages(user) and "long answer" not in dump_last_messages(user)


def test_plan_mode_is_enforced_even_under_yolo(user, terminal):
    user.server.script = [make_call("run_command", command="touch made"), make_reply("A plan.")]
    terminal.enter_and_wait("/plan", "Plan mode is on").enter_and_wait("plan it", "A plan.").enter_and_wait(
        "/plan", "Plan mode is off"
    ).enter_and_wait("go", "done")
    assert not (user.project / "made").exists() and "Plan mode is off" in dump_last_messages(user)


def test_task_image_recipe_and_init_start_turns(user, terminal):
    user.server.script = [
        make_call("update_checklist", steps=[{"text": "Sweep", "status": "done"}]),
        make_reply("Tidy."),
    ]
    terminal.enter_and_wait("/task tidy up", "Tidy.").wait_for("[x] Sweep")
    PIL.Image.new("RGB", (4000, 100)).save(user.project / "a b.png")
    user.server.script = [make_reply("Black."), make_reply("Explained."), make_reply("Drafted.")]
    terminal.enter_and_wait("/image 'a b.png' what's this?", "Black.").wait_for("scaled to")
    assert "data:image/png" in dump_last_messages(user) and "what's this?" in dump_last_messages(user)
    terminal.enter_and_wait("/recipe", "fix-tests").enter_and_wait(
        '/recipe explain target="the cache"', "Explained."
    ).enter_and_wait("/init", "Drafted.")
    assert "Explain the cache" in dump_last_messages(user) and "AGENTS.md" in dump_last_messages(user)


def test_preferences_persist_and_saved_yolo_requires_confirmation(user):
    del user.env["LLM_MODEL"]
    user.write_user_config(model="fake", background_index=False)
    user.server.models = ["fake", "large-one"]
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().enter_and_wait("/model large", "is large-one").enter_and_wait(
            "/profile dev", "is dev"
        ).enter_and_wait("/yolo", "Approvals are off")
        terminal.enter_and_wait("/effort high", "effort is high").enter_and_wait("go", "done").send_keys(CTRL_D)
        assert terminal.wait_for_exit_code() == 0 and user.server.requests[-1]["reasoning_effort"] == "high"
    with Terminal(user) as terminal:
        terminal.answer_dialog("n")
        terminal.wait_for("large-one · dev")
    assert user.run_scripted_turn().requests[0]["model"] == "fake"


def test_workspace_permissions_tools_and_memory(user, terminal):
    user.write("inner/a.py", "def walrus(): ...\n")
    terminal.enter_and_wait("/workspace inner", "in a new session").enter_and_wait(
        "/memory", "not downloaded"
    ).enter_and_wait("/tools stash", "git_stash")
    terminal.enter_and_wait("/permissions", "no rules").enter_and_wait(
        "/workspace absent", "not a directory"
    ).enter_and_wait("/workspace -", f"is {user.project},")


@pytest.mark.parametrize("mode", ["auto", "batch"])
def test_external_changes_are_reported_to_the_model(user, terminal, mode):
    terminal.enter_and_wait(f"/watch mode {mode}", f"mode is {mode}").enter_and_wait("/watch on", "Watching")
    terminal.poll_command("/watch", "by events")
    user.write("theirs.py", "x")
    if mode == "batch":
        terminal.poll_command("/watch", "1 change waiting")
        terminal.enter_line("what is new?")
    terminal.wait_for("done")
    assert "theirs.py" in dump_last_messages(user)


def test_a_plugin_adds_a_command(user):
    user.write(user.home / ".minillm/tools/words.py", EXAMPLE)
    with Terminal(user) as terminal:
        terminal.wait_for_prompt().enter_and_wait("/proofread README", "done")
    assert "Proofread README" in dump_last_messages(user)


@pytest.mark.parametrize("is_discovered", [True, False])
def test_the_first_run_finds_a_server_or_takes_a_url(user, is_discovered):
    del user.env["LLM_API_BASE"], user.env["LLM_API_KEY"], user.env["LLM_MODEL"]
    user.write_user_config(local_servers=[user.server.url] if is_discovered else [])
    with Terminal(user) as terminal:
        terminal.answer_dialog("1" if is_discovered else "2")
        if not is_discovered:
            terminal.wait_for("server's URL").enter_line(user.server.url.removeprefix("http://"))
            terminal.wait_for("Its key").send_keys("a-typed-secret-key" + ENTER)
        terminal.wait_for("Saved in").wait_for_prompt().enter_and_wait("hello", "done")
        assert b"a-typed-secret" not in terminal.raw
    assert user.run_scripted_turn().requests[0]["model"] == "fake"
    assert user.server.headers[-1]["Authorization"] == (None if is_discovered else "Bearer a-typed-secret-key")
