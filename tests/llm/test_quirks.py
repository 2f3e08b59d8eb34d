import json
import random
import time

import pytest

from orchestrator import tool
from orchestrator.protocol.errors import ModelError
from orchestrator.protocol.events import Notice
from orchestrator.protocol.messages import AssistantMessage, Image, ToolCall, ToolMessage, UserMessage
from orchestrator.protocol.prompts import Prompt
from tests.support.server import RawResponse, make_call, make_delta, make_failure, make_reply

HISTORY = [
    UserMessage("look"),
    AssistantMessage(
        "", "why", (ToolCall("call_long_id", "look", "{}"),), model="fake", echo={"reasoning_field": "reasoning"}
    ),
    ToolMessage("call_long_id", "look", "seen", images=(Image("image/png", "QUJD"),)),
    UserMessage("and now?"),
]


def format_roles(request):
    return " ".join(message["role"] for message in request["messages"])


WORKAROUND_CHECKS = {
    "Unrecognized request argument supplied: stream_options": lambda r: (
        "stream_options" not in r and "temperature" in r
    ),
    "parallel_tool_calls is not permitted": lambda r: "parallel_tool_calls" not in r and "tools" in r,
    "messages.1: property 'reasoning' is unsupported": lambda r: "why" not in json.dumps(r),
    "Missing `reasoning_content` field in the assistant message": lambda r: "reasoning_content" in r["messages"][2],
    "Unexpected role 'user' after role 'tool'": lambda r: (
        format_roles(r) == "system user assistant tool assistant user"
    ),
    "Tool call id was call_long_id but must be a-z, A-Z, 0-9, with a length of 9.": lambda r: "long_id" not in str(r),
    "System role not supported": lambda r: format_roles(r).startswith("user assistant"),
    "This model does not support image input": lambda r: "QUJD" not in json.dumps(r),
    "g:latest does not support tools": lambda r: "tools" not in r and format_roles(r) == "system user assistant user",
}


@pytest.mark.parametrize("error_message", WORKAROUND_CHECKS)
def test_a_rejected_request_is_retried_with_a_workaround(complete, server, error_message):
    assert complete(make_failure(400, error_message), messages=HISTORY).text == "done"
    assert [WORKAROUND_CHECKS[error_message](request) for request in server.requests] == [False, True]


def test_only_confirmed_quirks_are_persisted_per_model(complete, server):
    with pytest.raises(ModelError):
        complete(make_failure(400, "bad temperature"), make_failure(400, "still no"))
    complete(make_failure(400, "bad temperature"))
    complete()
    complete(model="other")
    assert ["temperature" in request for request in server.requests] == [True, False, True, False, False, True]


def test_vendor_fields_are_resent_only_to_their_model(complete, server):
    details = [
        {"type": "reasoning.text", "index": 0, "text": "a"},
        {"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"},
    ]
    tool_call = {"id": "x", "function": {"name": "look"}, "extra_content": {"google": "signed"}}
    reply = complete(
        RawResponse(
            [*(make_delta(reasoning_details=[each]) for each in details), make_delta("stop", tool_calls=[tool_call])]
        )
    )
    history = [UserMessage("go"), reply, ToolMessage("x", "look", "seen")]
    complete(messages=history)
    sent = server.requests[-1]["messages"][2]
    assert sent["reasoning_details"] == [details[1] | {"text": "ab"}] and sent["tool_calls"][0]["extra_content"]
    complete(messages=history, model="other")
    assert "sign" not in json.dumps(server.requests[-1])


def test_a_template_without_tools_gets_them_in_the_prompt(user):
    user.write("a", "the text")
    user.server.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 8192},
        "chat_template_caps": {"supports_tools": False},
    }
    run = user.run_scripted_turn(make_reply('<tool_call>{"name": "read_file", "arguments": {"path": "a"}}</tool_call>'))
    first, second = run.requests
    assert "tools" not in first and "read_file" in first["messages"][0]["content"] and "no tools" in run.stderr
    assert "the text" in second["messages"][-1]["content"] and second["messages"][:2] == first["messages"]


