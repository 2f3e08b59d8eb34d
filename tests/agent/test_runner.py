import itertools
import json

from tests.support.server import RawResponse, make_call, make_delta, make_raw_call, make_reply


def test_a_file_is_read_fixed_and_checked(user):
    script = user.write("greet.sh", "echo helo\n")
    run = user.run_scripted_turn(
        make_call("read_file", path="greet.sh"),
        make_call("replace_in_file", path="greet.sh", old_string="helo", new_string="hello"),
        make_call("run_command", command="sh greet.sh"),
        make_reply("Fixed."),
    )
    assert script.read_text() == "echo hello\n" and run.results[-1].startswith("hello\n")
    assert run.stdout == "Fixed.\n"


def test_the_prompt_is_small_and_every_request_extends_the_last(user):
    user.write("sub/a.txt", "a")
    user.write("sub/AGENTS.md", "Mind the gap.")
    requests = user.run_scripted_turn(make_call("read_file", path="sub/a.txt"), make_call("tree")).requests
    requests += user.run_scripted_turn(make_call("read_file", path="sub/a.txt"), flags=["-c"]).requests
    assert len(json.dumps([requests[0]["messages"], requests[0]["tools"]], separators=(",", ":"))) <= 5000
    for earlier, later in itertools.pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]
    assert [json.dumps(request).count("Mind the gap.") for request in requests] == [0, 1, 1, 1, 1]


def test_instructions_come_from_home_and_workspace_but_not_through_a_link(user):
    user.write(user.home / ".minillm/AGENTS.md", "Be terse.")
    instructions = user.write("AGENTS.md", "Use tabs.")
    system = user.run_scripted_turn().requests[0]["messages"][0]["content"]
    assert "Be terse." in system and "Use tabs." in system
    instructions.unlink()
    instructions.symlink_to(user.write(user.home / "diary", "private"))
    assert "private" not in user.run_scripted_turn().requests_json


def test_repeated_calls_cause_a_warning_and_then_stop_the_turn(user):
    user.server.fallback = lambda _: make_call("list_directory")
    run = user.run_scripted_turn(expect=3)
    assert ["same result" in result for result in run.results] == [False] * 2 + [True] * 7


def test_alternating_between_two_calls_is_a_loop_too(user):
    names = itertools.cycle("ab")
    user.server.fallback = lambda _: make_call("read_file", path=next(names))
    assert len(user.run_scripted_turn(expect=3).requests) == 20


def test_spacing_and_the_order_of_arguments_do_not_hide_a_loop(user):
    orders = itertools.cycle([{"path": "a", "limit": 1}, {"limit": 1, "path": "a"}])
    steps = [make_raw_call("read_file", json.dumps(next(orders), indent=n)) for n in range(12)]
    assert len(user.run_scripted_turn(*steps, expect=3).requests) == 10


def test_edits_between_equal_checks_are_not_a_loop(user):
    steps = [
        make_call("append_to_file", path="f", content=f"{n}\n") + make_call("run_command", command="true")
        for n in range(12)
    ]
    assert "same result" not in user.run_scripted_turn(*steps).requests_json


def test_the_session_is_resumable_after_the_call_limit(user):
    user.write_user_config(max_tool_calls=2)
    run = user.run_scripted_turn(
        make_call("create_directory", path="a"), *[make_call("create_directory", path=p) for p in "bc"], expect=3
    )
    assert "max_tool_calls" in run.stderr and sorted(path.name for path in user.project.iterdir()) == ["a", "b"]
    assert "Not run" in user.run_scripted_turn(flags=["-c"]).results[-1]


def test_malformed_and_truncated_calls_never_run(user):
    truncated = make_raw_call("write_file", '{"path": "a", "content": "x"}', finish="length")
    run = user.run_scripted_turn(
        make_raw_call("write_file", '{"path": "a", "content": "x'), make_raw_call("tree", "[1]"), truncated
    )
    assert ["not valid JSON" in run.results[0], "one JSON object" in run.results[1]] == [True, True]
    assert "Write less" in run.results[2] and not list(user.project.iterdir())


def test_empty_replies_are_retried_and_then_reported(user):
    assert user.run_scripted_turn(make_reply(""), make_reply("Here.")).stdout == "Here.\n"
    user.server.fallback = make_reply(" ")
    assert "empty replies" in user.run_scripted_turn(expect=1).stderr


def test_a_retried_stream_discards_its_partial_reply(user):
    user.write_user_config(retry_backoff_base=0)
    user.run_scripted_turn(RawResponse([make_delta(content="false start")]), make_reply("whole"))
    assert "false start" not in user.run_scripted_turn(flags=["-c"]).requests_json


def test_a_file_read_before_a_restart_still_counts_as_read(user):
    file = user.write("a.txt", "old\n")
    user.run_scripted_turn(make_call("read_file", path="a.txt"))
    user.run_scripted_turn(make_call("write_file", path="a.txt", content="new\n"), flags=["-c", "--yolo"])
    assert file.read_text() == "new\n"


def test_results_fit_a_small_window(user):
    user.server.window = 4096
    assert len(user.run_scripted_turn(make_call("run_command", command="seq 100000")).results[0]) < 4096


def test_a_loop_with_long_output_is_a_loop(user):
    user.server.fallback = lambda _: make_call("run_command", command="seq 30000")
    user.server.window = 10**7
    assert len(user.run_scripted_turn(expect=3).requests) == 10


def test_an_unused_api_key_is_still_masked(user):
    user.write_user_config(api_base="http://other.invalid/v1", api_key="env:OTHER", deny=["run_comand"])
    user.env["OTHER"] = "another-key-of-some-length"
    user.write("AGENTS.md", "Use another-key-of-some-length.")
    run = user.run_scripted_turn(make_call("run_command", command="env"))
    assert "another-key" not in run.requests_json and "Did you mean run_command?" in run.stderr
