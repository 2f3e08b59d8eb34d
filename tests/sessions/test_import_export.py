import json

from orchestrator.protocol.messages import AssistantMessage, Image, ToolCall, ToolMessage, UserMessage
from orchestrator.sessions.import_export import read_json_session, to_json, to_markdown
from orchestrator.sessions.session import Session
from tests.support.server import make_call, make_reply

MESSAGES = [
    UserMessage("Look \u2028 here", (Image("image/png", "QUJD"),)),
    AssistantMessage("", calls=(ToolCall("a", "read_file", '{"path": "x"}'),)),
    ToolMessage("a", "read_file", "```\ninner\n```"),
    AssistantMessage("Seen."),
]


def test_json_export_round_trips(tmp_path):
    (tmp_path / "out.json").write_text(to_json(MESSAGES, "system", "model"))
    assert Session.from_entries(read_json_session(tmp_path / "out.json")).messages == MESSAGES


def test_markdown_keeps_fences_in_output_inside_their_block():
    assert "````\n```\ninner\n```\n````" in to_markdown(MESSAGES)


def test_an_inconsistent_json_session_is_listed_and_resumed_unmodified(user):
    unanswered = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "tree", "arguments": {}}}]}
    orphan = {"role": "tool", "tool_call_id": "lost", "content": "x"}
    messages = [
        {"role": "user", "content": "An old question"},
        orphan,
        {"role": "system", "content": "Late."},
        unanswered,
    ]
    file = user.write("sessions/old.json", {"messages": messages})
    user.write("sessions/other.json", {"cookie": 1})
    before = file.read_bytes()
    assert [(each["name"], each["title"]) for each in user.run("sessions", "--json").events[0]] == [
        ("old", "An old question")
    ]
    assert "Late." in user.run_scripted_turn(flags=["--resume", "old"]).requests_json and file.read_bytes() == before
    assert "messages" in user.run_scripted_turn(flags=["--resume", "other"], expect=2).stderr


def test_replay_applies_in_another_directory_and_stops_at_a_conflict(user, tmp_path):
    user.write("a", "one\n")
    steps = [
        make_call("run_command", command=f"echo made > {user.project}/b; false"),
        make_call("replace_in_file", path="a", old_string="absent", new_string="x"),
        make_call("read_file", path="a"),
        make_call("write_file", path="a", content="two\n"),
        make_reply("All **done**."),
    ]
    session = json.loads(user.run_scripted_turn(*steps, flags=["--yolo", "--json"]).stdout.splitlines()[-1])["session"]
    del user.env["LLM_API_BASE"]
    assert "All done." in user.run("replay", session).stdout

    (tmp_path / "a").write_text("mine\n")
    assert user.run("replay", session, "--apply", cwd=tmp_path).code == 1 and not (tmp_path / "b").exists()
    assert "no longer applies" in user.run("replay", session, "--apply", "--yolo", cwd=tmp_path).stderr
    assert (tmp_path / "a").read_text() == "mine\n"
    (tmp_path / "a").write_text("one\n")
    assert user.run("replay", session, "--apply", "--yolo", cwd=tmp_path).code == 0
    assert [(tmp_path / name).read_text() for name in "ab"] == ["two\n", "made\n"]
