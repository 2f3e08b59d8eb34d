import asyncio
import base64
import functools
import io
import json
import subprocess
import sys
from pathlib import Path

import PIL.Image
import pytest

from orchestrator.protocol.messages import AssistantMessage, UserMessage
from orchestrator.sessions.entries import Compacted, TurnStarted
from orchestrator.sessions.store import SessionStore
from orchestrator.workspace.paths import Workspace
from tests.support.server import RawResponse, make_call, make_delta, make_failure, make_raw_call, make_reply
from tests.support.user import has_ended, wait_until

acp = pytest.importorskip("acp", reason="the acp extra is not installed")
FAKE_MCP_SERVER = Path(__file__).parents[1] / "mcp/fake_server.py"


def run_in_event_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


def make_text_block(content):
    return {"type": "text", "text": content}


def extract_diffs(content):
    return [(each["path"], each.get("old_text"), each["new_text"]) for each in content if each["type"] == "diff"]


@run_in_event_loop
async def test_streamed_text_and_reasoning_survive_cancellation(editor, server):
    async with editor.open_connection() as agent:
        turn = asyncio.create_task(
            editor.send_prompt(
                RawResponse([make_delta(reasoning_content="Hm."), make_delta(content="So "), server.stall_response])
            )
        )
        await editor.wait_until(editor.get_text)
        with pytest.raises(acp.RequestError, match="still running"):
            await agent.prompt(editor.id, [make_text_block("another")])
        await agent.cancel(editor.id)
        assert await turn == "cancelled"
        assert await editor.send_prompt(make_reply("on.")) == "end_turn"
    assert (editor.get_text("agent_thought_chunk"), editor.get_text()) == ("Hm.", "So on.")
    assert "So" in server.requests[-1]["messages"][-2]["content"]


@run_in_event_loop
async def test_calls_have_kinds_locations_diffs_and_a_plan(editor, user):
    file = str(user.write("a.txt", "one\ntwo"))
    steps = [{"text": "Read", "status": "done"}, {"text": "Edit", "status": "doing"}]
    async with editor.open_connection("--yolo", "--no-stream"):
        await editor.send_prompt(
            make_call("read_file", path="a.txt", offset=2) + make_call("update_checklist", steps=steps),
            make_call("replace_in_file", path="a.txt", old_string="two", new_string="2"),
            make_call("write_file", path="big.txt", content="A long line of text.\n" * 1000),
            make_call("run_command", command="echo '```'; exit 3"),
            make_raw_call("read_file", '{"path": "\\ud800\\u0000"}'),
        )
    read, _, edit, big, run, broken = editor.calls
    assert (read["kind"], read["locations"]) == ("read", [{"path": file, "line": 2}])
    assert (edit["kind"], edit["status"]) == ("edit", "completed")
    assert extract_diffs(edit["content"]) == [(file, "one\ntwo", "one\n2")]
    assert not extract_diffs(big["content"]) and "left out" in big["content"][0]["content"]["text"]
    assert (run["kind"], run["status"], broken["status"]) == ("execute", "failed", "failed")
    assert run["content"][0]["content"]["text"].startswith("````\n")
    plan = [(each.content, each.status) for each in editor.get_updates("plan")[0].entries]
    assert plan == [("Read", "completed"), ("Edit", "in_progress")]
    assert editor.get_text() == "done"


@run_in_event_loop
async def test_approvals_reference_their_calls_and_are_enforced(editor, project):
    editor.answers = ["no", "yes", "session"]
    a, b, c, d = (make_call("write_file", path=name, content="x\n") for name in "abcd")
    async with editor.open_connection():
        await editor.send_prompt(a + b, make_call("delegate", task="Write c."), c, make_reply("Inner words."), d)
    assert [name for name in "abcd" if (project / name).exists()] == ["b", "c", "d"]
    assert [each.tool_call_id for each in editor.approval_requests] == [
        editor.calls[index]["tool_call_id"] for index in (0, 1, 3)
    ]
    assert extract_diffs(editor.approval_requests[0].model_dump()["content"]) == [(str(project / "a"), None, "x\n")]
    assert [each["status"] for each in editor.calls] == ["failed", *["completed"] * 4]
    assert editor.get_text() == "done"