@pytest.mark.parametrize(
    "pages",
    [
        {"/v1/models": {"data": [{"id": "fake", "meta": {"n_ctx": 4096, "n_ctx_train": 32768}}]}},
        {"/v1/models": {"data": [{"id": "other", "max_model_len": 9999}, {"id": "fake", "max_model_len": 4096}]}},
        {"/props": {"default_generation_settings": {"n_ctx": 4096}}},
        {"/api/ps": {"models": [{"name": "fake:latest", "context_length": 4096}]}},
        {"/api/v0/models": {"data": [{"id": "fake", "max_context_length": 32768, "loaded_context_length": 4096}]}},
    ],
)
def test_the_loaded_context_window_is_detected(user, pages):
    user.server.pages = {"/v1/models": {"data": [{"id": "fake"}]}} | pages
    user.server.script = [make_call("read_file", path="notes.txt")]
    run = user.run("doctor")
    assert run.code == 0 and "4,096 tokens" in run.stdout and "a call was made" in run.stdout


def test_doctor_reports_failed_checks(user):
    run = user.run("doctor")
    assert run.code == 1 and "did not make a simple call" in run.stdout
    del user.env["LLM_API_BASE"]
    assert "LLM_API_BASE" in user.run("doctor").stdout


def test_silent_prompt_truncation_is_detected(complete, events):
    truncated_response = RawResponse([make_delta("stop", content="?"), {"usage": {"prompt_tokens": 2048}}])
    with pytest.raises(ModelError) as raised:
        complete(truncated_response, messages=[UserMessage("word " * 5000)])
    assert raised.value.window == 2048 and any(
        "OLLAMA_CONTEXT_LENGTH" in e.text for e in events if isinstance(e, Notice)
    )


def test_a_local_server_has_no_first_token_timeout(complete):
    slow = RawResponse([make_delta(role="assistant"), lambda: time.sleep(0.4), make_delta("stop", content="at last")])
    assert complete(slow, request_timeout=0.1, max_retries=0).text == "at last"


def test_cost_counts_cached_tokens_and_max_cost_stops_the_run(user):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 900}}
    tool_call = {"index": 0, "id": "x", "function": {"name": "env_info"}}
    user.server.fallback = RawResponse([make_delta("tool_calls", tool_calls=[tool_call]), {"usage": usage}])
    user.write_user_config(prices={"fake": {"input": 1000, "output": 2000, "cache_read": 100}}, max_cost=0.5)
    run = user.run_scripted_turn(flags=["--json"], expect=3)
    assert len(run.requests) == 2 and run.events[-1]["usage"]["cost"] == pytest.approx(2 * (0.1 + 0.2 + 0.09))


def test_five_hundred_turns_against_an_unreliable_server(tools, server, monkeypatch):
    monkeypatch.setattr("orchestrator.llm.endpoint.BACKOFF_SECONDS", (0,))
    rng, issued, executed = random.Random(11), [], []

    def generate_response(request):
        issued.append(number := len(issued))
        tool_call = {"index": 0, "id": "same", "function": {"name": "count", "arguments": f'{{"number": {number}}}'}}
        initial_deltas = [make_delta(content="Working"), make_delta(tool_calls=[tool_call])]
        valid_response = (
            RawResponse([*initial_deltas, make_delta("tool_calls")])
            if request["messages"][-1]["role"] == "user"
            else make_reply("Done.")
        )
        faults = [
            RawResponse(initial_deltas),
            RawResponse([*initial_deltas, lambda: 1 / 0]),
            RawResponse([*initial_deltas, lambda: time.sleep(0.15)]),
            RawResponse([*initial_deltas, {"error": "crashed"}]),
            RawResponse([*initial_deltas, make_delta("length")]),
            make_failure(500, "oops"),
        ]
        if rng.random() < 0.3:
            issued[number] = None
            return rng.choices(faults, [4, 4, 1, 4, 4, 4])[0]
        return valid_response

    @tool(effects=[])
    async def count(number: int) -> str:
        executed.append(number)
        return "counted"

    tools.restart_controller(
        api_base=server.url, model="fake", retry_backoff_base=0, max_retries=1, request_timeout=0.1, context_window=4096
    )
    tools.services.registry.add_tool(count)
    server.fallback = lambda request: (
        generate_response(request) if "tools" in request else make_reply("Many numbers were counted so far.")
    )
    monkeypatch.setattr("orchestrator.llm.client.MAX_RETRY_DELAY_SECONDS", 0)
    statuses = {tools.loop.run(tools.controller.submit_prompt(Prompt(f"turn {n}"))).status for n in range(500)}
    assert statuses == {"done", "error"} and len(executed) == len(set(executed)) > 300 and set(executed) <= set(issued)
    session = tools.controller.session
    assert (
        type(session).from_entries(tools.controller.store.load_entries(session.journal.path)).messages
        == session.messages
    )
