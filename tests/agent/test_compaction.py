import itertools
import json

import pytest

from tests.support.server import Reply, make_call, make_failure, make_reply

TASK = "Read all the parts, and answer in French."


def is_summary_request(request):
    return "handover note" in request["messages"][-1]["content"]


def install_reading_model(user, file_count, summary, reply_text=""):
    """Script a model that reads `file_count` files in sequence and answers summary requests with `summary`."""
    names = [f"part{number}" for number in range(file_count)]
    for name in names:
        user.write(name, f"a line from {name}, with several more words on it\n" * 30)

    def create_reply(request):
        if is_summary_request(request):
            return summary
        return make_reply(reply_text) + make_call("read_file", path=names.pop()) if names else make_reply("fini")

    user.server.fallback = create_reply


def count_cache_invalidations(requests):
    histories = [request["messages"] for request in requests if not is_summary_request(request)]
    return sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(histories))


@pytest.mark.parametrize(
    "summary", [make_reply("Parts were read, and none was odd."), make_reply(""), make_failure(400, "no")]
)
def test_a_long_task_completes_in_a_4k_window(user, summary):
    user.server.window = 4096
    install_reading_model(user, 60, summary, reply_text="Now I will read the next part of the project. " * 3)
    run = user.run_scripted_turn(prompt=TASK)
    assert run.stdout == "fini\n" and any("tools" not in request for request in run.requests)
    assert all(len(json.dumps(request, separators=(",", ":"))) // 4 <= 4096 for request in run.requests)
    assert {"role": "user", "content": TASK} in run.requests[-1]["messages"] and "from part0," in run.results[-1]
    assert "Summary of the conversation" in json.dumps(run.requests[-1])
    resumed = user.run_scripted_turn(flags=["-c"]).requests[-1]["messages"]
    assert len(resumed) < 60


def test_a_summary_that_reaches_its_token_limit_is_reported_and_completed_by_an_outline(user):
    user.server.window = 4096
    summary = Reply("The user asked for all the parts, and so far", finish="length")
    install_reading_model(user, 60, summary, reply_text="Now I will read the next part of the project. " * 3)
    run = user.run_scripted_turn(prompt=TASK)
    note = next(each["content"] for each in run.requests[-1]["messages"] if "Summary of the" in each["content"])
    assert summary.text in note and "Call: read_file" in note and "token limit" in run.stderr


def test_pruning_precedes_summarising_and_rarely_invalidates_the_cache(user):
    user.server.window = 16_000
    install_reading_model(user, 60, make_failure(400, "no summary should be needed"))
    run = user.run_scripted_turn(prompt=TASK)
    assert all("tools" in request for request in run.requests) and 1 <= count_cache_invalidations(run.requests) <= 3
    assert "hidden" in run.results[0]


def test_an_overflow_corrects_the_configured_window(user):
    user.write_user_config(context_window=100_000)
    user.server.window = 4096
    install_reading_model(user, 25, make_reply("Parts were read, and none was odd."))
    run = user.run_scripted_turn(prompt=TASK)
    assert run.stdout == "fini\n"
    assert sum(len(json.dumps(request, separators=(",", ":"))) // 4 > 4096 for request in run.requests) == 1


def test_an_oversized_request_exits_3_and_the_session_is_resumable(user):
    user.server.window = 4096
    run = user.run_scripted_turn(prompt="word " * 10_000, expect=3)
    assert "4,096" in run.stderr and not run.requests
    assert user.run_scripted_turn(flags=["-c"], prompt="Never mind.").stdout == "done\n"


def test_a_server_that_always_overflows_does_not_cause_a_loop(user):
    user.server.fallback = make_failure(400, "context length exceeded")
    assert len(user.run_scripted_turn(expect=3).requests) == 1


def test_compaction_preserves_the_checklist(user):
    user.server.window = 4096
    install_reading_model(
        user, 50, make_reply("Parts were read, and none was odd."), reply_text="On to the next part now. " * 6
    )
    run = user.run_scripted_turn(make_call("update_checklist", steps=[{"text": "count the herons"}]), prompt=TASK)
    assert "[ ] count the herons" in json.dumps(run.requests[-1])


def test_one_large_write_does_not_end_the_turn(user):
    user.server.window = 4096
    content = "".join(f"line {number}\n" for number in range(2000))
    assert user.run_scripted_turn(make_call("write_file", path="big", content=content)).stdout == "done\n"