@run_in_event_loop
async def test_cancel_during_an_approval_request_runs_nothing(editor, project):
    async def cancel_turn():
        await editor.agent.cancel(editor.id)

    editor.answers = [cancel_turn, None]
    async with editor.open_connection():
        for _ in range(2):
            both = make_call("write_file", path="a", content="x") + make_call("write_file", path="b", content="x")
            assert await editor.send_prompt(both) == "cancelled"
        assert await editor.send_prompt() == "end_turn"
    assert not list(project.glob("[ab]")) and len(editor.approval_requests) == 2
    assert {each["status"] for each in editor.calls} == {"failed"}


@pytest.mark.parametrize("ending", ["cancel", "close", "disconnect"])
@run_in_event_loop
async def test_a_command_shows_live_output_and_ends_with_the_turn(editor, project, ending):
    async with editor.open_connection("--yolo") as agent:
        turn = asyncio.create_task(
            editor.send_prompt(make_call("run_command", command="echo $$ > pid; echo up; exec sleep 60"))
        )
        await editor.wait_until(lambda: editor.get_updates("tool_call_update"))
        assert "up" in editor.calls[0]["content"][0]["content"]["text"]
        if ending == "disconnect":
            editor.process.stdin.close()
            assert await editor.process.wait() == 0
            await asyncio.gather(turn, return_exceptions=True)
        else:
            await (agent.cancel if ending == "cancel" else agent.close_session)(editor.id)
            assert await turn == "cancelled"
        wait_until(lambda: has_ended((project / "pid").read_text()))


@run_in_event_loop
async def test_session_modes_control_edits(editor, project):
    async with editor.open_connection() as agent:
        for mode in ("plan", "accept_edits"):
            await agent.set_session_mode(editor.id, mode)
            await editor.send_prompt(make_call("write_file", path=mode, content="x"))
        with pytest.raises(acp.RequestError, match="The modes are"):
            await agent.set_session_mode(editor.id, "other")
    assert (project / "accept_edits").exists() and not (project / "plan").exists() and not editor.approval_requests


@run_in_event_loop
async def test_a_terminal_session_is_listed_loaded_and_continued(editor, user, server):
    user.run_scripted_turn(make_call("write_file", path="a", content="x\n"), make_reply("Written."), prompt="Make a")
    async with editor.open_connection(servers=None) as agent:
        (session_info,) = (await agent.list_sessions(str(user.project))).sessions
        assert session_info.title == "Make a"
        editor.id = session_info.session_id
        for _ in range(2):
            editor.updates.clear()
            await agent.load_session(session_info.cwd, editor.id, [])
            assert (editor.get_text("user_message_chunk"), editor.get_text()) == ("Make a", "Written.")
            assert extract_diffs(editor.calls[0]["content"]) == [(str(user.project / "a"), None, "x\n")]
        await editor.send_prompt()
        with pytest.raises(acp.RequestError, match="no session missing"):
            await agent.load_session(session_info.cwd, "missing", [])
    assert "Written." in json.dumps(server.requests[-1])


@run_in_event_loop
async def test_a_failed_load_keeps_the_open_session(editor, user, server):
    async with editor.open_connection() as agent:
        with pytest.raises(acp.RequestError, match="no session"):  # It has no log before its first message.
            await agent.load_session(str(user.project), editor.id, [])
        await editor.send_prompt(make_reply("First answer."))
        with pytest.raises(acp.RequestError, match="missing"):
            await agent.load_session(str(user.project / "missing"), editor.id, [])
        user.write(user.home / ".minillm/config.json", "{")
        with pytest.raises(acp.RequestError, match=r"config\.json"):
            await agent.load_session(str(user.project), editor.id, [])
        assert await editor.send_prompt() == "end_turn"
    assert "First answer." in json.dumps(server.requests[-1])


