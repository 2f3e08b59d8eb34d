import asyncio
import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config.settings import Settings
from orchestrator.llm.client import ModelClient
from orchestrator.llm.endpoint import EndpointHealth
from orchestrator.llm.errors import ContextOverflowError
from orchestrator.llm.pool import EndpointPool
from orchestrator.llm.request import Request
from orchestrator.llm.stream import parse_payloads
from orchestrator.protocol.errors import ModelError
from orchestrator.protocol.events import Retrying
from orchestrator.protocol.messages import UserMessage
from tests.support.server import Handler, RawResponse, make_call, make_delta, make_failure, make_reply


@pytest.fixture(params=["http://", "http://name:password@"], ids=["plain transport", "full transport"])
def run_completion(request, home, server, events):
    async def send_request(api_base=server.url, **settings):
        api_base = api_base.replace("http://", request.param)
        client = ModelClient(EndpointPool(Settings(api_base=api_base, retry_backoff_base=0, **settings)), "fake")
        try:
            return await client.complete_request(Request("system", [UserMessage("hello")]), events.append)
        finally:
            await client.pool.close()

    def run_script(*script, **settings):
        server.script = list(script)
        return asyncio.run(send_request(**settings))

    return run_script


@pytest.mark.parametrize("stream", [True, False])
def test_text_calls_and_usage_are_parsed(run_completion, server, stream):
    reply = run_completion(
        make_reply("Let me see.") + make_call("one", a=1) + make_call("two"), stream=stream, extra_body={"top_k": 5}
    )
    assert reply.text == "Let me see."
    assert [(each.name, each.arguments) for each in reply.calls] == [("one", '{"a": 1}'), ("two", "{}")]
    assert reply.usage.completion_tokens == 7
    assert server.requests[0].get("stream", False) == stream and server.requests[0]["top_k"] == 5


@pytest.mark.parametrize(
    "error_response",
    [
        make_failure(500, "oops"),
        make_failure(429, "busy", Retry_After="0"),
        make_failure(503, "down", Retry_After="Mon, 01 Jan 2001 00:00:00 GMT"),
        RawResponse([make_delta(content="cut sho")]),
        RawResponse([make_delta(content="so far"), {"error": {"message": "crashed"}}]),
    ],
)
def test_transient_errors_are_retried_with_an_event(run_completion, events, error_response):
    assert run_completion(error_response, make_reply("whole")).text == "whole"
    assert sum(isinstance(event, Retrying) for event in events) == 1


@pytest.mark.parametrize(
    ("error_response", "cause"),
    [
        (make_failure(401, "bad key"), "bad key.*LLM_API_KEY"),
        (make_failure(403, "not yours"), "not yours"),
        (make_failure(404, "no such model"), "no such model"),
        (make_failure(429, "insufficient_quota"), "quota"),
        (RawResponse([], 308, {"Location": "https://elsewhere.invalid"}), "redirects to https://elsewhere"),
        (RawResponse(["<html>Welcome</html>"]), "LLM_API_BASE.*Welcome"),
        (RawResponse([{"choices": ["nonsense"]}]), "not a reply"),
    ],
)
def test_permanent_errors_are_not_retried(run_completion, server, error_response, cause):
    with pytest.raises(ModelError, match=cause):
        run_completion(error_response)
    assert len(server.requests) == 1


def test_retries_stop_at_max_retries(run_completion, server):
    server.fallback = make_failure(502, "bad gateway", Retry_After="0")
    with pytest.raises(ModelError, match="502: bad gateway"):
        run_completion(max_retries=2)
    assert len(server.requests) == 3


def test_a_connection_error_includes_the_address(run_completion):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused_socket.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=f"Cannot connect to {address}"):
            run_completion(api_base=address, max_retries=0)


def test_an_idle_stream_times_out(run_completion, server):
    with pytest.raises(ModelError, match="request_timeout"):
        run_completion(
            RawResponse([make_delta(content="a"), server.stall_response]), request_timeout=0.1, max_retries=0
        )


def test_an_api_key_in_an_error_response_is_masked(run_completion):
    with pytest.raises(ModelError) as raised:
        run_completion(make_failure(401, "sk-0123456789abc is wrong"), api_key="sk-0123456789abc")
    assert "sk-0123" not in str(raised.value)


def test_an_overflow_error_reports_the_context_window(run_completion):
    with pytest.raises(ContextOverflowError) as raised:
        run_completion(make_failure(400, "request (5031 tokens) exceeds the available context size (4096 tokens)"))
    assert raised.value.window == 4096


def test_a_surrogate_pair_split_between_deltas_is_joined(run_completion):
    assert (
        run_completion(
            RawResponse([make_delta(content="\ud83d"), make_delta(content="\ude00 \ud800"), make_delta("stop")])
        ).text
        == "😀 \ufffd"
    )


def test_backoff_increases_and_resets_on_success():
    health, states = EndpointHealth(), []
    for _ in range(6):
        health.record_failure()
        states.append((round(health.backoff_seconds), health.is_healthy))
    assert states == [(2, True), (5, True), (10, False), (20, False), (30, False), (30, False)]
    health.record_success()
    assert health.is_healthy and not health.backoff_seconds


@given(st.lists(st.text(), min_size=1), st.sampled_from(["\n\n", "\r\n\r\n", "\n", "\n\n: ping\n\n"]), st.data())
def test_payloads_are_parsed_for_any_framing(texts, separator, data):
    sent = [{"text": text} for text in texts]
    body = separator.join(f"data: {json.dumps(each, ensure_ascii=False)}" for each in sent).encode()
    offsets = sorted(data.draw(st.lists(st.integers(0, len(body)))))

    async def iterate_chunks():
        for start, end in zip([0, *offsets], [*offsets, len(body)], strict=True):
            yield body[start:end]

    async def collect_payloads():
        return [payload async for payload in parse_payloads(iterate_chunks())]

    assert asyncio.run(collect_payloads()) == sent


def test_ollama_context_window_is_detected_for_an_aliased_model(user, server):
    server.pages["/v1/models"] = {"data": [{"id": "first:latest"}, {"id": "fake:latest"}]}
    server.pages["/api/ps"] = {"models": [{"name": "first:latest", "context_length": 2048}]}
    server.script = [RawResponse(["{}"]), make_call("read_file", path="notes.txt")]
    report = user.run("doctor").stdout
    assert "does not list" not in report
    assert "Only 2,048 tokens" in report


def test_model_info_is_refetched_after_the_server_finishes_loading(complete, server, monkeypatch):
    server.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 8192},
        "chat_template_caps": {"supports_tools": False},
    }
    loading, original_get = make_failure(503, "Loading model"), Handler.do_GET
    monkeypatch.setattr(
        Handler, "do_GET", lambda handler: original_get(handler) if server.requests else handler.send(loading)
    )
    complete(loading, make_reply("Ready."))
    assert "tools" not in server.requests[-1]
    assert '"look"' in server.requests[-1]["messages"][0]["content"]
