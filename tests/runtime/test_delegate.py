import json
import threading

from tests.support.server import make_call, make_failure, make_reply, strip_overview


def is_nested(request):
    return "Another agent" in json.dumps(request["messages"])


def test_subagents_run_concurrently_in_isolated_contexts_and_support_undo_and_replay(user):
    barrier = threading.Barrier(2, timeout=20)

    def create_reply(request):
        last = request["messages"][-1]
        if is_nested(request) and last["role"] == "user":
            barrier.wait()
            return make_call("write_file", path=strip_overview(last["content"]), content="made")
        return make_reply(f"Report: {last['content']}")

    user.server.fallback = create_reply
    run = user.run_scripted_turn(
        make_call("delegate", task="a") + make_call("delegate", task="b"),
        prompt="the big plan",
        flags=["--yolo", "--json"],
    )
    assert [result[:17] for result in run.results] == ["Report: Created a", "Report: Created b"]
    assert not any("the big plan" in json.dumps(request) for request in filter(is_nested, run.requests))
    assert len({event["parent"] for event in run.events if "parent" in event}) == 2

    session = run.events[-1]["session"]
    copy = user.write(user.home / "copy.jsonl", next(user.home.rglob(f"{session}.jsonl")).read_bytes())
    user.run("undo")
    assert not list(user.project.iterdir())
    assert user.run("replay", copy, "--apply", "--yolo").code == 0 and len(list(user.project.iterdir())) == 2


def test_a_subagent_inherits_permissions_and_cannot_delegate(user):
    run = user.run_scripted_turn(
        make_call("delegate", task="t"),
        make_call("run_command", command="touch x") + make_call("delegate", task="u"),
        flags=[],
        expect=4,
    )
    refused, nested = (each["content"] for each in run.requests[2]["messages"][-2:])
    assert "Refused" in refused and "cannot start" in nested and not (user.project / "x").exists()


def test_a_subagent_error_fails_only_the_delegate_call(user):
    assert (
        "no such model"
        in user.run_scripted_turn(make_call("delegate", task="t"), make_failure(404, "no such model")).results[0]
    )