@run_in_event_loop
async def test_a_secret_attachment_needs_approval(editor, user, server):
    prompt = [{"type": "resource", "resource": {"uri": (user.project / ".env").as_uri() + "#L1", "text": "A=private"}}]
    editor.answers = ["no", "yes"]
    async with editor.open_connection():
        with pytest.raises(acp.RequestError, match="not approved"):
            await editor.send_prompt(prompt=prompt)
        assert not server.requests
        await editor.send_prompt(prompt=prompt)
    assert "A=private" in json.dumps(server.requests)


@run_in_event_loop
async def test_attachments_are_validated_and_sent(editor, user, server):
    def make_resource_block(name):
        return {"type": "resource", "resource": {"uri": (user.project / name).as_uri(), "text": "unsaved words"}}

    def make_image_block(data):
        return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}

    user.write_user_config(deny=["read_file(private.txt)"])
    PIL.Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "png")
    link = {"type": "resource_link", "name": "b", "uri": (user.project / "b.py").as_uri()}
    async with editor.open_connection():
        for block, cause in (
            (make_image_block(b"no"), "not an image"),
            (make_resource_block("private.txt"), "deny"),
            (make_text_block(" "), "empty"),
        ):
            with pytest.raises(acp.RequestError, match=cause):
                await editor.send_prompt(prompt=[block])
        await editor.send_prompt(
            prompt=[
                make_text_block("Compare "),
                make_resource_block("é a.py"),
                make_text_block(" with"),
                link,
                make_image_block(png.getvalue()),
            ]
        )
    (sent,) = (json.dumps(request, ensure_ascii=False) for request in server.requests)
    for part in ("Compare @é a.py with @b.py", "attached é a.py:\\nunsaved words", "data:image/png;base64,"):
        assert part in sent


@run_in_event_loop
async def test_the_editors_mcp_server_is_used(editor, server):
    editor.answers = ["yes"]
    mcp_server = acp.schema.McpServerStdio(
        name="toy", command=sys.executable, args=[str(FAKE_MCP_SERVER), "{}"], env=[]
    )
    editor.user.write_user_config(tool_exposure="all")
    async with editor.open_connection(servers=[mcp_server]):
        await editor.send_prompt(make_call("toy__echo", word="marco"))
    assert editor.calls[0]["status"] == "completed"
    assert any("marco" in each["content"] for each in server.requests[-1]["messages"] if each["role"] == "tool")


@pytest.mark.parametrize("notices", [False, True])
@run_in_event_loop
async def test_an_untrusted_workspace_is_ignored_with_a_warning(editor, user, notices):
    user.write(".minillm/config.json", {"allow": ["write_file"]})
    editor.answers = ["no"]
    async with editor.open_connection(session={"notices": {}} if notices else None):
        await editor.send_prompt(make_call("write_file", path="a", content="x"))
    assert not (user.project / "a").exists()
    assert "not trusted" in (editor.get_updates("notice")[0].title if notices else editor.get_text())


@run_in_event_loop
async def test_failures_name_their_cause(editor, user):
    user.write_user_config(max_tool_calls=1)
    async with editor.open_connection() as agent:
        with pytest.raises(acp.RequestError, match="out of order"):
            await editor.send_prompt(make_failure(400, "out of order"))
        assert await editor.send_prompt(make_raw_call("tree", '{"path": ' + "[" * 300 + "]" * 300 + "}")) == "end_turn"
        assert await editor.send_prompt(make_call("tree"), make_call("list_directory")) == "max_turn_requests"
        assert "max_tool_calls" in editor.get_text()
        for cwd, cause in (("here", "absolute"), (str(user.project / "missing"), "not a directory")):
            with pytest.raises(acp.RequestError, match=cause):
                await agent.new_session(cwd)
    del user.env["LLM_API_BASE"]
    with pytest.raises(acp.RequestError, match="Set LLM_API_BASE"):
        async with editor.open_connection():
            pass


def test_only_the_protocol_reaches_stdout(user):
    user.write(user.home / ".minillm/tools/loud.py", "import os\nprint('noise')\nos.system('echo more; cat')\n")
    request = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "session/new",
        "params": {"cwd": str(user.project), "mcpServers": []},
    }
    with user.start("acp", stdin=subprocess.PIPE) as process:
        print(json.dumps(request), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["result"]["sessionId"]
        assert process.communicate(timeout=60) == ("", "noise\nmore\n")


def test_missing_pipes_or_extra_is_a_usage_error(user):
    run = user.run("acp")
    assert (run.code, run.stdout) == (2, "") and "editor's settings" in run.stderr
    user.env["PYTHONPATH"] = str(user.write("absent/acp.py", "raise ModuleNotFoundError('acp')").parent)
    run = user.run("acp", stdin="")
    assert (run.code, run.stdout) == (2, "") and '".[acp]"' in run.stderr


@run_in_event_loop
async def test_loading_replays_the_turns_that_compaction_removed(editor, user, server):
    session = SessionStore(Workspace(user.project), pytest.fail).create_session()
    summary = UserMessage("Summary.", note=True, kind="summary")
    for entry in (TurnStarted(1), UserMessage("One?"), AssistantMessage("One."), Compacted((summary,), 0)):
        session.add_entry(entry)
    for entry in (TurnStarted(2), UserMessage("Two?"), AssistantMessage("Two.")):
        session.add_entry(entry)
    session.close()
    async with editor.open_connection(servers=None) as agent:
        await agent.load_session(str(user.project), session.id, [])
        assert (editor.get_text("user_message_chunk"), editor.get_text()) == ("One?Two?", "One.Two.")
        await editor.wait_until(lambda: server.warming_requests)
    warmed = json.dumps(server.warming_requests[0]["messages"])
    assert "Summary." in warmed and "Two." in warmed and "One." not in warmed


@run_in_event_loop
async def test_a_new_session_is_warmed_and_prompt_progress_is_ignored(editor, server):
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": 8192}}
    progress = {"prompt_progress": {"total": 1000, "cache": 800, "processed": 850}}
    async with editor.open_connection():
        await editor.wait_until(lambda: server.warming_requests)
        assert await editor.send_prompt(RawResponse([progress, make_delta("stop", content="ok")])) == "end_turn"
    assert editor.get_text() == "ok"
    assert server.warming_requests[0]["messages"][0] == server.requests[0]["messages"][0]


@run_in_event_loop
async def test_a_truncated_answer_stops_with_max_tokens(editor):
    async with editor.open_connection():
        assert await editor.send_prompt(RawResponse([make_delta("length", content="It is")])) == "max_tokens"
        only_reasoning = RawResponse([make_delta("length", reasoning_content="Hmm")])
        assert await editor.send_prompt(*[only_reasoning] * 3) == "max_tokens"
        assert await editor.send_prompt(only_reasoning, make_reply("Recovered.")) == "end_turn"


@run_in_event_loop
async def test_a_refused_turn_leaves_the_conversation_and_can_be_undone(editor, user, server):
    write, refusal = make_call("write_file", path="a", content="x"), RawResponse([make_delta("content_filter")])
    async with editor.open_connection("--yolo"):
        await editor.send_prompt(make_reply("First answer."))
        assert await editor.send_prompt(write, refusal, prompt=[make_text_block("Declined request")]) == "refusal"
        assert await editor.send_prompt() == "end_turn"
    assert "First answer." in (request := json.dumps(server.requests[-1])) and "Declined request" not in request
    assert (user.project / "a").exists()
    assert user.run("undo").code == 0 and not (user.project / "a").exists()


@run_in_event_loop
async def test_each_diff_of_a_patch_names_its_own_file(editor, project):
    patch = "*** Add File: a\n+x\n*** Add File: b\n+y\n"
    async with editor.open_connection():
        await editor.send_prompt(make_call("apply_patch", patch=patch))
    expected = [(str(project / "a"), None, "x\n"), (str(project / "b"), None, "y\n")]
    assert extract_diffs(editor.approval_requests[0].model_dump()["content"]) == expected
